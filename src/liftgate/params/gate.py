"""How the gate decides."""

from typing import Literal

from pydantic import Field, PositiveInt

from liftgate.params.section import Section


class GateParams(Section):
    approval: Literal["automatic", "manual"] = "automatic"
    """With `manual`, a challenger that passes waits for `liftgate promote`."""
    alpha: float = Field(default=0.05, gt=0, le=0.5)
    """The chance, over all tries until a promotion, of promoting a model that is no better."""
    fallback: Literal["best", "proven"] = "best"
    """With no champion, `best` sends the arm of highest estimated net value; `proven`, one shown to pay."""
    incumbent: str | None = None
    """A column of another tool's scores, or of its arms, which the first champion must match."""
    refresh_share: float | None = Field(default=0.0, ge=0, le=1)
    """With more than this share of new rows, a challenger need only not look worse; null turns that off."""
    recent_days: PositiveInt = 30
    """The days of data on which health is tested. Without a date column, the last campaign is used."""
    retire_level: float | None = Field(default=0.001, gt=0, le=0.5)
    """The chance, at each check, of retiring a champion that does no harm; null never retires one."""
