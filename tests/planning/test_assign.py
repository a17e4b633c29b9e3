"""A first experiment's lots, and its file."""

import csv

import numpy as np
import pandas as pd
import pytest
from projects import liftgate

from liftgate import Experiment, InputError, assign, check, evaluate
from liftgate.project import Project

HALVES = {"control": 0.5, "mail": 0.5}
OPTIONS = ("--id", "id", "--allocation", "control=20%", "--allocation", "mail=0.8")


def customers(rows=2000, seed=0):
    random = np.random.default_rng(seed)
    store = random.integers(0, 80, rows)
    columns = {"store": store, "region": np.array([*"nesw"])[store % 4], "age": random.integers(18, 80, rows)}
    return pd.DataFrame({"id": [f"c{number}" for number in range(rows)], **columns})


def with_outcome(frame):
    random = np.random.default_rng(1)
    chance = random.uniform(0.1, 0.6, 80)[frame["store"]] + 0.1 * (frame["assigned_arm"] != "control")
    return frame.assign(bought=1 * (random.random(len(frame)) < chance))


@pytest.mark.parametrize("seed", range(8))
def test_shares_are_exact_in_all_and_in_each_stratum_whatever_the_order(seed):
    random = np.random.default_rng(seed)
    frame, arms = customers(int(random.integers(300, 900)), seed), 2 + seed % 3
    shares = dict(zip("abcd", random.dirichlet(np.full(arms, 9)), strict=False))
    drawn = assign(frame, "id", shares, strata=["region", "store"])
    rounding = arms - 1
    for arm, share in shares.items():
        excess = (drawn["assigned_arm"] == arm) - share
        assert abs(excess.sum()) < rounding
        assert excess.groupby(drawn["store"]).sum().abs().max() < rounding
        assert np.allclose(drawn[f"propensity_{arm}"], share)
    shuffled = frame.sample(frac=1, random_state=seed)
    again = assign(shuffled, "id", dict(reversed(shares.items())), strata=["store", "region"])
    assert again["assigned_arm"].sort_index().equals(drawn["assigned_arm"])


def test_each_unit_has_its_stated_chance_even_in_tiny_strata():
    frame = pd.DataFrame({"id": range(21), "group": np.repeat(range(6), range(1, 7))})
    shares, draws = {"control": 0.2, "a": 0.3, "b": 0.5}, 300
    arms = np.array(
        [assign(frame, "id", shares, strata="group", campaign=str(n))["assigned_arm"] for n in range(draws)]
    )
    for arm, share in shares.items():
        assert np.abs((arms == arm).mean(axis=0) - share).max() < 4 * np.sqrt(share * (1 - share) / draws)


def test_lots_follow_the_id_and_the_campaign_and_not_the_holdout():
    frame = pd.DataFrame({"id": range(4000)})
    arms = assign(frame, "id", HALVES)["assigned_arm"]
    assert assign(frame.astype("str"), "id", HALVES)["assigned_arm"].equals(arms)
    assert (assign(frame[:-10], "id", HALVES)["assigned_arm"] != arms[:-10]).sum() <= 5
    assert (assign(frame, "id", HALVES, campaign="june")["assigned_arm"] == arms).mean() == pytest.approx(
        0.5, abs=0.03
    )
    data = Experiment(frame.assign(w=arms, y=frame["id"] % 2), treatment="w", outcome="y", id="id")
    assert data.split()[1].w.mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    "design",
    [{}, {"strata": "store"}, {"cluster": "store"}, {"cluster": "store", "strata": "region"}],
    ids=str,
)
def test_with_an_outcome_it_passes_the_checks_and_shows_the_effect(design):
    frame = with_outcome(assign(customers(), "id", {"control": 0.25, "mail": 0.75}, **design))
    data = Experiment(frame, treatment="assigned_arm", outcome="bought")
    assert (data.roles.id, data.roles.propensity) == ("id", "propensity")
    assert data.roles.cluster == design.get("cluster")
    assert not [str(finding) for finding in check(data) if finding.status == "fail" or finding.waits]
    effect = evaluate(data).effects["mail"]
    assert abs(effect.ate - 0.1) < 3 * effect.ate_se
    if "cluster" in design:
        assert frame.groupby("store")["assigned_arm"].nunique().max() == 1
        assert frame.loc[frame["assigned_arm"] == "control", "store"].nunique() == 20


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"id": ["c1", " c1"]}, {}, "repeated in 1 of 50 rows, first on row 2"),
        ({"id": ["A@x.example", "a@x.example"]}, {}, "repeated in 1 of"),
        ({"id": ["NULL", None]}, {}, "missing in 2 of 50 rows, first on row 1"),
        ({"assigned_arm": ["a", "b"]}, {}, "already have 'assigned_arm'"),
        ({"store": [1, 1], "region": ["n", "s"]}, {"cluster": "store", "strata": "region"}, "varies within"),
        ({}, {"allocation": {"control": 0.5, "mail": 0.4}}, "add up to 0.9"),
        ({}, {"allocation": {"control": 1, "mail": 0}}, "above 0"),
        ({}, {"allocation": {"mail": 0.5, "Mail": 0.5}}, "differ by more than case"),
        ({}, {"allocation": {"control": 0.01, "mail": 0.99}}, "'control' would get"),
        ({}, {"strata": "regoin"}, "Did you mean 'region'"),
    ],
)
def test_what_could_not_be_trained_on_is_refused(change, options, message):
    frame = customers(50)
    for name, values in change.items():
        frame.loc[:1, name] = values
    with pytest.raises(InputError, match=message):
        assign(frame, "id", **{"allocation": HALVES, **options})


def test_the_file_keeps_its_cells_as_text_and_agrees_with_python(tmp_path):
    cells = [[f"{n:04}", "1.50", "NA", "=1+1", 'a, "b"', "01/02/2026", "", "-1,5"] for n in range(1, 41)]
    with (tmp_path / "in.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["id", *"abcdefg"], *cells])
    liftgate(tmp_path, "assign", "in.csv", *OPTIONS, "--out", "out.csv")
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header == ["id", *"abcdefg", "assigned_arm", "propensity_control", "propensity_mail"]
    assert [row[:8] for row in rows] == [[*row[:3], "'=1+1", *row[4:7], "'-1,5"] for row in cells]
    expected = assign(pd.DataFrame({"id": range(1, 41)}), "id", {"control": 20, "mail": 80})["assigned_arm"]
    assert [row[8:] for row in rows] == [[arm, "0.2", "0.8"] for arm in expected]


def test_parquet_keeps_its_types_and_a_failure_leaves_every_file_as_it_was(tmp_path):
    frame = customers(100).assign(tags=[[1, 2]] * 100, day=pd.Timestamp("2026-01-02"))
    frame.to_parquet(tmp_path / "in.parquet")
    liftgate(tmp_path, "assign", "in.parquet", *OPTIONS, "--out", "out.parquet")
    source = pd.read_parquet(tmp_path / "in.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet")[source.columns], source)
    (tmp_path / "out.csv").write_text("earlier")
    (tmp_path / "link.parquet").symlink_to("in.parquet")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for out, message in (
        ("out.csv", "Lists need"),
        ("in.parquet", "overwrite"),
        ("link.parquet", "overwrite"),
    ):
        assert message in liftgate(tmp_path, "assign", "in.parquet", *OPTIONS, "--out", out, status=2).err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_blank_id_in_a_file_is_named_by_its_line(tmp_path):
    (tmp_path / "in.csv").write_text("id,age\n1,30\n\n,40\n3,50\n")
    assert "line 4" in liftgate(tmp_path, "assign", "in.csv", *OPTIONS, "--out", "out.csv", status=2).err


def test_init_needs_only_the_treatment_and_the_outcome(tmp_path):
    frame = customers().assign(balance=np.random.default_rng(0).normal(size=2000).round(2))
    frame.to_csv(tmp_path / "in.csv", index=False, sep=";", decimal=",")
    liftgate(tmp_path, "assign", "in.csv", *OPTIONS, "--cluster", "STORE", "--out", "sent.csv")
    with_outcome(pd.read_csv(tmp_path / "sent.csv")).to_csv(tmp_path / "sent.csv", index=False)
    liftgate(
        tmp_path, "init", "p", "--data", "sent.csv", "--treatment", "assigned_arm", "--outcome", "bought"
    )
    data = Project(tmp_path / "p").params.data
    assert (data.id, data.cluster, data.propensity) == ("id", "store", "propensity")
    types = {feature.name: feature.type for feature in data.features}
    assert types == {"age": "number", "balance": "number", "region": "category"}
