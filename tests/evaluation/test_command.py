"""`liftgate evaluate`, as a user runs it."""

import json
import sys

import pytest
from gated import trial

from liftgate import Experiment, evaluate, simulate
from liftgate.cli.main import main

ROLES = ("--treatment", "w", "--outcome", "y", "--id", "id")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(frame, *options):
        frame.to_csv("scores.csv", index=False)
        monkeypatch.setattr(sys, "argv", ["liftgate", "evaluate", "scores.csv", *options])
        with pytest.raises(SystemExit) as ended:
            main()
        assert [path.name for path in tmp_path.iterdir()] == ["scores.csv"]
        printed = capsys.readouterr()
        return ended.value.code, printed.err if ended.value.code else printed.out

    return run


def test_the_text_names_the_better_of_two_scores(run):
    scores = ("--score", "taste", "--score", "noise")
    status, text = run(trial(4_000), *ROLES, *scores, "--buckets", "4", "--by", "habit")
    lines = text.splitlines()
    assert status == 0
    assert any(line.startswith("  taste ") and line.endswith("beats no targeting") for line in lines)
    assert any(line.startswith("  noise ") and line.endswith("unproven") for line in lines)
    assert any(line.startswith("  taste − noise") and line.endswith(" taste") for line in lines)
    assert "Buckets of noise" in lines
    assert any(line.startswith("  habit ") for line in lines)


def test_the_json_holds_what_python_gives(run):
    frame = trial(2_000)
    status, text = run(frame, *ROLES, "--score", "taste", "--json", "--cost", "0.1", "--budget", "300")
    data = Experiment(frame, treatment="w", outcome="y", id="id", exclude="taste")
    found, expected = json.loads(text), evaluate(data, {"taste": "taste"}, cost=0.1, budget=300)
    assert (status, list(found["models"]), found["models"]["taste"]["treated_share"]) == (0, ["taste"], 0.15)
    for name in ("ate", "ate_se", "att", "att_se"):
        assert found["effects"]["1"][name] == pytest.approx(expected.effects["1"][name])
    for name in ("auuc", "gain", "gain_se", "normalized_auuc"):
        assert found["models"]["taste"][name] == pytest.approx(expected.models["taste"][name])


def test_with_three_arms_the_scores_are_for_the_named_one(run):
    made = simulate(6_000, arms={"control": 0.34, "coupon": 0.33, "call": 0.33})
    frame = made.frame.assign(score=made.effects["call"])
    options = ("--treatment", "arm", "--outcome", "purchased", "--score", "score", "--json")
    found = json.loads(run(frame, *options, "--arm", "Call")[1])
    assert set(found["effects"]) == {"coupon", "call"}
    truth, score = frame["score"].cov(frame["score"].rank(pct=True)), found["models"]["score"]
    assert abs(score["gain"] - truth) < 3 * score["gain_se"]
    for wrong in ((), ("--arm", "control"), ("--arm", "cupon")):
        status, message = run(frame, *options, *wrong)
        assert status == 2
        assert "'call', 'coupon'" in message


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--score", "tase"), "Did you mean 'taste'"),
        (("--score", "gappy"), "missing or infinite in 1 of 300"),
        (("--score", "label"), "label"),
        (("--score", "y"), "'y'"),
        (("--score", "w"), "'w'"),
        (("--score", "taste", "--control", "none"), "'0', '1'"),
        (("--score", "taste", "--cost", "-1"), "cannot be negative"),
        (("--score", "taste", "--by", "region"), "no column 'region'"),
        ((), "--score"),
    ],
)
def test_bad_usage_exits_2_and_names_the_cause(run, options, words):
    frame = trial(300, label="high")
    status, message = run(frame.assign(gappy=frame["taste"].mask(frame.index == 5)), *ROLES, *options)
    assert status == 2
    assert words in message


def test_a_campaign_targeted_by_the_score_is_blocked_until_it_is_declared(run):
    frame = trial(4_000, average=0, slope=0, treated=lambda habit: 0.5 + 0.4 * habit)
    assert run(frame, *ROLES, "--score", "habit")[0] == 3
    status, text = run(frame, *ROLES, "--score", "habit", "--observational")
    assert status == 0
    assert "unproven" in text


def test_any_column_can_group_the_effects_whatever_its_case(run):
    frame = trial(2_000, sent=["2026-01-05", "2026-02-05"] * 1_000)  # too recent to be a feature
    groups = ("--by", "sent", "--by", "HABIT", "--exclude", "habit")
    found = json.loads(run(frame, *ROLES, "--score", "Taste", *groups, "--json")[1])
    assert [group["label"] for group in found["groups"]["sent"]] == ["2026-01", "2026-02"]
    assert (len(found["groups"]["habit"]), list(found["models"])) == (5, ["Taste"])


def test_the_outcome_is_no_score_in_any_case(run):
    assert run(trial(500), *ROLES, "--score", "Y") == (
        2,
        "'y' was not known before the treatment, so it cannot be a score.\n",
    )


def test_an_unreadable_spare_column_can_be_excluded(run):
    frame, options = trial(500, joined=["01/22/20", "03/24/23"] * 250), (*ROLES, "--score", "taste")
    status, text = run(frame, *options)
    assert (status, "--exclude" in text) == (2, True)
    assert run(frame, *options, "--exclude", "joined")[0] == 0
