"""Figures in money against the truth: profit by depth, and what an explored campaign earned."""

import numpy as np
import pytest
from gated import experiment, quick_fit, trial

from liftgate import UpliftModel
from liftgate.estimates import Estimates
from liftgate.evaluation.profit import deployed_policies, profit_by_depth
from liftgate.evaluation.run import RunEvaluation, evaluate_run
from liftgate.evaluation.sample import sample_of
from liftgate.evaluation.scored import ScoredModel
from liftgate.experiment.identity import in_holdout
from liftgate.params.project import Params
from liftgate.params.targeting import TargetingParams

ROWS, RUNS = 1_000, 300
MONEY = {"value": 20, "cost": 0.5, "budget": 250}


def sample(frame, chance, **roles):
    """With a useless outcome model, which may widen the intervals but must not bias them."""
    data, chance = experiment(frame, features=[], **roles), np.broadcast_to(chance, len(frame))
    nuisances = np.array([1 - chance, chance]), np.full((2, len(frame)), 0.4)
    return data, sample_of(data, TargetingParams(**MONEY), np.arange(len(frame)), *nuisances)


def assert_covers(intervals, truth):
    estimates = [interval.estimate for interval in intervals]
    assert abs(np.mean(estimates) - truth) < 3.5 * np.std(estimates) / RUNS**0.5
    coverage = np.mean([interval.low <= truth <= interval.high for interval in intervals])
    assert coverage == pytest.approx(0.95, abs=3 * (0.95 * 0.05 / RUNS) ** 0.5)


def test_profit_by_depth_covers_the_truth():
    def measure(seed):
        frame = trial(ROWS, seed)
        uplift = 0.05 + 0.25 * frame[["taste"]].to_numpy()
        estimates = Estimates(("1",), uplift, np.full(ROWS, 0.4), np.ones(ROWS, bool))
        return profit_by_depth(ScoredModel(sample(frame, 0.5)[1], estimates))

    def truth(depth):
        return ROWS * depth * (20 * (0.05 + 0.25 * (1 - depth)) - 0.5)

    found = [measure(seed) for seed in range(RUNS)]
    assert_covers([each.chosen.profit for each in found], truth(0.25))
    assert_covers([each.chosen.over_random for each in found], truth(0.25) - 0.25 * truth(1))
    for place, depth in ((1, 0.1), (11, 0.6)):
        points = [each.points[place] for each in found]
        assert_covers([point.profit for point in points], truth(depth))
        assert_covers([point.over_everyone for point in points], truth(depth) - truth(1))
        assert_covers([point.over_random for point in points], truth(depth) - depth * truth(1))


def test_what_an_explored_campaign_earned_covers_the_truth():
    def measure(seed):
        frame = trial(ROWS, seed, average=0, slope=0, treated=lambda habit: np.where(habit > 0, 0.9, 0.1))
        frame = frame.assign(y=frame["y"] + frame["w"] * 0.3 * frame["habit"])
        frame["p"] = np.where(frame["habit"] > 0, 0.9, 0.1)
        return deployed_policies(*sample(frame, frame["p"].to_numpy(), propensity="p"))[0]

    found, extra = [measure(seed) for seed in range(RUNS)], ROWS * (0.9 - 0.1) * 0.15 / 2
    assert_covers([each.extra_outcomes for each in found], extra)
    assert_covers([each.profit for each in found], 20 * extra - 0.5 * ROWS / 2)
    assert_covers([each.over_random for each in found], 20 * extra)
    assert deployed_policies(*sample(trial(ROWS, p=0.5), 0.5, propensity="p")) == ()


def test_a_runs_evaluation_is_complete_and_survives_being_stored(tmp_path):
    data = experiment(trial(4_000))
    roles = {"path": "", "features": [], "treatment": "w", "outcome": "y"}
    params = Params(name="test", data=roles, targeting=MONEY)
    run = evaluate_run(data, in_holdout(data.unit_hashes, 0.3), quick_fit(data.split()[0]), params)
    run.save(tmp_path)
    loaded, found = RunEvaluation.load(tmp_path), run.evaluation

    assert loaded.evaluation == found
    assert np.array_equal(loaded.holdout.estimates.uplift, run.holdout.estimates.uplift)
    assert (found.rows, found.judged_rows) == (4_000, len(data.split()[1]))
    assert (found.profit.chosen.customers, found.profit.by_arm) == (250, {"1": 250})
    assert found.profit.chosen.cost.estimate == pytest.approx(250 * 0.5)
    segments = {segment.name: segment for segment in found.segments}
    assert segments["persuadable"].uplift.low > 0 > segments["sleeping_dog"].uplift.estimate


def test_units_that_no_list_can_hold_are_not_in_the_audience():
    frame = trial(4_000)
    barred = np.arange(len(frame)) % 4 == 0
    frame = frame.assign(opted_out=barred * 1, w=frame["w"] * ~barred, p=np.where(barred, 0, 0.5))
    data = experiment(frame, propensity="p")
    params = Params(name="test", data={"path": "", "features": [], "treatment": "w", "outcome": "y"})
    model = UpliftModel(outcomes="linear", effects="linear", learners=["t"]).fit(data.split()[0])
    found = evaluate_run(data, in_holdout(data.unit_hashes, 0.3), model, params).evaluation.profit
    assert found.audience == pytest.approx(3_000, abs=3 * 4_000 * (0.25 * 0.75 / 1_200) ** 0.5)
