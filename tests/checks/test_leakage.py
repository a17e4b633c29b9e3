import numpy as np
import pandas as pd
import pytest
from checked import experiment, trial
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from liftgate import UpliftModel, check
from liftgate.checks.leakage import check_leakage
from liftgate.checks.survey import Survey, bin_numbers, codes_between
from liftgate.errors import BlockedError

FRAME = trial()
Y, W = FRAME["y"], FRAME["w"]
NOISE, MORE_NOISE = np.random.default_rng(1).normal(size=(2, len(FRAME)))


def leakage(**columns):
    return check_leakage(Survey(experiment(FRAME.assign(**columns))))


@pytest.mark.parametrize(
    "columns",
    [
        {"late": Y},
        {"late": 10 * Y + NOISE},
        {"late": Y * (NOISE > 1) * np.exp(MORE_NOISE)},
        {"late": np.where(Y, NOISE, np.nan)},
        {"late": np.where(Y * (NOISE + W > 1), "refunded", FRAME["region"])},
        {"late": np.exp(NOISE), "y": NOISE},
        {"late": Y, "y": Y * np.exp(NOISE)},
    ],
    ids=["copy", "noisy", "some buyers", "missing", "level", "transformed", "bought, of spend"],
)
def test_a_feature_that_gives_the_outcome_away_is_named(columns):
    found = leakage(**columns)
    assert found.status == "fail"
    assert [row["feature"] for row in found.table] == ["late"]


@pytest.mark.parametrize(
    ("columns", "status"),
    [
        ({"before": NOISE, "y": NOISE + 0.7 * MORE_NOISE}, "pass"),
        ({"before": NOISE, "y": NOISE + 0.3 * MORE_NOISE}, "warn"),
        ({"before": NOISE, "y": NOISE + 0.05 * MORE_NOISE + 0.1 * W}, "warn"),  # it misses the effect
        ({"before": NOISE, "y": (NOISE + 0.6 * MORE_NOISE > 0.5) * 1}, "warn"),  # sure by degrees
        ({"before": NOISE > 0, "y": Y * (NOISE > 0)}, "warn"),  # some never buy
    ],
)
def test_an_honest_predictor_never_blocks(columns, status):
    assert leakage(**columns).status == status


def test_the_share_explained_matches_a_group_by():
    frame = pd.DataFrame(
        {"x": (3 * NOISE).round().clip(-8, 8), "y": (3 * NOISE + MORE_NOISE).round().clip(-9, 9)}
    )
    ranks = frame["y"].rank()
    within = ((ranks - ranks.groupby(frame["x"]).transform("mean")) ** 2).sum() / (len(frame) - 17)
    assert leakage(**frame).table[0]["explained"] == pytest.approx(1 - within / ranks.var(), abs=1e-4)


@pytest.mark.parametrize("rows", [12, 40, 100])
def test_many_bins_in_few_rows_explain_nothing(rows):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 50))).add_prefix("x")
    frame = noise.assign(w=np.arange(rows) % 2, y=NOISE[:rows])
    assert check_leakage(Survey(experiment(frame))).status == "pass"


@given(arrays(np.float32, st.integers(1, 300), elements=st.floats(-9, 9, width=32) | st.just(np.nan)))
def test_bins_keep_order_and_match_a_binary_search(values):
    bins, missing = bin_numbers(values, slice(None)), np.isnan(values)
    assert ((bins.codes == bins.size - 1) == missing).all()
    assert (np.diff(bins.codes[np.argsort(values)].astype(int)) >= 0).all()
    edges = np.array([-1, 0, 2.5])
    assert (codes_between(values, edges) == np.where(missing, 4, np.digitize(values, edges))).all()


@pytest.mark.parametrize(("name", "late"), [("data.leakage", Y), ("assignment.balance", NOISE + 0.5 * W)])
def test_fit_refuses_with_the_checks_own_message_unless_waived(name, late):
    data = experiment(FRAME.assign(late=late)[:1_200])
    model = UpliftModel(learners=["t"], outcomes="linear")
    with pytest.raises(BlockedError, match="'late'") as refusal:
        model.fit(data)
    assert f"Blocked by {name}: {check(data)[name]}" in str(refusal.value)
    assert len(model.fit(data, waive={name: "known beforehand"}).predict(data.frame)) == 1_200
