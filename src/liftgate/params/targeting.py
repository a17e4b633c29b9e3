"""Money and budget."""

from contextlib import suppress

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, field_validator

from liftgate.params.data import ColumnType
from liftgate.params.section import Section

Amount = float | str  # a number, or the column that holds each unit's
Cost = Amount | dict[str, Amount]


class TargetingParams(Section):
    value: Amount = 1.0
    """What one unit of improvement in the outcome is worth: a number, or the column that holds it."""
    cost: Cost = 0.0
    """The cost of each send: a number or a column, or one of those for each arm, as `{arm: cost}`."""
    redemption_cost: Cost = 0.0
    """The cost when a treated unit converts, or per unit of a numeric outcome. It is given as `cost` is."""
    arms: tuple[str, ...] | None = Field(default=None, min_length=1)
    """The treatments that are now on offer. Null: those of the newest campaign."""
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
        def checked(amount: Amount) -> Amount:
            with suppress(ValueError):  # a number in quotes, as a shell variable leaves it
                amount = float(amount)
            if not (amount.strip() if isinstance(amount, str) else 0 <= amount < float("inf")):
                raise ValueError("A cost cannot be negative. Give a number, or name a column")
            return amount

        return {arm: checked(one) for arm, one in cost.items()} if isinstance(cost, dict) else checked(cost)

    @field_validator("arms", mode="before")
    @classmethod
    def _one_arm_is_a_list(cls, arms: object) -> object:
        return [arms] if isinstance(arms, str | int | float) else arms

    @property
    def costs(self) -> list[Amount]:
        """Every cost that is given, of either kind and for any arm."""
        kinds = (self.cost, self.redemption_cost)
        return [one for cost in kinds for one in (cost.values() if isinstance(cost, dict) else [cost])]

    @property
    def money_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for name in (self.value, *self.costs) if isinstance(name, str)))

    @property
    def columns(self) -> dict[str, ColumnType]:
        """The columns that a policy reads, with their types."""
        eligible: dict[str, ColumnType] = {self.eligible: "category"} if self.eligible else {}
        return eligible | dict.fromkeys(self.money_columns, "number")

    @property
    def priced(self) -> bool:
        """Without a value or a cost, profit is simply counted in outcomes."""
        return self.value != 1 or any(self.costs)

    @property
    def limited(self) -> bool:
        return self.budget is not None or self.spend is not None

    def scaled(self, share: float) -> "TargetingParams":
        """The same money, with the limits that fall to `share` of the audience."""
        budget = None if self.budget is None else round(self.budget * share)
        spend = None if self.spend is None else self.spend * share
        return self.model_copy(update={"budget": budget, "spend": spend})
