"""An estimate with its uncertainty."""

from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy.special import stdtr, stdtrit

TAIL = 0.025  # on each side of a 95% interval
POWER = 0.8  # the convention for planning an experiment


class Result(BaseModel):
    """Frozen, free of NaN, and readable by attribute or by key, as in its JSON."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


class Interval(Result):
    estimate: float
    se: float
    low: float  # of the 95% interval
    high: float
    df: float  # the degrees of freedom of Student's t: about the independent units that carry the estimate

    @classmethod
    def of(cls, estimate: float, se: float, df: float) -> Self:
        reach = se * critical_value(TAIL, df)
        return cls(estimate=estimate, se=se, low=estimate - reach, high=estimate + reach, df=df)

    @property
    def p_value(self) -> float:
        """One-sided: the chance of so high an estimate if the truth were zero."""
        if self.se == 0:
            return float(self.estimate <= 0)
        return float(stdtr(self.df, -self.estimate / self.se))

    def above(self, level: float = TAIL, bound: float = 0.0) -> bool:
        """Whether the truth is shown to exceed `bound`, with a chance of `level` of being wrong."""
        return self.estimate - self.se * critical_value(level, self.df) > bound

    def below(self, level: float = TAIL) -> bool:
        """Whether the truth is shown to be negative."""
        return self.times(-1).above(level)

    def times(self, factor: float) -> Self:
        return self.of(self.estimate * factor, self.se * abs(factor), self.df)

    def rows_to_show(self, size: float, level: float, rows: int) -> int:
        """How many rows would show a truth of `size` four times in five, if these are `rows`. Two digits."""
        needed = critical_value(level, self.df) + critical_value(1 - POWER, self.df)
        return int(float(f"{rows * (needed * self.se / size) ** 2:.1e}"))

    def at(self, level: float) -> str:
        """With the interval that lies above zero exactly when a one-sided test at `level` passes."""
        reach, digits = self.se * critical_value(level, self.df), 2 - int(np.log10(min(2 * level, 0.5)))
        low, high = signed(self.estimate - reach), signed(self.estimate + reach)
        return f"{signed(self.estimate)} ({round(100 - 200 * level, digits - 2):g}% interval {low} to {high})"

    def __str__(self) -> str:
        return self.at(TAIL)


def critical_value(level: float, df: float) -> float:
    return float(-stdtrit(df, level))


def signed(value: float) -> str:
    """Three significant digits, and never an exponent."""
    decimals = 2 - int(f"{value:.2e}".partition("e")[2])
    return f"{value:+,.{max(decimals, 0)}f}" if abs(value) > 1e-12 else "0"
