import numpy as np
import pytest

from liftgate.experiment.identity import mix
from liftgate.gate.spending import AlphaSpending, next_attempt, settings_under_test
from liftgate.params.project import Params


def rows(start, stop):
    return mix(np.arange(start, stop, dtype=np.uint64))


def attempts(*tries):
    spending, found = None, []
    for challenger, holdout in tries:
        spending = AlphaSpending.model_validate_json(
            next_attempt(spending, challenger, holdout).model_dump_json()
        )
        found.append(spending)
    return found


def test_the_levels_of_any_number_of_retries_add_up_to_less_than_alpha():
    levels = [each.level(0.05) for each in attempts(*((str(k), rows(0, 500)) for k in range(100)))]
    assert levels[:2] == pytest.approx([0.025, 0.05 / 6])
    assert sum(levels) == pytest.approx(0.05 * 100 / 101)


def test_the_same_challenger_on_the_same_rows_spends_nothing():
    same = rows(0, 500)
    found = attempts(("a", same), ("b", same), ("a", same[::-1]), ("c", same), ("a", rows(0, 501)))
    assert [each.attempt for each in found] == [1, 2, 1, 3, 4]


@pytest.mark.parametrize(
    ("later", "is_a_try"),
    [
        ((0, 11_000), False),
        ((0, 14_000), True),
        ((1_000, 11_000), False),
        ((3_000, 13_000), True),
        ((0, 6_000), True),
    ],
)
def test_with_the_same_settings_a_try_needs_a_fifth_of_the_rows_to_change(later, is_a_try):
    found = attempts(("a", rows(0, 10_000)), ("a", rows(*later)))[-1]
    assert (found.changed_share is None, found.spent) == (is_a_try, 1 + is_a_try)


def test_two_years_of_daily_runs_make_few_tries_and_never_restart_the_count():
    found = attempts(*(("a", rows(20 * max(day - 365, 0), 20 * day)) for day in range(90, 820)))
    counts = [each.spent for each in found]
    assert counts == sorted(counts)
    assert 10 <= counts[-1] <= 15  # six while the table grows fourfold, and five a year after that


def test_answering_a_question_is_no_new_try_but_another_seed_is():
    def attempt(spending, data=None, **settings):
        roles = {"path": "", "features": [], "treatment": "w", "outcome": "y", **(data or {})}
        params = Params(name="test", data=roles, **settings)
        return next_attempt(spending, settings_under_test(params), rows(0, 500))

    first = attempt(None)
    assert attempt(first, {"before_treatment": ["late"]}).attempt == 1
    assert attempt(first, checks={"waive": {"sutva.carryover": "It is known."}}).attempt == 1
    assert attempt(first, seed=1).attempt == 2
