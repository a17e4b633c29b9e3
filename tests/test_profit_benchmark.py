"""The profit benchmark's truth and sums are right, and it publishes nothing stale or partial."""

import json
import shutil
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

from benchmarks import profit, publish
from benchmarks.retail_worlds import CONTROL, NO_EFFECT, WORLDS, Shop


@pytest.mark.parametrize("name", WORLDS)
def test_realised_outcomes_average_to_the_truth(name):
    for response in WORLDS[name].respond(Shop(20_000, np.random.default_rng(0))).values():
        error = pd.Series(response.realised - response.expected)
        assert abs(error.mean()) < 4 * error.sem()


def test_the_oracle_s_profit_is_that_of_a_sum_by_hand():
    money = {"value": 100, "cost": 1, "redemption_cost": 10, "budget": 1, "eligible": "may"}
    draw = replace(
        replace(WORLDS["churn"], rows=10, targeting=money).draw(0),
        customers=pd.DataFrame({"may": ["yes", "no", "yes"]}),
        truth=pd.DataFrame({CONTROL: [0.5, 0.9, 0.4], "offer": [0.3, 0.1, 0.3]}),
    )
    assert draw.oracle == pytest.approx(100 * 0.2 - 1 - 10 * 0.7)
    for sent in ([CONTROL, "offer", CONTROL], ["offer", CONTROL, "offer"], ["call", CONTROL, CONTROL]):
        with pytest.raises(ValueError, match="breaks the limits"):
            draw.profit(np.array(sent))


def test_a_fingerprint_follows_the_draw_and_the_money():
    world = WORLDS["small"]
    draws = [world.draw(0), world.draw(0), world.draw(1), replace(world, targeting={"value": 1}).draw(0)]
    first, again, other, repriced = (draw.fingerprint for draw in draws)
    assert first == again
    assert len({first, other, repriced}) == 3


def test_results_of_another_source_are_not_read(tmp_path):
    records = [{"fingerprint": "a", "stamp": "old"}, {"fingerprint": "b", "stamp": "new"}]
    (tmp_path / "results").write_text("\n".join(map(json.dumps, records)), "utf-8")
    assert list(profit.stored(tmp_path / "results", "new")) == ["b"]


def test_only_a_whole_run_is_published(tmp_path, monkeypatch):
    for path in (publish.DOCS / profit.PAGE, publish.README):
        shutil.copy(path, tmp_path)
    monkeypatch.setattr(publish, "DOCS", tmp_path)
    monkeypatch.setattr(publish, "README", tmp_path / "README.md")
    results = pd.DataFrame(product(WORLDS, profit.DRAWS), columns=["world", "draw"])
    results = results.assign(oracle=200.0, liftgate=22.0, model=22.0, script=-156.0, promoted=True)
    results.loc[results["world"] == NO_EFFECT.name, ["oracle", "liftgate"]] = 0, -100
    before = profit.headlines()
    profit.report(results[1:], quick=False)
    assert profit.headlines() == before
    profit.report(results, quick=False)
    assert "| 11% of an oracle's | -78% for" in publish.README.read_text("utf-8")
    assert publish.published_table(profit.PAGE, "profit")["all"]["its lost profit ÷ ours"] == "2.00×"
