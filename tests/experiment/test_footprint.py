"""What a model has seen is recognised in a later export, or the export is refused."""

import numpy as np
import pandas as pd
import pytest
from gated import experiment, trial

from liftgate import InputError
from liftgate.experiment.footprint import Footprint


def customers(seed=0, rows=3000):
    random = np.random.default_rng([1, seed])
    income, region = random.lognormal(10, 0.5, rows), random.choice(["north", "south"], rows)
    return trial(rows, seed, first_id=rows * seed, income=income, region=region)


def without_id(frame):
    return experiment(frame.drop(columns="id"), id=None)


def stored(data):
    return Footprint.from_arrays(data.key, Footprint.of(data).arrays())


ALTERED = {
    "one column rounded": lambda frame: frame.round({"taste": 2}),
    "one column to whole numbers": lambda frame: frame.round({"taste": 0}),
    "every column rounded": lambda frame: frame.round(2).round({"income": -2}),
    "every column rounded coarsely": lambda frame: frame.round(1).round({"income": -3}),
    "another currency": lambda frame: frame.assign(income=frame["income"] * 1.1),
    "labels renamed": lambda frame: frame.replace({"north": "N"}),
    "a tenth of the rows": lambda frame: pd.concat([frame[:300].round({"income": 0}), frame[300:]]),
    "among new rows": lambda frame: pd.concat([frame.round({"income": 0}), customers(1, 20_000)]),
}


@pytest.mark.parametrize("change", ALTERED)
def test_an_altered_export_is_refused_without_an_id_and_recognised_with_one(change):
    frame = customers()
    with pytest.raises(InputError, match="rounded or changed"):
        stored(without_id(frame).split()[0]).seen_units(without_id(ALTERED[change](frame)))
    train, again = experiment(frame).split()[0], experiment(ALTERED[change](frame))
    assert list(stored(train).seen_rows(again)) == list(again.frame["id"].isin(train.frame["id"]))


@pytest.mark.parametrize("decimals", [0, 1, 4])
@pytest.mark.parametrize("dropped", [[], ["income"], ["income", "noise", "habit"]])
def test_a_fresh_table_is_never_refused(decimals, dropped):
    def table(seed, rows):
        return without_id(customers(seed, rows).round(decimals).drop(columns=dropped))

    footprint = stored(table(0, 3000).split()[0])
    for seed, rows in enumerate((200, 3000, 20_000), 1):
        assert not footprint.seen_units(table(seed, rows), same_source=False).any()


def test_a_few_corrected_rows_stop_nothing():
    frame = customers()
    train = without_id(frame).split()[0]
    frame.loc[:9, "income"] = 0
    assert stored(train).seen_units(without_id(frame)).sum() == (train.frame.index > 9).sum()


@pytest.mark.parametrize(("before", "after"), [(1, 2), (5, 5), (5, 1)])
def test_a_copy_of_a_training_row_has_been_seen(before, after):
    train = without_id(pd.concat([customers()] * before)).split()[0]
    again = without_id(pd.concat([customers()] * after))
    seen = stored(train).seen_units(again, same_source=False)
    assert list(seen) == list(again.frame.index.isin(train.frame.index))


def test_the_holdout_of_a_table_with_both_copies_and_natural_twins_is_unseen():
    frame = customers(rows=12_000)
    frame.loc[:3999, ["taste", "habit", "noise", "income"]] = (
        frame[["taste", "habit", "noise"]][:4000].round(0).assign(income=0.0)
    )
    train, holdout = without_id(pd.concat([frame, frame[4000:6000]])).split()
    assert not stored(train).seen_units(holdout, same_source=False).any()


@pytest.mark.parametrize("first_kept", [0, 1500, 3000])
def test_a_returning_customers_new_row_is_a_new_row_of_a_seen_unit(first_kept):
    first, second = customers(), customers(1).assign(id=np.arange(3000))
    footprint, both = stored(experiment(first)), experiment(pd.concat([first[first_kept:], second]))
    assert footprint.seen_units(both).all()
    assert list(footprint.seen_rows(both)) == [True] * (3000 - first_kept) + [False] * 3000
