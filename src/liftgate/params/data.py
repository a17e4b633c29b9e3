"""Where the data is, what its columns mean, and how it is split."""

from typing import Literal

from pydantic import Field, PositiveFloat, field_validator

from liftgate.params.section import Section

FeatureType = Literal["number", "category", "date"]
Design = Literal["randomized", "observational"]


class Feature(Section):
    name: str
    type: FeatureType


class Roles(Section):
    treatment: str
    """The column that holds each unit's arm."""
    outcome: str
    """The column to move: yes or no, or a number."""
    control: str | None = None
    """The arm that the others are compared with."""
    lower_is_better: bool = False
    """True for an outcome such as churn: uplift is then the fall in it."""
    design: Design = "randomized"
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

    @field_validator("control", mode="before")
    @classmethod
    def _truth_value_as_text(cls, value: object) -> object:
        return str(value) if isinstance(value, bool) else value


class DataParams(Roles):
    path: str
    """A file, a Parquet folder or a glob; a relative path starts at the project."""
    features: tuple[Feature, ...] = Field(min_length=1)
    """The columns to learn from, each a `number`, `category` or `date`. Other columns are ignored."""


class HoldoutParams(Section):
    share: float = Field(default=0.3, gt=0, lt=1)
    """The share of units kept from training, for the gate."""
    key: tuple[str, ...] = ()
    """The columns that identify a row. Leave them as pinned, so that rows keep their side."""
