from pathlib import Path

import numpy as np
import pytest
from champions import customers, make_project, trained
from click.testing import CliRunner

from liftgate import Experiment, UpliftModel, simulate
from liftgate.cli.score import score
from liftgate.errors import BlockedError
from liftgate.params.targeting import TargetingParams
from liftgate.policy.policy import Policy
from liftgate.scoring.batch import score_file
from liftgate.scoring.feed import refuse_broken_feed
from liftgate.scoring.scan import ScannedFile

FRAME = customers(600)


@pytest.fixture
def scored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project = make_project(tmp_path)

    def run(frame):
        frame.to_csv("feed.csv", index=False)
        return score_file(project, Path("feed.csv"), Path("scores.csv"))

    return run


def by_importance():
    return list(trained().importance.effect)


@pytest.mark.parametrize("kept", [0, 240], ids=["all null", "mostly null"])
def test_a_feed_without_its_main_feature_is_refused_unless_forced(scored, kept):
    main = by_importance()[0]
    with pytest.raises(BlockedError, match=f"'{main}' in {1 - kept / 600:.0%} of rows"):
        scored(FRAME.assign(**{main: FRAME[main].where(FRAME.index < kept)}))
    assert not Path("scores.csv").exists()
    assert CliRunner().invoke(score, ["feed.csv", "--out", "scores.csv", "--force"]).exit_code == 0
    assert Path("scores.csv").exists()


def test_numbers_filled_with_zero_are_refused(scored):
    with pytest.raises(BlockedError, match="in 100%"):
        scored(FRAME.assign(**{item.name: 0 for item in trained().inputs if item.type == "number"}))


def test_an_unused_feature_a_few_rows_or_a_narrow_audience_stop_nothing(scored):
    main, *_, least = by_importance()
    assert scored(FRAME.assign(**{least: np.nan})).totals.rows == 600
    assert scored(FRAME[:3].assign(**{main: np.nan})).totals.rows == 3
    assert scored(FRAME.sort_values(main)[:150]).totals.rows == 150


def test_a_feed_that_has_lost_who_opted_out_is_refused():
    frame = simulate(3000, seed=1).frame.assign(opted_out=lambda f: (f.index % 4 == 0) * 1)
    frame = frame[(frame["opted_out"] == 0) | (frame["arm"] == "control")]
    frame["chance"] = 0.5 * (1 - frame["opted_out"])
    data = Experiment(frame, treatment="arm", outcome="purchased", id="customer_id", propensity="chance")
    policy = Policy(UpliftModel(learners=["t"], outcomes="linear").fit(data), TargetingParams())
    refuse_broken_feed(policy, ScannedFile.of(policy, frame[frame["opted_out"] == 1]))
    with pytest.raises(BlockedError, match=r"'opted_out' in 100%.*Only 0% of rows"):
        refuse_broken_feed(policy, ScannedFile.of(policy, frame.assign(opted_out=np.nan)))
