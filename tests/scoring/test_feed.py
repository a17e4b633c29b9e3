from pathlib import Path

import numpy as np
import pytest
from champions import customers, make_project, trained
from click.testing import CliRunner

from liftgate.cli.score import score
from liftgate.errors import BlockedError
from liftgate.scoring.batch import score_file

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
