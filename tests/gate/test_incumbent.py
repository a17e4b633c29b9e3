"""Another tool's scores or arms: as the one to match, and as a contestant."""

import json

import numpy as np
import pandas as pd
import pytest
from gated import experiment, failed, gate, trial
from projects import liftgate

from liftgate import evaluate
from liftgate.errors import InputError


def decision_against(column, **settings):
    """The challenger sees `taste` only through noise."""
    frame = trial(12_000, average=0.0, slope=0.3)
    frame = frame.assign(theirs=column(frame), blurred=frame["taste"] + 1.2 * frame["noise"])
    data = experiment(frame, features=["blurred"])
    return gate(data, gate={"incumbent": "theirs"}, **settings)


@pytest.mark.parametrize("targeting", [{}, {"value": 10, "cost": 0.2, "budget": 3000}])
@pytest.mark.parametrize(
    "form", [lambda x: x, lambda x: 100 * x - 500, lambda x: np.where(x > 0.5, "1", "0")]
)
def test_a_first_challenger_must_match_the_incumbent_on_whatever_scale(form, targeting):
    _, lost = decision_against(lambda frame: form(frame["taste"]), targeting=targeting)
    assert failed(lost) == ["incumbent"]
    assert "Go on sending by 'theirs'" in lost.next_step
    _, won = decision_against(lambda frame: form(frame["habit"]), targeting=targeting)
    assert won.promote
    assert "incumbent, 'theirs'" in won.reasons[-1]


def test_an_incumbent_is_judged_where_it_has_scores_and_must_be_readable():
    evidence, _ = decision_against(lambda frame: frame["taste"].where(frame["habit"] > 0))
    assert evidence.incumbent.rows == pytest.approx(1800, abs=150)
    for column, cause in (
        (lambda _: np.nan, "too few"),
        (lambda f: np.where(f["taste"] > 0, "1", "x"), "'x'"),
    ):
        _, decision = decision_against(column)
        assert failed(decision) == ["incumbent"]
        assert cause in decision.reasons[0]


def three_arms(rows=3000):
    random = np.random.default_rng(0)
    x, arm = random.uniform(-1, 1, rows), random.choice(["control", "call", "email"], rows)
    y = random.normal(size=rows) + (arm == "call") * 3 * x - (arm == "email") * 3 * x
    plan = np.select([x > 0.5, x < -0.5], ["call", "email"], "control")
    return pd.DataFrame({"id": range(rows), "w": arm, "y": y, "up": 3 * x, "down": -3 * x, "plan": plan})


def test_a_column_of_arms_is_sent_as_it_stands_whatever_it_costs():
    frame = three_arms()
    data, blanks = experiment(frame, exclude="plan"), frame["plan"].replace("control", None)
    result = evaluate(data, {"plan": "plan", "blanks": blanks}, cost=5)
    plan = result.models["plan"]
    assert plan.treated_share == pytest.approx((frame["plan"] != "control").mean())
    assert abs(plan.policy_value.estimate - (2.25 - 5) / 2) < 3 * plan.policy_value.se < 0.4
    assert result.models["blanks"] == plan
    assert evaluate(data, {"plan": "plan"}, budget=300).models["plan"].treated_share == pytest.approx(0.1)
    with pytest.raises(InputError, match="names arms, but also 'mail'"):
        evaluate(data, {"plan": frame["plan"].replace("email", "mail")})
    with pytest.raises(InputError, match="names no arm in 1 of"):
        evaluate(data, {"plan": frame["plan"].mask(frame.index == 0)})


def test_the_command_takes_arms_and_scores_by_arm_as_python_does(tmp_path):
    frame = three_arms()
    frame.to_csv(tmp_path / "trial.csv", index=False)
    scores = ("--score", "plan", "--score", "call=up", "--score", "email=down")
    run = liftgate(
        tmp_path,
        "evaluate",
        "trial.csv",
        "--treatment",
        "w",
        "--outcome",
        "y",
        "--id",
        "id",
        *scores,
        "--json",
    )
    data = experiment(frame, exclude=["up", "down", "plan"])
    expected = evaluate(data, {"plan": "plan", "up+down": {"call": "up", "email": "down"}}).models
    assert abs(expected["up+down"].policy_value.estimate - 1.5) < 3 * expected["up+down"].policy_value.se
    for name, found in json.loads(run.out)["models"].items():
        assert found["policy_value"]["estimate"] == pytest.approx(expected.pop(name).policy_value.estimate)
    assert not expected
