"""The checks as params.yaml sets them and the stages run them."""

import numpy as np
import pandas as pd
import pytest
from checked import alarms
from projects import ROLES, edit_params, month, new_project

from liftgate.errors import BlockedError
from liftgate.pipeline.steps import run_step
from liftgate.pipeline.workspace import Workspace
from liftgate.project import Project


def through_assumptions(root):
    work = Workspace(Project.at(root))
    for stage in ("inputs", "snapshot", "ingest", "validate", "assumptions"):
        run_step(work, stage)
    return work


def test_conflicts_block_until_params_set_them_aside_in_a_file(tmp_path):
    frame = month(1, 1_000)
    new_project(tmp_path, pd.concat([frame, frame[frame["arm"] == "coupon"][:7].assign(arm="control")]))
    with pytest.raises(BlockedError, match="7 of 1,000 values of customer_id appear in both arms"):
        through_assumptions(tmp_path)
    edit_params(tmp_path, checks={"quarantine": True})
    work = through_assumptions(tmp_path)
    assert len(work.data) == 993
    assert len(pd.read_csv(work.path("quarantine/quarantined.csv"))) == 14


def test_an_edge_file_finds_spillover_which_a_waiver_lets_through(tmp_path):
    frame = month(1, 1_000)
    partner = np.arange(1_000) ^ 1
    frame["purchased"] |= (frame["arm"].to_numpy()[partner] == "coupon") & (frame["emails"] < 6)
    ids = frame["customer_id"].to_numpy()
    pd.DataFrame({"from": ids, "to": ids[partner]}).to_csv(tmp_path / "friends.csv", index=False)
    new_project(tmp_path, frame, checks={"edges": "friends.csv"})
    with pytest.raises(BlockedError, match="rises with the treated share of a unit's neighbours"):
        through_assumptions(tmp_path)
    edit_params(tmp_path, checks={"waive": {"sutva.interference": "Direct effects only"}})
    assert alarms(through_assumptions(tmp_path).findings("assumptions")) == {"sutva.interference": "warn"}


def test_an_expectation_reads_a_column_that_is_no_feature(tmp_path):
    frame = month(1, 1_000).assign(source="shop")
    rule = {"type": "expect_column_values_to_be_in_set", "kwargs": {"column": "source", "value_set": ["web"]}}
    adult = {"type": "expect_column_values_to_be_between", "kwargs": {"column": "age", "min_value": 18}}
    new_project(tmp_path, frame, checks={"expectations": [adult, rule]})
    with pytest.raises(BlockedError, match=r"^Blocked: 1,000 of 1,000 rows do not meet \w+\(column='source'"):
        through_assumptions(tmp_path)


def test_the_rows_of_an_odd_campaign_reach_no_later_stage(tmp_path):
    waves = [month(number, 1_000).assign(wave=f"wave {number}") for number in (1, 2, 3)]
    waves[2]["purchased"] = 0
    new_project(tmp_path, pd.concat(waves), roles=(*ROLES, "--campaign", "wave"))
    assert alarms(through_assumptions(tmp_path).findings("assumptions")) == {"data.campaigns": "warn"}
    later = Workspace(Project.at(tmp_path))
    assert len(later.held) == 1_000
    assert set(later.training.data.frame["wave"]) == {"wave 1", "wave 2"}


def test_a_run_sets_a_few_gaps_aside_and_asks_until_params_answer(tmp_path):
    frame = month(1, 2_000)
    frame["closed"] = (frame.index % 4 == 0) * 1
    frame["purchased"] *= 1 - frame["closed"]
    new_project(tmp_path, frame.assign(purchased=frame["purchased"].mask(frame.index < 2)))
    work = through_assumptions(tmp_path)
    assert len(work.data) == 1_998
    assert alarms(work.findings("assumptions")) == {"data.outcome": "warn", "data.leakage": "warn"}
    assert [found.name for found in work.findings("assumptions") if found.waits] == ["data.leakage"]
    edit_params(tmp_path, data={"before_treatment": ["closed"]})
    assert not any(found.waits for found in through_assumptions(tmp_path).findings("assumptions"))
