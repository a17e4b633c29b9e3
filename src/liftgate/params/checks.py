"""How the checks are set."""

from typing import Literal

from pydantic import Field, JsonValue, field_validator

from liftgate.errors import listing, suggestion
from liftgate.params.section import Section

CHECK_NAMES = (
    "data.types",
    "data.arms",
    "data.outcome",
    "data.ids",
    "data.size",
    "data.features",
    "data.expectations",
    "data.leakage",
    "data.campaigns",
    "data.tails",
    "data.drift",
    "sutva.units",
    "sutva.versions",
    "sutva.interference",
    "sutva.carryover",
    "positivity.segments",
    "positivity.overlap",
    "assignment.ratio",
    "assignment.balance",
    "assignment.simpson",
    "assignment.sensitivity",
)
_ESSENTIAL = ("data.arms", "data.outcome")  # no model can be fitted past these


class Expectation(Section):
    type: str
    """The name of a Great Expectations expectation, such as `expect_column_values_to_be_between`."""
    kwargs: dict[str, JsonValue] = Field(default_factory=dict)
    """Its arguments, such as `{column: age, min_value: 18}`."""
    on_failure: Literal["fail", "warn"] = "fail"
    """`fail` blocks the run, and `warn` only reports."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads."""
        given = [self.kwargs.get(key) for key in ("column", "column_A", "column_B", "column_list")]
        lists = (names if isinstance(names, list) else [names] for names in given if names is not None)
        return tuple(str(name) for names in lists for name in names)


class ChecksParams(Section):
    waive: dict[str, str] = Field(default_factory=dict)
    """Checks whose failure must not block, as `{name: reason}`. The report shows the reason."""
    quarantine: bool = False
    """True to set aside every row of a unit that is repeated within a campaign, instead of blocking."""
    quarantine_cap: float = Field(default=0.05, gt=0, le=0.5)
    """The largest share of rows that may be set aside; past it the run is blocked."""
    edges: str | None = None
    """A table whose first two columns are the ids of linked units, for the interference check."""
    min_arm_rows: int = Field(default=30, ge=2)
    """The fewest rows that an arm may have."""
    min_arm_events: int = Field(default=5, ge=0)
    """The fewest rows in an arm whose outcome is not the commonest one."""
    expectations: tuple[Expectation, ...] = ()
    """Your own Great Expectations, each as `{type: ..., kwargs: {...}}`."""

    @property
    def expected_columns(self) -> tuple[str, ...]:
        """The columns that `expectations` read."""
        return tuple(dict.fromkeys(name for item in self.expectations for name in item.columns))

    @field_validator("waive", mode="before")
    @classmethod
    def _waivers_are_known_and_explained(cls, waivers: object) -> object:
        if not isinstance(waivers, dict):
            raise ValueError("Give each check with its reason, as {name: reason}")
        for name, reason in waivers.items():
            if name not in CHECK_NAMES:
                hint = suggestion(str(name), CHECK_NAMES)
                raise ValueError(f"there is no check {name!r}.{hint}\nThe checks are {listing(CHECK_NAMES)}")
            if name in _ESSENTIAL:
                raise ValueError(f"{name} cannot be waived, since no model can be fitted while it fails")
            if not isinstance(reason, str) or not reason.strip():
                raise ValueError(f"the waiver of {name} needs a reason, in words")
        return waivers
