"""How the gate decides."""

from typing import Literal

from pydantic import Field, PositiveInt

from liftgate.params.section import Section


class GateParams(Section):
    approval: Literal["automatic", "manual"] = "automatic"
    """With `manual`, a challenger that passes waits for `liftgate promote`."""
    alpha: float = Field(default=0.05, gt=0, le=0.5)
    """The chance, over all retries together, of promoting a model that is no better."""
    refresh_share: float | None = Field(default=0.2, gt=0, le=1)
    """A challenger with this share of new training rows need only match the champion; null turns that off."""
    margin: float = Field(default=0.25, ge=0, le=1)
    """How much such a refresh may, at worst, fall short of the champion, as a share of its own gain."""
    recent_days: PositiveInt = 30
    """The days of data on which health is tested. Without a date column, the last campaign is used."""
    retire_level: float | None = Field(default=0.001, gt=0, le=0.5)
    """The chance, at each check, of retiring a champion that does no harm; null never retires one."""
