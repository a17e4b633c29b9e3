"""A project's record of when each export was taken, through the real stages."""

import gzip
import json
import os
import shutil
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from projects import QUICK, ROLES, edit_params, git, liftgate, month

from liftgate.errors import InputError
from liftgate.experiment import clock
from liftgate.pipeline.steps import STEPS, run_step
from liftgate.pipeline.workspace import Workspace
from liftgate.project import Project


def export(root, name, frame, taken="2025-06-01"):
    file = root / "data" / name
    file.parent.mkdir(parents=True, exist_ok=True)
    frame.to_csv(file, index=False)
    os.utime(file, (pd.Timestamp(f"{taken} 12:00").timestamp(),) * 2)


def sent(number, last_day, rows=400):
    """A campaign that was sent over the 40 days up to `last_day`."""
    return month(number, rows).assign(day=pd.Timestamp(last_day) - pd.to_timedelta(np.arange(rows) % 40, "D"))


def init(root, *roles, **data):
    liftgate(root, "init", ".", "--data", "data/*.csv", *ROLES, *roles)
    edit_params(root, data=data, **QUICK)
    return root


def stages(root, last="ingest"):
    work = Workspace(Project(root))
    for name in list(STEPS)[: list(STEPS).index(last) + 1]:
        run_step(work, name)
    return work


def times(root, by="liftgate_file"):
    data = stages(root).table
    return dict(zip(data.frame[by], data.clock.time, strict=True))


def copied(root):
    return shutil.copytree(root, root.with_name("copy"), symlinks=True, copy_function=shutil.copyfile)


def cloned(root):
    git(root, "add", "--all")
    git(root, "commit", "-m", "Add the data")
    git(root.parent, "clone", "--config", "core.autocrlf=true", root, "clone")
    return root.with_name("clone")


def touched_and_renamed(root):
    for file in list((root / "data").iterdir()):
        file.rename(file.with_stem(f"sent {file.stem}")).touch()
    return root


def gzipped(root):
    for file in list((root / "data").iterdir()):
        file.with_suffix(".csv.gz").write_bytes(gzip.compress(file.read_bytes()))
        file.unlink()
    edit_params(root, data={"path": "data/*.gz"})
    return root


@pytest.fixture
def waiting(tmp_path):
    """A project with an outcome window, in each of whose two files a quarter of the rows were too young."""
    root = tmp_path / "team"
    for number, taken in ((1, "2025-03-01"), (2, "2025-05-01")):
        export(root, f"{number}.csv", sent(number, taken), taken)
    return init(root, "--date", "day", outcome_window_days=10)


@pytest.mark.parametrize("moved", [copied, cloned, touched_and_renamed, gzipped])
def test_outcomes_do_not_ripen_when_files_lose_their_times(waiting, moved):
    assert stages(moved(waiting)).notes.counts["immature"] == 200


def test_outcomes_ripen_when_a_file_is_exported_again(waiting):
    stages(waiting)
    export(
        waiting, "1.csv", sent(1, "2025-03-01").assign(purchased=lambda f: f["purchased"][::-1].to_numpy())
    )
    assert stages(waiting).notes.counts["immature"] == 100


@pytest.mark.parametrize(
    ("name", "corrected"),
    [
        ("1.csv", lambda frame: frame.assign(age=frame["age"] + 1)),
        ("1.csv", lambda frame: frame.assign(purchased=frame["purchased"].mask(frame.index == 39, 0))[:-1]),
        ("1 (corrected).csv", lambda frame: frame[::-1]),
    ],
    ids=["a feature", "old rows", "under another name"],
)
def test_outcomes_do_not_ripen_when_a_file_is_corrected(tmp_path, name, corrected):
    export(tmp_path, "1.csv", sent(1, "2025-03-01"), "2025-03-01")
    init(tmp_path, "--date", "day", "--outcome-window", "10")
    (tmp_path / "data/1.csv").unlink()
    export(tmp_path, name, corrected(sent(1, "2025-03-01")))
    assert stages(tmp_path).notes.counts["immature"] == 100


def test_an_export_that_has_grown_is_no_correction(waiting):
    stages(waiting)
    later = sent(3, "2025-05-02")[:1].assign(purchased=0)
    export(waiting, "2.csv", pd.concat([sent(2, "2025-05-01"), later]))
    assert stages(waiting).notes.counts["immature"] == 100


def test_a_project_of_format_1_keeps_the_days_of_its_last_run_for_files_that_are_unchanged(waiting):
    days = stages(waiting).as_of
    (waiting / "artifacts/written.json").write_text(json.dumps(days, default=str))
    (waiting / "exports.json").unlink()
    root = copied(waiting)
    export(root, "2.csv", sent(3, "2025-05-01"), "2025-07-01")
    assert [str(day) for day in stages(root).as_of.values()] == ["2025-03-01", "2025-07-01"]


def test_a_damaged_record_is_refused_and_left_alone(waiting):
    (waiting / "exports.json").write_text("<<<<<<< HEAD")
    with pytest.raises(InputError, match="restore it from git"):
        stages(waiting)
    assert (waiting / "exports.json").read_text() == "<<<<<<< HEAD"


@pytest.mark.parametrize(
    ("wrong", "named"), [("2025-11-15", "future"), ("2062-01-15", "future"), ("1900-01-01", "placeholder")]
)
def test_impossible_dates_are_named_and_steer_nothing(tmp_path, wrong, named):
    first = sent(1, "2025-03-01")
    first.loc[:59, "day"] = pd.Timestamp(wrong)
    export(tmp_path, "1.csv", first)
    export(tmp_path, "2.csv", sent(2, "2025-05-01"))
    work = stages(init(tmp_path, "--date", "day", training_window_days=150))
    [notice] = work.notes.notices
    assert notice.startswith("60 of 800 rows have an impossible 'day'")
    assert named in notice
    assert list(work.table.clock.newest) == [False] * 400 + [True] * 400
    assert work.table.clock.latest(30)[1].sum() == 300


def test_a_files_time_stays_as_others_come_go_and_are_corrected(tmp_path):
    for number, name in enumerate(("north", "south")):
        export(tmp_path, f"{name}.csv", month(number, 200))
    init(tmp_path)
    for number, name in enumerate(("Feb", "Mar", "Apr"), 2):
        export(tmp_path, f"{name}.csv", month(number, 200))
    assert times(tmp_path) == {"north.csv": 0, "south.csv": 0, "Feb.csv": 1, "Mar.csv": 2, "Apr.csv": 3}
    for name in ("north", "south"):
        (tmp_path / f"data/{name}.csv").unlink()
    (tmp_path / "data/Apr.csv").rename(tmp_path / "data/Jan.csv")
    export(tmp_path, "Feb.csv", month(2, 199))
    export(tmp_path, "autumn.csv", month(5, 200))
    assert times(tmp_path) == {"Feb.csv": 1, "Mar.csv": 2, "Jan.csv": 3, "autumn.csv": 4}
    export(tmp_path, "Feb.csv", month(6, 200), "2026-06-01")
    assert times(tmp_path)["Feb.csv"] == 5


def test_a_file_that_comes_late_goes_by_the_date_in_its_name(tmp_path):
    for number in (2, 4):
        export(tmp_path, f"2025-0{number}.csv", month(number, 200))
    init(tmp_path)
    for number in (1, 3, 5):
        export(tmp_path, f"2025-0{number}.csv", month(number, 200))
    assert list(times(tmp_path).values()) == [-1, 0, 0.5, 1, 2]


@pytest.mark.parametrize("name", ["all.csv", "all as of {}.csv"])
def test_campaigns_of_a_cumulative_export_keep_their_order_of_arrival(tmp_path, name):
    waves = {wave: month(number, 200).assign(wave=wave) for number, wave in enumerate("zyxw")}
    for held in ("zy", "zyx", "yxw"):
        shutil.rmtree(tmp_path / "data", ignore_errors=True)
        export(tmp_path, name.format(held), pd.concat(waves[wave] for wave in held))
        found = times(init(tmp_path, "--campaign", "wave") if held == "zy" else tmp_path, "wave")
        assert found == {wave: {"z": 0, "y": 0, "x": 1, "w": 2}[wave] for wave in held}


def test_labels_that_come_round_in_every_file_take_their_files_time(tmp_path):
    def add(number):
        export(tmp_path, f"{number}.csv", month(number, 200).assign(channel=["email", "sms"] * 100))

    add(1)
    add(2)
    init(tmp_path, "--campaign", "channel")
    (tmp_path / "data/1.csv").unlink()
    add(3)
    found = stages(tmp_path).table.clock
    assert list(found.time) == [1] * 200 + [2] * 200
    assert list(found.newest) == [False] * 200 + [True] * 200


@pytest.mark.parametrize(("seed", "moved"), list(enumerate([copied, cloned])))
def test_a_fit_is_the_same_on_another_day_and_after_files_lose_their_times(
    tmp_path, monkeypatch, seed, moved
):
    random, root = np.random.default_rng(seed), tmp_path / "team"
    for number in (1, 2):
        taken = pd.Timestamp(2025, 3 * number, random.integers(1, 28))
        frame = sent(number, taken, 1200)
        frame["last_order"] = frame["day"] - pd.to_timedelta(random.integers(1, 400, len(frame)), "D")
        frame.loc[random.random(len(frame)) < 0.03, "day"] = pd.NaT
        frame.loc[random.random(len(frame)) < 0.01, "day"] = pd.Timestamp("2025-12-24")
        export(root, f"{number}.csv", frame, taken.date())
    init(root, "--date", "day", outcome_window_days=int(random.integers(3, 15)))
    elsewhere = moved(root)
    first = stages(root, "evaluate")

    class Later(date):
        @classmethod
        def today(cls):
            return date.today() + timedelta(int(random.integers(7, 900)))

    monkeypatch.setattr(clock, "date", Later)
    second = stages(elsewhere, "evaluate")
    assert "last_order" in [feature.name for feature in first.model.inputs]
    assert first.notes.counts["immature"] > 0
    assert second.notes == first.notes
    assert second.predictions_digest == first.predictions_digest
    assert second.path("metrics.json").read_text() == first.path("metrics.json").read_text()


@pytest.mark.parametrize(("treatment", "said"), [("sms", True), ("email", False)])
def test_a_tie_for_newest_is_reported_if_it_leaves_the_arms_on_offer_open(tmp_path, treatment, said):
    for number, (name, arm) in enumerate([("spring", "email"), ("easter", treatment)]):
        export(tmp_path, f"{name}.csv", month(number, 200).assign(arm=["control", arm] * 100))
    notices = stages(init(tmp_path)).notes.notices
    assert any("targeting.arms" in notice for notice in notices) == said
