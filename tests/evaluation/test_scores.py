"""Judging scores, above all in the cases where the usual uplift metrics mislead."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from gated import experiment, quick_fit, trial
from hypothesis import given, settings
from hypothesis import strategies as st

from liftgate import Experiment, evaluate, simulate
from liftgate.errors import BlockedError, InputError
from liftgate.evaluation.results import Evaluation

TRUE_GAIN = 0.25 / 6  # of ranking by taste: the covariance of the effect with its percentile
FRAME = trial(4_000)
DATA = experiment(FRAME)


def figures(value):
    if isinstance(value, dict):
        return figures(list(value.values()))
    return [x for part in value for x in figures(part)] if isinstance(value, list | tuple) else [value]


@settings(max_examples=10)
@given(
    seed=st.integers(0, 100), unit=st.sampled_from(["id", "cluster", None]), decimals=st.sampled_from([0, 4])
)
def test_no_figure_depends_on_the_order_of_the_rows(seed, unit, decimals):
    frame = trial(600, seed).round(decimals)
    frame["id"] //= 6 if unit == "cluster" else 1
    roles = {"id": None, **({unit: "id"} if unit else {"exclude": "id"})}
    money = {"budget": 150} if unit else {}  # identical rows without an id could tie at the budget's edge

    def judge(rows):
        scores = {"fine": frame["taste"], "coarse": frame["habit"].round()}
        return figures(evaluate(experiment(rows, **roles), scores, by="noise", **money).model_dump())

    assert judge(frame.sample(frac=1, random_state=seed)) == pytest.approx(judge(frame), abs=1e-9)


def test_one_row_a_bucket_is_causalmls_cumulative_gain():
    metrics = pytest.importorskip("causalml.metrics")
    frame = trial(300).assign(score=np.random.default_rng(0).normal(size=300))
    buckets = evaluate(experiment(frame), {"s": "score"}, buckets=300).models["s"].buckets
    both_arms = [bucket.cumulative is not None for bucket in buckets]
    assert sum(both_arms) > 290
    for name, normalize in (("cumulative", False), ("normalized", True)):
        theirs = metrics.get_cumgain(frame[["y", "w", "score"]], normalize=normalize)["score"][1:]
        ours = [bucket[name] for bucket in buckets if bucket[name] is not None]
        assert ours == pytest.approx(list(theirs[both_arms]))


def test_buckets_at_given_scores_hold_each_arms_count_and_mean():
    buckets = evaluate(DATA, {"s": "taste"}, buckets=[0.5, -0.2]).models["s"].buckets
    slices = FRAME.groupby(pd.cut(FRAME["taste"], [-2, -0.2, 0.5, 2], right=False))
    for bucket, (_, rows) in zip(buckets, list(slices)[::-1], strict=True):
        by_arm = rows.groupby("w")["y"]
        assert list(bucket.counts.values()) == list(by_arm.size())
        assert list(bucket.means.values()) == pytest.approx(list(by_arm.mean()))
        assert bucket.difference == pytest.approx(by_arm.mean().diff()[1])


@pytest.mark.parametrize("order", [["y"], ["w", "y"], ["taste"]])
@pytest.mark.parametrize("constant", [0.0, 0.1, -3])
def test_a_constant_score_has_no_gain_in_any_order(order, constant):
    result = evaluate(experiment(FRAME.sort_values(order)), {"flat": np.full(len(FRAME), constant)})
    flat, ate = result.models["flat"], result.effects["1"].ate
    assert (flat.gain, flat.gain_se, flat.qini.estimate, flat.significant) == (0, 0, 0, False)
    assert (flat.normalized_auuc, flat.autoc.estimate) == pytest.approx((0.5, 0))
    assert [top.estimate for top in flat.uplift_at.values()] == pytest.approx([ate] * 4)


@pytest.mark.parametrize("average", [0.1, 0, -0.1])
def test_the_gain_does_not_depend_on_the_average_effect(average):
    found = evaluate(experiment(trial(6_000, 1, average=average)), {"s": "taste"}).models["s"]
    assert abs(found.gain - TRUE_GAIN) < 3 * found.gain_se
    assert found.significant
    assert (found.normalized_auuc is None) == (average <= 0)


def test_a_reversed_ranking_is_never_significant():
    result = evaluate(DATA, {"right": FRAME["taste"], "reversed": -FRAME["taste"]})
    right, reversed_ = result.models.values()
    assert reversed_.gain == pytest.approx(-right.gain)
    assert not reversed_.significant
    assert reversed_.p_value > 0.999
    assert "worse than no targeting" in result.brief()
    assert result.comparisons[0].auuc.estimate == pytest.approx(2 * right.gain)


def test_where_less_is_better_the_same_scores_rank_a_mirrored_outcome_alike():
    churn = evaluate(experiment(FRAME.assign(y=1 - FRAME["y"]), lower_is_better=True), {"s": "taste"})
    sales = evaluate(DATA, {"s": "taste"})
    assert churn.effects["1"].ate == pytest.approx(-sales.effects["1"].ate, abs=1e-3)
    assert churn.models["s"].gain == pytest.approx(sales.models["s"].gain, abs=1e-3)
    assert churn.untargeted.arm == sales.untargeted.arm == "1"


@pytest.mark.parametrize("gap", [np.nan, np.inf, None])
def test_missing_scores_are_refused(gap):
    with pytest.raises(InputError, match="missing or infinite in 1 of 4,000"):
        evaluate(DATA, {"s": [gap, *FRAME["taste"][1:]]})


def test_a_series_is_paired_by_its_index_or_refused():
    shuffled = FRAME["taste"].sample(frac=1, random_state=0)
    result = evaluate(DATA, {"shuffled": shuffled, "in order": FRAME["taste"].to_numpy()})
    assert result.models["shuffled"] == result.models["in order"]
    with pytest.raises(InputError, match="lacks 1 of"):
        evaluate(DATA, {"s": shuffled[1:]})
    with pytest.raises(InputError, match="3,999 scores for 4,000 rows"):
        evaluate(DATA, {"s": shuffled[1:].to_numpy()})


def test_spare_columns_are_neither_models_nor_the_truth():
    result = evaluate(experiment(FRAME.assign(tau=-FRAME["taste"], spare=FRAME["noise"])), {"s": "taste"})
    assert list(result.models) == ["s"]
    assert abs(result.models["s"].gain - TRUE_GAIN) < 3 * result.models["s"].gain_se


@pytest.fixture(scope="module")
def targeted():
    """No effect at all, but likely buyers were treated more."""
    frame = trial(20_000, average=0, slope=0, treated=lambda habit: 0.5 + 0.4 * habit)
    return frame.assign(y=frame["y"] + 2 * frame["habit"], p=0.5 + 0.4 * frame["habit"])


@pytest.mark.parametrize(
    "roles",
    [
        {"propensity": "p"},
        {"design": "observational", "exclude": "p"},
        {"design": "observational", "exclude": ["p", "habit"]},  # the score alone records the targeting
    ],
)
def test_past_targeting_is_not_mistaken_for_uplift(targeted, roles):
    result = evaluate(experiment(targeted, **roles), {"s": targeted["habit"]})
    assert abs(result.models["s"].gain) < 3 * result.models["s"].gain_se
    assert abs(result.effects["1"].ate) < 3 * result.effects["1"].ate_se < 0.05


@pytest.mark.parametrize("exclude", [["p"], ["p", "habit"]])
def test_past_targeting_that_is_called_a_trial_is_refused(targeted, exclude):
    with pytest.raises(BlockedError, match="--observational"):
        evaluate(experiment(targeted, exclude=exclude), {"s": targeted["habit"]})


def test_an_even_trial_read_as_observational_loses_no_rows():
    assert evaluate(experiment(FRAME, design="observational")).rows == len(FRAME)


def test_a_result_depends_on_no_other_contestant_and_no_global_state():
    alone = evaluate(DATA, {"s": "taste"})
    np.random.seed(7)  # noqa: NPY002
    together = evaluate(DATA, {"cheat": FRAME["y"], "s": "taste"})
    assert (together.effects, together.models["s"]) == (alone.effects, alone.models["s"])


def test_several_arms_are_judged_against_the_best_single_arm():
    made = simulate(9_000, arms={"control": 0.34, "coupon": 0.33, "call": 0.33})
    best = made.effects.max(axis=1)
    truth = (best * best.rank(pct=True)).mean() - made.effects.mean().max() / 2
    found = evaluate(made.experiment(), {"oracle": made.effects}).models["oracle"]
    assert abs(found.gain - truth) < 3 * found.gain_se
    assert abs(found.policy_value.estimate - best.clip(0).mean()) < 3 * found.policy_value.se
    with pytest.raises(InputError, match="Which arm"):
        evaluate(made.experiment(), {"one": best})


def test_a_model_and_its_scores_are_judged_alike():
    train, holdout = DATA.split()
    model = quick_fit(train)
    scores = model.predict(holdout.frame)
    result = evaluate(holdout, {"model": model, "table": scores, "column": scores["uplift"]})
    assert [found.gain for found in result.models.values()] == pytest.approx(
        [result.models["model"].gain] * 3
    )
    assert Evaluation.model_validate_json(result.model_dump_json()) == result


def test_an_outcome_that_never_varies_gives_zeros():
    frame = FRAME.assign(y=0)
    found = evaluate(Experiment(frame, treatment="w", outcome="y"), {"s": "taste"}).models["s"]
    assert found.gain == pytest.approx(0, abs=1e-6)
    assert not found.significant


def test_evaluating_loads_none_of_the_pipelines_tools():
    script = (
        "import sys, liftgate; liftgate.evaluate(liftgate.simulate(300).experiment(), {'s': 'orders'});"
        "print({'prefect', 'dvc', 'mlflow', 'great_expectations', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
