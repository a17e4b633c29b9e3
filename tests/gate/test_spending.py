import numpy as np
import pytest

from liftgate.experiment.identity import mix
from liftgate.gate.spending import AlphaSpending, next_attempt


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
    ("later", "attempt"),
    [((0, 18_000), 2), ((0, 22_000), 1), ((3_500, 13_500), 2), ((6_500, 16_500), 1), ((0, 2_000), 2)],
)
def test_the_count_restarts_when_half_of_the_holdout_is_new(later, attempt):
    assert attempts(("a", rows(0, 10_000)), ("b", rows(*later)))[-1].attempt == attempt


def test_new_rows_are_counted_from_the_first_attempt():
    found = attempts(*(("a", rows(0, size)) for size in (1_000, 1_400, 1_800, 2_200, 2_600)))
    assert [each.attempt for each in found] == [1, 2, 3, 1, 2]


@pytest.mark.parametrize("size", [10, 50])
def test_shrinking_the_holdout_buys_no_restart(size):
    assert attempts(("a", rows(0, 100_000)), ("b", rows(0, 100 * size)))[-1].attempt == 2
