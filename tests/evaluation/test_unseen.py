"""No model is judged on a row that it trained on, whatever happens to the table."""

import numpy as np
import pandas as pd
import pytest
from gated import experiment, gate, quick_fit, trial

from liftgate import UpliftModel, evaluate
from liftgate.errors import InputError


def trained_on(model, data):
    return model.footprint.seen_units(data, same_source=False)


def labelled(rows, seed=0):
    """The index names each row for the tests, and is hidden from the hashes."""
    frame = trial(rows, seed, first_id=10_000 * seed)
    return frame.set_index(frame["id"].to_numpy())


CHANGES = {
    "appended rows": lambda frame: pd.concat([frame, labelled(800, 1)]),
    "rows put first": lambda frame: pd.concat([labelled(800, 1), frame]),
    "shuffled rows": lambda frame: frame.sample(frac=1, random_state=0),
    "dropped rows": lambda frame: frame[500:],
    "an added column": lambda frame: frame.assign(extra=frame["noise"] ** 2),
    "reordered columns": lambda frame: frame[frame.columns[::-1]],
    "123 as 123.0": lambda frame: frame.astype(float),
    "123 as text": lambda frame: frame.assign(id=frame["id"].astype(float).astype(str)),
    "nothing": lambda frame: frame,
}
ROLES = {"id": {}, "cluster": {"id": None, "cluster": "id"}, "no id": {"id": None, "exclude": "id"}}


@pytest.fixture(scope="module", params=ROLES)
def trained(request):
    frame, roles = labelled(1_500), ROLES[request.param]
    frame["id"] //= 5 if "cluster" in roles else 1
    train = experiment(frame, **roles).split()[0]
    return frame, roles, quick_fit(train), train.frame.index


@pytest.mark.parametrize("change", CHANGES)
def test_training_rows_are_recognised(trained, change):
    frame, roles, model, rows = trained
    data = experiment(CHANGES[change](frame), **roles)
    assert list(trained_on(model, data)) == list(data.frame.index.isin(rows))


@pytest.mark.parametrize(("share", "seed"), [(0.3, 0), (0.6, 1), (0.15, 2)])
def test_the_gate_asks_the_champion_only_about_rows_that_are_new_to_it(trained, share, seed, monkeypatch):
    frame, roles, champion, rows = trained
    for change in ("appended rows", "shuffled rows", "an added column", "reordered columns", "123 as 123.0"):
        frame = CHANGES[change](frame)
    data, asked = experiment(frame, **roles), []

    def estimate(part, time):
        asked.extend(part.index)
        return UpliftModel.estimate(champion, part, time=time)

    monkeypatch.setattr(champion, "estimate", estimate)
    evidence, _ = gate(data, champion, holdout={"share": share}, seed=seed)

    assert asked
    assert not set(asked) & set(rows)
    assert evidence.champion.rows == len(data.split(share)[1].frame.index.difference(rows))
    known = frame.index.isin(rows)
    _, recent = data.clock.recent(30, known, ~data.identity.held_out(share))
    assert evidence.recent.champion.rows == (recent & ~known).sum() > 0


def test_every_contestant_is_judged_without_a_models_training_rows(trained):
    frame, roles, model, rows = trained
    data = experiment(frame, **roles)
    result = evaluate(data, {"model": model, "s": "taste"})
    assert (result.rows, result.judged_rows) == (len(frame), len(frame) - len(rows))
    assert result.models == evaluate(data.split()[1], {"model": model, "s": "taste"}).models
    with pytest.raises(InputError, match="own training rows"):
        evaluate(data.split()[0], {"model": model})


def test_a_fresh_table_of_few_distinct_rows_is_not_taken_for_the_training_rows():
    def coarse(seed):
        return experiment(trial(3_000, seed).round().drop(columns="id"), id=None)

    data = coarse(0)
    model = quick_fit(data.split()[0])
    assert not any(trained_on(model, coarse(seed)).any() for seed in range(1, 6))
    assert np.count_nonzero(trained_on(model, data)) == len(model.footprint.rows)
    assert not trained_on(model, data.split()[1]).any()


@pytest.mark.parametrize("decimals", [{"taste": 2}, 2])
def test_a_rounded_export_without_an_id_refuses_the_comparison(decimals):
    frame = trial(1_500).drop(columns="id")
    model = quick_fit(experiment(frame, id=None).split()[0])
    rounded = experiment(frame.round(decimals), id=None)
    with pytest.raises(InputError, match="rounded or changed"):
        evaluate(rounded, {"model": model})
    assert "rounded or changed" in gate(rounded, model)[0].champion.reason
