"""What a model says about some units, before any money or budget is applied."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Estimates:
    """One row per unit. More uplift is always better, also where a lower outcome is."""

    arms: tuple[str, ...]  # the treatment arms, without the control
    uplift: NDArray[np.floating]  # units × arms: the improvement over control
    baseline: NDArray[np.floating]  # the expected outcome untreated, on the outcome's own scale
    supported: NDArray[np.bool_]  # overlap held for units like this one, for some treatment
    sign: int = 1  # −1 where a lower outcome is better, so that effect = sign × uplift
    arm_support: NDArray[np.bool_] | None = None  # units × arms; None where the arms do not differ in it
    guardrails: tuple[str, ...] = ()  # those whose rise is estimated
    rises: NDArray[np.floating] | None = None  # units × arms × guardrails: treated minus control
    prescribed: bool = False  # a list made elsewhere: `uplift` is 1 for the arm to send, whatever it costs

    @property
    def supported_by_arm(self) -> NDArray[np.bool_]:
        """Units × arms: whether that arm was compared with the control on units like this one."""
        if self.arm_support is None:
            return np.broadcast_to(self.supported[:, None], self.uplift.shape)
        return self.arm_support

    def take(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> "Estimates":
        by_unit: dict[str, Any] = {
            name: values[rows] for name, values in vars(self).items() if isinstance(values, np.ndarray)
        }
        return replace(self, **by_unit)

    @classmethod
    def joined(cls, parts: Sequence["Estimates"]) -> "Estimates":
        """One part's units after another's. All have the same arms."""
        arrays = (
            [getattr(part, name) for part in parts] for name in ("uplift", "baseline", "supported_by_arm")
        )
        uplift, baseline, support = map(np.concatenate, arrays)
        first, rises = parts[0], [part.rises for part in parts if part.rises is not None]
        joined = cls(first.arms, uplift, baseline, np.asarray(support.any(axis=1)), first.sign, support)
        return replace(joined, guardrails=first.guardrails, rises=np.concatenate(rises)) if rises else joined

    def only(self, arms: Sequence[str]) -> "Estimates":
        """For some of the arms, in the order given."""
        if tuple(arms) == self.arms:
            return self
        places = [self.arms.index(arm) for arm in arms]
        rises = None if self.rises is None else self.rises[:, places]
        narrow = replace(self, arms=tuple(arms), uplift=self.uplift[:, places], arm_support=None, rises=rises)
        return narrow if self.arm_support is None else narrow.within(self.arm_support[:, places])

    def within(self, support: NDArray[np.bool_]) -> "Estimates":
        """Supported only where `support`, units × arms, holds too."""
        by_arm = self.supported_by_arm & support
        return replace(self, supported=np.asarray(by_arm.any(axis=1)), arm_support=by_arm)
