"""Arguments that `evaluate` cannot honour are named, and never ignored."""

import numpy as np
import pandas as pd
import pytest
from gated import experiment, quick_fit, trial

from liftgate import evaluate
from liftgate.errors import InputError


@pytest.mark.parametrize(
    ("option", "value"), [("buckets", 2.5), ("buckets", None), ("buckets", ["a"]), ("eligible", "habit")]
)
def test_a_bad_option_is_named(option, value):
    with pytest.raises(InputError, match=option):
        evaluate(experiment(trial(300)), {"taste": "taste"}, **{option: value})


def test_none_stands_for_no_columns():
    assert evaluate(experiment(trial(300), strata=None, exclude=None), by=None).groups == {}


def test_a_stand_in_for_infinity_is_refused_like_infinity():
    scores = np.nan_to_num([-np.inf, *range(299)])
    with pytest.raises(InputError, match="infinite in 1 of 300"):
        evaluate(experiment(trial(300)), {"mine": scores})


def test_a_table_that_misses_an_arm_says_so():
    frame = trial(600).assign(w=["control", "mail", "call"] * 200)
    scores = pd.DataFrame({"mail": frame["taste"], "cal": frame["habit"]})
    (notice,) = evaluate(experiment(frame), {"mine": scores}).notices
    assert notice.startswith("'mine' scores only 'mail'")


def test_a_table_without_the_models_id_is_given_the_way_forward():
    model, fresh = quick_fit(experiment(trial(600))), experiment(trial(600, 1).drop(columns="id"), id=None)
    with pytest.raises(InputError, match=r"(?s)no column 'id'.*model\.estimate"):
        evaluate(fresh, {"model": model})
    assert evaluate(fresh, {"model": model.estimate(fresh.frame)}).judged_rows == 600
