"""Where the data is, what its columns mean, and how it is split."""

import datetime
import io
import re
from collections.abc import Mapping
from typing import Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from liftgate.params.section import Section

FeatureType = Literal["number", "category", "date"]
ColumnType = Literal["number", "category", "date", "text"]  # text is an id, kept exactly as typed
DesignKind = Literal["randomized", "observational"]

YEAR_DAYS = 365


class Feature(Section):
    name: str
    """The column."""
    type: FeatureType
    """`number`, `category` or `date`."""


class Guardrail(Section):
    cost: NonNegativeFloat = 0.0
    """The price of one unit of it, in the money of `targeting.value`. It changes who is chosen."""
    limit: NonNegativeFloat | None = None
    """The most that it may rise per treated customer. The gate enforces it."""


class Roles(Section):
    treatment: str
    """The column that holds each unit's arm."""
    outcome: str
    """The column to move: yes or no, or a number."""
    event: str | None = None
    """For an outcome of two words, such as `stayed` and `churned`: the one that counts as 1."""
    control: str | None = None
    """The arm that the others are compared with."""
    lower_is_better: bool = False
    """True for an outcome such as churn: uplift is then the fall in it."""
    design: DesignKind = "randomized"
    """`randomized`, or `observational` when arms were not assigned by chance."""
    id: str | None = None
    """The column that names a unit, such as a customer number."""
    cluster: str | None = None
    """The column that groups units that may resemble or affect each other, such as a household."""
    campaign: str | None = None
    """The column that names the campaign. Without it, each file is a campaign."""
    date: str | None = None
    """The column that holds the day of assignment."""
    strata: tuple[str, ...] = ()
    """Columns within whose values arms were assigned."""
    dose: str | None = None
    """The column that records what each unit really got."""
    propensity: str | None = None
    """The column with the probability of treatment; with several arms, the columns `<name>_<arm>`."""
    allocation: dict[str, PositiveFloat] | dict[str, dict[str, PositiveFloat]] | None = None
    """The planned split, as `{arm: share}` or `{campaign: {arm: share}}`, for the sample-ratio check."""
    exclude: tuple[str, ...] = ()
    """Columns that must not be features, such as those measured after the treatment."""
    before_treatment: tuple[str, ...] = ()
    """Columns that a check asked about, and that you know were measured before the treatment."""
    guardrails: dict[str, Guardrail] = Field(default_factory=dict)
    """Other outcomes, of which more is worse, such as `{unsubscribed: {cost: 30, limit: 0.002}}`."""

    @field_validator("guardrails", mode="before")
    @classmethod
    def _names_alone_are_watched(cls, given: object) -> object:
        if isinstance(given, Mapping):
            return {name: {} if settings is None else settings for name, settings in given.items()}
        names = [given] if isinstance(given, str) else [] if given is None else given
        if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
            return {name: {} for name in names}
        return given

    @field_validator("control", "event", mode="before")
    @classmethod
    def _truth_value_as_text(cls, value: object) -> object:
        return str(value) if isinstance(value, bool) else value


class Reading(Section):
    encoding: str = "utf-8"
    """The encoding of a text file, such as `gbk`, `cp1252` or `utf-16`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for a column whose values leave it open, as 1,234 does."""
    date_format: str | None = None
    """How a day is written, such as `%d/%m/%Y`, for dates that leave it open, as 01/02/2024 does."""
    decimal_marks: dict[str, Literal[".", ","]] | None = None
    """Each column's decimal mark, pinned by `init`. Others have `decimal`, or a point. Null pins none."""
    date_orders: dict[str, Literal["day", "month"]] = Field(default_factory=dict)
    """Whether the `day` or the `month` comes first in each column of dates, as pinned by `init`."""
    units: dict[str, str] = Field(default_factory=dict)
    """The unit that may follow the numbers of a column, such as `{weight: kg}`, as pinned by `init`."""
    missing: tuple[str, ...] = ()
    """Words that stand for a missing number or date, besides the usual NA, N/A, NULL, None and the like."""
    sheet: str | None = None
    """The sheet of a workbook to read, if more than one holds the columns."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding=name)
        except LookupError:
            raise ValueError("Give a text encoding such as utf-8, gbk, cp1252 or utf-16") from None
        return name

    @field_validator("date_format")
    @classmethod
    def _names_a_day(cls, pattern: str | None) -> str | None:
        day = datetime.datetime(2024, 11, 23, tzinfo=datetime.UTC)
        try:
            if (
                pattern is None
                or datetime.datetime.strptime(day.strftime(pattern), pattern).date() == day.date()
            ):
                return pattern
        except (ValueError, re.error):
            pass
        raise ValueError("Give a pattern with a day, a month and a year, such as %d/%m/%Y or %m/%d/%y")


class DataParams(Reading, Roles):
    path: str
    """A file, a Parquet folder or a glob; a relative path starts at the project."""
    outcome_window_days: NonNegativeInt = 0
    """The days after `date` that an outcome takes to be final. Younger rows are left out."""
    training_window_days: PositiveInt | None = YEAR_DAYS
    """Use only this many days of rows, counted back from the newest mature `date`; null uses all."""
    as_of: datetime.date | None = None
    """The day, in quotes, on which outcomes were observed; null takes each file's day from exports.json."""
    features: tuple[Feature, ...]
    """The columns to learn from, each a `number`, `category` or `date`. Other columns are ignored."""
    ignored: tuple[str, ...] = ()
    """Columns known to be of no use, such as free text. Any other unlisted column is reported as new."""

    @model_validator(mode="after")
    def _window_has_a_date(self) -> Self:
        if self.outcome_window_days and self.date is None:
            raise ValueError("outcome_window_days counts from each row's date, so set data.date too")
        return self


class HoldoutParams(Section):
    share: float = Field(default=0.3, gt=0, lt=1)
    """The share of units kept from training, for the gate."""
    key: tuple[str, ...] = ()
    """The columns that identify a row. Leave them as pinned, so that rows keep their side."""
