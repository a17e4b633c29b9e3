"""Money and budget."""

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt, field_validator

from liftgate.params.section import Section

Cost = float | dict[str, float]


class TargetingParams(Section):
    value: float | str = 1.0
    """What one unit of improvement in the outcome is worth: a number, or the column that holds it."""
    cost: Cost = 0.0
    """The cost of each send: a number, or `{arm: cost}`."""
    redemption_cost: Cost = 0.0
    """The cost when a treated unit converts, or per unit of a numeric outcome: a number, or `{arm: cost}`."""
    budget: NonNegativeInt | None = None
    """The most units to treat."""
    spend: NonNegativeFloat | None = None
    """The most money to spend, over all arms."""
    audience: PositiveInt | None = None
    """How many units `budget` and `spend` are for, in serving and the report. Null: a campaign's size."""
    eligible: str | None = None
    """The column that says who may be treated. Only yes, true or 1 does."""
    uplift_threshold: NonNegativeFloat | None = None
    """Uplift above this is `persuadable`, and below minus this `sleeping_dog`. Null: half its mean size."""
    baseline_threshold: float | None = None
    """Of the rest, a baseline at least this good is `sure_thing`, else `lost_cause`. Null: its mean."""

    @field_validator("value", mode="before")
    @classmethod
    def _positive_value(cls, value: object) -> object:
        if isinstance(value, int | float) and not 0 < value < float("inf"):
            raise ValueError("Give a number above 0; where less is better, set data.lower_is_better")
        return value

    @field_validator("value", "eligible")
    @classmethod
    def _named_column(cls, name: float | str | None) -> float | str | None:
        if isinstance(name, str) and not name.strip():  # as an unset shell variable leaves it
            raise ValueError("Name a column")
        return name

    @field_validator("cost", "redemption_cost")
    @classmethod
    def _no_negative_cost(cls, cost: Cost) -> Cost:
        if any(amount < 0 for amount in (cost.values() if isinstance(cost, dict) else [cost])):
            raise ValueError("A cost cannot be negative")
        return cost

    @property
    def limited(self) -> bool:
        return self.budget is not None or self.spend is not None

    def scaled(self, share: float) -> "TargetingParams":
        """The same money, with the limits that fall to `share` of the audience."""
        budget = None if self.budget is None else round(self.budget * share)
        spend = None if self.spend is None else self.spend * share
        return self.model_copy(update={"budget": budget, "spend": spend})
