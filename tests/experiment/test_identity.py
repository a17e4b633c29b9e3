import numpy as np
import pandas as pd
import pytest
from gated import trial
from hypothesis import given
from hypothesis import strategies as st

from liftgate import Experiment, evaluate, simulate
from liftgate.experiment.identity import (
    MISSING,
    KeyRule,
    hash_values,
    holdout_position,
    in_holdout,
    mix,
    number_ids,
    unmix,
)
from liftgate.experiment.pinning import pin_columns, read_experiment
from liftgate.params.data import Reading, Roles


def held_out_ids(frame, **roles):
    data = Experiment(frame, treatment="arm", outcome="purchased", **roles)
    return set(data.split()[1].frame["customer_id"].astype(float))


@given(st.integers(-(2**53), 2**53))
def test_a_number_hashes_alike_however_it_is_stored(number):
    forms = [[number], [float(number)], [str(number)], [f" {number}.0"], pd.array([number], dtype="Int64")]
    forms += [[f"{number:,}"], [f"{number},0"]]
    assert len({hash_values(pd.Series(form))[0] for form in forms}) == 1


def test_long_ids_stay_distinct_and_lose_only_leading_zeros():
    ids = ["12345678901234567890", "12345678901234567891", "9223372036854775807", "9223372036854775808"]
    hashes = hash_values(pd.Series(ids))
    assert len(set(hashes)) == 4
    assert (hash_values(pd.Series(["00" + id for id in ids])) == hashes).all()
    assert hash_values(pd.Series([2**63 - 1]))[0] == hashes[2]


@given(st.integers(-(2**63), 2**64 - 1))
def test_an_id_of_64_bits_hashes_as_its_text_does_among_any_others(number):
    assert hash_values(pd.Series([number]))[0] == hash_values(pd.Series([str(number), "x"]))[0]


@given(st.lists(st.text("abcxyz-_", min_size=1, max_size=30), min_size=1, max_size=8))
def test_text_hashes_match_a_slow_reference(texts):
    def slow(text):
        value = mix(np.array([len(text)]))
        for start in range(0, len(text), 8):
            word = int.from_bytes(text[start : start + 8].encode().rjust(8, b"\0"), "little")
            value = mix(value ^ np.uint64(word))
        return value[0]

    for dtype in ("str", object, "category"):
        assert list(hash_values(pd.Series(texts, dtype=dtype))) == [slow(text) for text in texts]


@pytest.mark.parametrize("pattern", ["{}", "C{:07}", "user{}@example.org", "{:020}1", "{:x}-客户"])
def test_serial_ids_never_collide_and_fall_evenly(pattern):
    hashes = hash_values(pd.Series([pattern.format(n) for n in range(70_000)]))
    held_out = in_holdout(hashes, 0.3)
    assert len(set(hashes)) == len(hashes)
    assert abs(held_out.mean() - 0.3) < 4 * np.sqrt(0.21 / len(hashes))
    assert abs(np.corrcoef(held_out[1:], held_out[:-1])[0, 1]) < 4 / np.sqrt(len(hashes))


def test_the_hashes_that_stored_models_hold_never_change():
    frame = pd.DataFrame(
        {
            "id": ["007", "Köln 12345678", "12345678901234567890123", None, None],
            "amount": [0.1, -3, 1e30, None, None],
            "day": ["2026-01-31 08:30", "1969-12-31", "2026-01-31", None, None],
            "label": ["Yes", "优惠券", "1.5", "NA", None],
        }
    )
    rule = KeyRule("id", ("amount", "day", "id", "label"), ("amount",), ("day",))
    assert rule.row_hashes(frame).tolist() == [
        2770339431062261551,
        6994292257673345173,
        957588706211633511,
        7075214489168128142,
        18048803154410659270,
    ]
    assert holdout_position(rule.unit_hashes(frame)).tolist() == [
        3703395263635894804,
        5655714001245291426,
        3996311830508811392,
        6937380330547671170,
        2319211494415243652,
    ]
    assert np.diff(unmix(rule.row_hashes(frame))[3:]) == 1  # identical rows


def test_a_stored_key_finds_its_rows_in_a_table_of_text():
    texts = pd.DataFrame({"arm": ["a", "b"], "y": ["Y", "N"], "paid": "$1,200.50", "day": "31/01/2026"})
    data = Experiment(
        texts.assign(y=[1, 0], paid=1200.5), treatment="arm", outcome="y", control="a", date="day", key=texts
    )
    assert data.key.dates == ("day",)
    rule = KeyRule(None, data.key.columns, ("paid", "y"), ("day",))
    assert list(rule.row_hashes(texts.rename(columns=str.upper))) == list(data.row_hashes)


def test_an_id_keeps_its_hash_through_a_file_of_scores():
    assert list(hash_values(pd.Series(["'@ann", "'+4917", " "]))) == [
        *hash_values(pd.Series(["@Ann", 4917])),
        MISSING,
    ]


def test_a_missing_value_changes_no_other_hash():
    assert (hash_values(pd.Series([1, 2, None]))[:2] == hash_values(pd.Series([1, 2]))).all()


@pytest.mark.parametrize("roles", [{"id": "customer_id"}, {"exclude": ["customer_id"]}])
def test_units_keep_their_side_when_rows_are_added_and_everything_is_reordered(roles):
    frame = simulate(3000).frame
    before = held_out_ids(frame[:2000], **roles)
    changed = frame.sample(frac=1, random_state=0)[frame.columns[::-1]].astype({"customer_id": float})
    assert {id for id in held_out_ids(changed, **roles) if id <= 2000} == before
    assert abs(len(before) / 2000 - 0.3) < 4 * np.sqrt(0.21 / 2000)


def test_identical_rows_fall_on_both_sides():
    frame = pd.DataFrame({"arm": [0, 1] * 2000, "y": [0, 0, 1, 1] * 1000, "x": 1})
    _, holdout = Experiment(frame, treatment="arm", outcome="y").split()
    assert (abs(holdout.frame.groupby(["arm", "y"]).size() - 300) < 4 * np.sqrt(210)).all()


def test_a_cluster_stays_together():
    frame = simulate(2000).frame.assign(shop=lambda rows: rows["customer_id"] % 50)
    train, holdout = Experiment(frame, treatment="arm", outcome="purchased", cluster="shop").split()
    assert not set(train.frame["shop"]) & set(holdout.frame["shop"])


def test_a_larger_share_only_adds_units():
    hashes = hash_values(pd.Series(range(1000)))
    assert in_holdout(hashes, 0.5)[in_holdout(hashes, 0.2)].all()


def noise(rows, seed=0, *, levels=None, columns=6, treated=0.5):
    """A trial with no id and no effect. With `levels`, each feature has that many values."""
    random = np.random.default_rng(seed)
    x = random.integers(levels, size=(rows, columns)) if levels else random.normal(size=(rows, columns))
    arm, y = 1 * (random.random((2, rows)) < [[treated], [0.3]])
    return pd.DataFrame(x).add_prefix("x").assign(arm=arm, y=y)


def without_id(frame, **roles):
    return Experiment(frame, treatment="arm", outcome="y", **roles)


COPIED = {
    "a second file": lambda frame: pd.concat([frame, frame]),
    "a second file, shuffled": lambda frame: pd.concat([frame, frame]).sample(frac=1, random_state=0),
    "cumulative exports": lambda frame: pd.concat([frame[:700], frame[:1400], frame]),
    "one file of several twice": lambda frame: pd.concat([frame, frame[1000:]]),
    "a join": lambda frame: frame.loc[frame.index.repeat(1 + frame.index % 3)],
    "upsampling": lambda frame: frame.sample(6000, replace=True, random_state=0),
    "outcomes that came in later": lambda frame: pd.concat([frame.assign(y=0), frame]),
}


@pytest.mark.parametrize("treated", [0.5, 0.9])
@pytest.mark.parametrize("how", COPIED)
def test_copies_are_one_unit(how, treated):
    frame = COPIED[how](noise(2000, treated=treated))
    data = without_id(frame)
    np.testing.assert_array_equal(data.identity.groups, pd.factorize(frame.index)[0])
    train, holdout = data.split()
    assert not set(train.frame.index) & set(holdout.frame.index)


@pytest.mark.parametrize("how", ["a second file", "a join"])
def test_copies_move_no_row_and_do_not_narrow_the_interval(how):
    frame = noise(2000)
    clean, copied = without_id(frame, key=frame), without_id(COPIED[how](frame), key=frame)
    assert set(copied.split()[1].frame.index) == set(clean.split()[1].frame.index)
    once, again = (evaluate(data).effects["1"].ate_interval for data in (clean, copied))
    assert again.high - again.low > 0.95 * (once.high - once.low)


@pytest.mark.parametrize("how", list(COPIED)[:4])
def test_a_repeated_export_is_found_among_natural_twins(how):
    groups = without_id(COPIED[how](noise(2000, levels=2, columns=3))).identity.groups
    assert 2000 <= groups.max() + 1 <= 2020  # a run's ends, outside its changes of outcome, are missed


@pytest.mark.parametrize(("levels", "columns"), [(2, 3), (4, 4), (10, 4), (30, 4)])
@pytest.mark.parametrize("order", [[], ["arm"], ["y"], ["x0", "x1", "x2", "arm"]])
def test_natural_twins_stay_units_of_their_own(levels, columns, order):
    for seed in range(5):
        frame = noise(3000, seed, levels=levels, columns=columns, treated=(0.5, 0.85)[seed % 2])
        assert not without_id(frame.sort_values(order, kind="stable")).identity.grouped


def test_rows_whose_id_is_missing_can_be_copies_too():
    frame = noise(1000).assign(customer=np.where(np.arange(1000) < 500, np.arange(1000), np.nan))
    assert without_id(pd.concat([frame, frame]), id="customer").identity.groups.max() + 1 == 1000


def test_folds_follow_the_unit_and_are_unrelated_to_the_holdout():
    frame = noise(6000).assign(shop=np.arange(6000) // 2)
    identity = without_id(frame, cluster="shop").identity
    folds = identity.folds(5)
    assert (folds[::2] == folds[1::2]).all()
    assert (without_id(frame[4000:], cluster="shop").identity.folds(5) == folds[4000:]).all()
    held_out = np.bincount(folds[::2][identity.held_out(0.3)[::2]])
    assert (abs(held_out - 180) < 4 * np.sqrt(180)).all()


@pytest.mark.parametrize(
    ("ids", "numbers"),
    [
        (["Ann@Example.org", "ann@example.org ", "bo@example.org", " ", None], [0, 0, 1, -1, -1]),
        (["c123", "C123", "c123"], [0, 1, 0]),
        (["0015g00000AbCdE", "0015g00000abcde", "0015G00000ABCDE"], [0, 1, 2]),
        (["00100000000000a", "00100000000000A"], [0, 1]),
        (["ab", "AB", "cD", "ANN@x.org", "ann@x.org"], [0, 1, 2, 3, 3]),
        (["AB" * 16, "ab" * 16, "cD"], [0, 0, 1]),
    ],
)
def test_case_is_ignored_only_where_it_surely_means_nothing(ids, numbers):
    ids = pd.Series(ids)
    assert list(number_ids(ids)) == numbers
    assert hash_values(ids)[0] == hash_values(ids)[1]  # so they share a side in either case


ROW = np.arange(600)


@pytest.mark.parametrize(
    ("columns", "found"),
    [
        ({"customer_id": ROW % 200}, "customer_id"),
        ({"order_id": ROW + 9000, "CustomerNo": ROW % 200, "id": ROW * 7, "age": ROW % 40}, "CustomerNo"),
        ({"account_code": ROW % 50, "contact_no": ROW % 31}, None),
        ({"referrer_customer_id": ROW % 90, "crm_user_id": [f"u{n % 99}" for n in ROW]}, "crm_user_id"),
        ({"email": [f"{n}@example.org" for n in ROW]}, "email"),
        ({"id": ROW * 7}, "id"),
        ({"id": ROW % 200, "age": ROW % 200 % 37}, "id"),
        ({"id": ROW % 200}, None),  # three files, each with its rows counted
        ({"id": ROW + 1, "row_id": ROW, "Unnamed: 0": ROW, "order_id": ROW * 3}, None),
        ({"store_id": ROW % 30, "user_id": ROW % 3, "email": ROW % 40, "num_customer": ROW % 50}, None),
    ],
)
def test_an_id_that_is_not_named_is_found(columns, found, tmp_path):
    frame = noise(600).assign(**columns)
    assert without_id(frame).roles.id == without_id(frame, features=["x0"]).roles.id == found
    frame.to_csv(tmp_path / "a.csv", index=False)
    given = [tmp_path / "a.csv"], Roles(treatment="arm", outcome="y"), Reading()
    pinned = pin_columns(*given, "a.csv")
    assert pinned.data.id == read_experiment(*given).roles.id == found
    assert [c.name for c in pinned.columns if "taken as the id" in c.reason] == [found] * bool(found)


def test_an_id_is_not_assumed_against_the_users_word_or_a_pinned_key():
    frame = noise(600).assign(customer_id=ROW)
    for roles in ({"exclude": "Customer_ID"}, {"features": ["customer_id"]}, {"key": ["arm", "x0", "y"]}):
        assert without_id(frame, **roles).roles.id is None


@pytest.mark.parametrize(
    ("name", "found"),
    [("loyalty_id", True), ("Card Number", True), ("RecipientID", True), ("loyalty", False)],
)
def test_a_loyalty_card_or_a_recipient_names_the_customer_who_returns(name, found):
    random = np.random.default_rng(0)
    who = random.integers(0, 400, 900)
    frame = pd.DataFrame({name: who * 37, "age": who % 60, "w": random.integers(0, 2, 900), "y": who % 2})
    data = Experiment(frame, treatment="w", outcome="y")
    assert (data.roles.id == name) == found
    assert (pd.Series(data.identity.held_out(0.3)).groupby(who).nunique().max() == 1) == found


@pytest.mark.parametrize(
    ("role", "labels"), [("campaign", ["june", "june (1)"]), ("date", ["2025-06-01", "2025-06-09"])]
)
def test_a_copy_under_another_label_stays_with_its_original(role, labels):
    frame = trial(2_000).drop(columns="id")
    data = Experiment(
        pd.concat([frame.assign(when=label) for label in labels]),
        treatment="w",
        outcome="y",
        **{role: "when"},
    )
    assert list(data.groups[:2_000]) == list(data.groups[2_000:])
