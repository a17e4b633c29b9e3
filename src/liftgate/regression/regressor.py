"""What a regression is fitted to."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from liftgate.regression.arrays import Indices, Matrix, with_column
from liftgate.regression.basis import Basis
from liftgate.regression.sizes import ramp_count


@dataclass(frozen=True)
class Features:
    values: Matrix  # features × rows
    levels: tuple[int, ...]  # by feature; 0 for a number
    moderator: int | None = None  # a column that is expected to interact with the others
    bins: defaultdict[bytes, list[Any]] = field(default_factory=lambda: defaultdict(list))

    @cached_property
    def basis(self) -> Basis:
        return Basis.of(self.values, self.levels, ramp_count(*self.values.shape), self.moderator)

    def with_category(self, codes: Indices, *, moderates: bool = False) -> "Features":
        """With one more column, last."""
        levels = (*self.levels, int(codes.max()) + 1)
        return Features(with_column(self.values, codes), levels, len(self.levels) if moderates else None)
