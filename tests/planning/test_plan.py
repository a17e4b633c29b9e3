"""Sizes for an average effect, and the next campaign's."""

import json
from functools import cache
from importlib import import_module

import numpy as np
import pytest
from gated import experiment, trial
from projects import liftgate
from reported_runs import run_on

import liftgate as package
from liftgate import InputError, evaluate, plan
from liftgate.evaluation.intervals import Interval
from liftgate.planning.next_campaign import rows_to_prove

MONEY = {"value": 10, "cost": 0.5}
Z = 1.959964 + 0.841621


def test_sizes_agree_with_the_textbook_formulas():
    rates = (1.959964 * np.sqrt(2 * 0.11 * 0.89) + 0.841621 * np.sqrt(0.1 * 0.9 + 0.12 * 0.88)) ** 2 / 0.02**2
    assert plan(baseline=0.1, effect=0.02).rows == pytest.approx(2 * rates, rel=0.003)
    assert plan(baseline=0.12, effect=-0.02, arms=4).rows == pytest.approx(4 * rates, rel=0.003)
    amounts = Z**2 * 30**2 * (1 / 0.1 + 1 / 0.9)
    unequal = plan(effect=1, sd=30, control_share=0.1)
    assert unequal.rows == pytest.approx(amounts, rel=0.003)
    assert unequal.rows_at_best_share == pytest.approx(Z**2 * 30**2 * 4, rel=0.003)
    clustered = plan(effect=1, sd=30, control_share=0.1, cluster_size=11, icc=0.1)
    assert clustered.rows == pytest.approx(2 * amounts, rel=0.003)
    assert clustered.rows == 11 * clustered.clusters


@pytest.mark.parametrize(("baseline", "effect", "share"), [(0.002, 0.002, 0.1), (0.05, -0.02, 0.2)])
def test_a_rare_outcome_with_a_small_control_has_the_planned_power(baseline, effect, share):
    size, random = plan(baseline=baseline, effect=effect, control_share=share), np.random.default_rng(0)
    rows = np.array([size.control_rows, size.treatment_rows])
    rates = random.binomial(rows, [baseline, baseline + effect], (20_000, 2)) / rows
    pooled = rates @ rows / rows.sum()
    variance = np.maximum(rates * (1 - rates) @ (1 / rows), pooled * (1 - pooled) * (1 / rows).sum())
    assert 0.78 < np.mean(np.abs(rates[:, 1] - rates[:, 0]) > 1.96 * np.sqrt(variance)) < 0.83


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "Give --baseline and --effect"),
        ("--baseline 0.1", "Give the effect"),
        ("--baseline 0.1 --effect nan", "Give the effect"),
        ("--baseline 5 --effect 1", "rate between 0 and 1"),
        ("--baseline 0.5 --effect 2", "absolute change"),
        ("--baseline 0.5 --effect 1e-9", "larger one"),
        ("--effect 1 --sd 0", "above 0"),
        ("--effect 1 --sd 1 --arms 1", "counting the control"),
        ("--effect 1 --sd 1 --control-share 20", "between 0 and 1"),
        ("--effect 1 --sd 1 --icc 0.1", "Give both"),
    ],
)
def test_numbers_that_describe_no_experiment_are_refused(tmp_path, options, message):
    assert message in liftgate(tmp_path, "plan", *options.split(), status=2).err


def test_the_command_gives_what_python_does_and_the_names_stay_functions(tmp_path):
    printed = liftgate(tmp_path, "plan", "--baseline", 0.05, "--effect", 0.01, "--arms", 3, "--json").out
    for name in ("planning.planner", "planning.assignment", "cli.planning"):
        import_module(f"liftgate.{name}")
    assert json.loads(printed) == package.plan(baseline=0.05, effect=0.01, arms=3).model_dump()
    assert callable(package.assign)


@pytest.mark.parametrize("z", [0.5, 1.5, 4])
def test_the_range_holds_the_true_need_nine_times_in_ten(z):
    need, estimates = 1000 * (Z / z) ** 2, np.random.default_rng(0).normal(z, 1, 500)
    ranges = (rows_to_prove([(Interval.of(e, 1, 1e6), 0.025)], 1000, learning=False) for e in estimates)
    assert np.mean([low <= need <= high for low, _, high in ranges]) == pytest.approx(0.9, abs=0.04)


def test_an_evaluation_of_the_true_scores_gives_the_need_that_theory_does():
    frame = trial(20_000, slope=0.1)
    result = plan(evaluate(experiment(frame), {"true": "taste"}))
    # The gain is slope / 6, and a row's variance is that of its score, 4 × 0.24, over 12.
    assert result.proven
    assert result.rows_low < Z**2 * 0.08 / (0.1 / 6) ** 2 < result.rows_high < 3 * result.rows_low
    backwards = plan(evaluate(experiment(frame), {"wrong": -frame["taste"]}))
    assert (backwards.rows_low, backwards.rows, backwards.rows_high) == (None, None, None)
    assert "no number of rows" in " ".join(str(backwards).split())
    with pytest.raises(InputError, match="judged no model"):
        plan(evaluate(experiment(frame[:500])))


@cache
def run(slope):
    return run_on(experiment(trial(4000, slope=slope)), learners=["t"], outcomes="linear", targeting=MONEY)


def test_the_costs_are_what_holding_back_and_exploring_give_up():
    result = plan(run(0.3).summary)
    # A send nets 3 × taste. The list earns 0.75 a unit, and sends at random earn nothing.
    assert result.proven
    assert result.profit == pytest.approx(
        0.75 * 4000, abs=3 * run(0.3).summary.evaluation.profit.chosen.profit.se
    )
    everyone = run(0.3).summary.evaluation.effects["1"].ate * 10 - 0.5
    sent = run(0.3).summary.evaluation.profit.chosen.depth / 2 + 1 / 4
    for cost in result.costs:
        assert cost.holdback == pytest.approx(cost.share * result.profit)
        assert cost.explore == pytest.approx(cost.share * (result.profit - sent * everyone * 4000), rel=0.01)


def test_a_project_plans_from_its_last_run_at_the_next_tries_level(tmp_path):
    (tmp_path / "params.yaml").touch()
    assert "liftgate run" in liftgate(tmp_path, "plan", status=2).err
    summary = run(0.02).summary
    (tmp_path / "reports").mkdir()
    (tmp_path / "reports/summary.json").write_text(summary.model_dump_json())
    result = plan(summary)
    assert json.loads(liftgate(tmp_path, "plan", "--json").out) == result.model_dump(mode="json")
    assert plan(summary.model_dump(mode="json")) == result
    assert (result.proven, result.rows_so_far) == (False, 4000)
    assert result.rows_low >= 1000  # a fifth of the table must be new
    assert "level of 0.83%" in " ".join(liftgate(tmp_path, "plan").out.split())
    with pytest.raises(InputError, match="did not test a model"):
        plan(summary.model_copy(update={"evaluation": None, "decision": "blocked"}))
