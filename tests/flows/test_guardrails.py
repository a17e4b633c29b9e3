"""Guardrails and an incumbent, over whole runs."""

import numpy as np
import pytest
from projects import ROLES, edit_params, liftgate, month, new_project, run, scores

pytestmark = pytest.mark.servers


def campaign():
    frame, random = month(1, 8000), np.random.default_rng(0)
    treated = frame["arm"] != "control"
    frame["unsubscribed"] = np.where(random.random(len(frame)) < 0.02 + 0.05 * treated, "yes", "no")
    return frame.assign(old_score=random.random(len(frame)).round(4))


def test_a_guardrail_is_reported_priced_without_a_run_and_limited(tmp_path):
    roles = (*ROLES, "--guardrail", "unsubscribed")
    root = new_project(tmp_path, campaign(), roles, gate={"incumbent": "old_score"})
    found = run(root)
    assert found["decision"] == "promoted"
    assert "the incumbent, 'old_score'" in found["reasons"][-1]
    [rise] = found["evaluation"]["guardrails"]["unsubscribed"]["effects"].values()
    assert abs(rise["estimate"] - 0.05) < 3 * rise["se"]
    assert "Rise per treated customer" in (root / "reports/report.html").read_text()

    free = scores(root)  # the customers have neither column
    edit_params(root, data={"guardrails": {"unsubscribed": {"cost": 1}}})
    priced = scores(root)
    assert (free["net_value"] - priced["net_value"]).mean() == pytest.approx(rise["estimate"], abs=0.01)
    assert priced["treat"].sum() < free["treat"].sum()
    edit_params(root, data={"guardrails": {"complained": {"cost": 1}}})
    refused = liftgate(root, "score", "customers.csv", "--out", "scores.csv", status=2)
    assert "'complained' has a cost" in refused.err


def test_a_champion_from_before_a_guardrail_pays_its_average_rise(tmp_path):
    root = new_project(tmp_path, campaign(), (*ROLES, "--exclude", "unsubscribed", "--exclude", "old_score"))
    assert run(root)["champion"] == 1
    before = scores(root)
    edit_params(root, data={"guardrails": {"unsubscribed": {"cost": 1}}}, gate={"approval": "manual"})
    [rise] = run(root)["evaluation"]["guardrails"]["unsubscribed"]["effects"].values()
    said = liftgate(root, "score", "customers.csv", "--out", "scores.csv").err
    assert "Version 1 never learned 'unsubscribed'" in said
    assert np.allclose(before["net_value"] - scores(root)["net_value"], rise["estimate"], atol=1e-5)
