import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from liftgate import Experiment, simulate
from liftgate.data.holdout import hash_values, in_holdout


def held_out_ids(frame, **roles):
    data = Experiment(frame, treatment="arm", outcome="purchased", **roles)
    return set(data.split()[1].frame["customer_id"].astype(float))


@given(st.integers(-(2**53), 2**53))
def test_a_number_hashes_alike_however_it_is_stored(number):
    forms = [[number], [float(number)], [str(number)], [f" {number}.0"], pd.array([number], dtype="Int64")]
    assert len({hash_values(pd.Series(form))[0] for form in forms}) == 1


def test_long_ids_stay_distinct_and_lose_only_leading_zeros():
    ids = ["12345678901234567890", "12345678901234567891", "9223372036854775807", "9223372036854775808"]
    hashes = hash_values(pd.Series(ids))
    assert len(set(hashes)) == 4
    assert (hash_values(pd.Series(["00" + id for id in ids])) == hashes).all()
    assert hash_values(pd.Series([2**63 - 1]))[0] == hashes[2]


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
