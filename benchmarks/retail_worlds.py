"""Simulated retail campaigns with their money, in which every customer's true profit is known.

    draw = WORLDS["call"].draw(0)
    draw.campaign, draw.customers        # what a team has
    draw.profit(sent) / draw.oracle      # what a list of arms earns, as a share of the most possible

The effects and prices were fixed before any method was run. A draw changes which features matter, and how, as
well as the noise. The truth depends only on what the table shows, so enough rows would reach the oracle.
"""

import hashlib
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit, logit

ID, TREATMENT, CAMPAIGN, CONTROL = "customer_id", "arm", "month", "control"
AUDIENCE = 20_000  # fresh customers in each draw
ORDER_SPREAD = 0.7  # the standard deviation of an order's logarithm
DISCOUNTS = {"5 off": 0.05, "10 off": 0.10, "15 off": 0.15}


class Shop:
    """Customers, and random functions of their features."""

    def __init__(self, rows: int, random: np.random.Generator) -> None:
        self.rows, self.random = rows, random
        self.frame = _customers(rows, random)
        logs = np.log1p(self.frame.select_dtypes("number"))
        self.scaled = ((logs - logs.mean()) / logs.std()).clip(-3, 3)

    def surface(self) -> np.ndarray:
        """Two slopes, a step, a hump, an interaction and a category's offsets, with mean 0 and variance 1."""
        random = self.random
        a, b, c, d = (
            self.scaled[name].fillna(random.normal()).to_numpy()  # a gap has a meaning of its own
            for name in random.choice(self.scaled.columns, 4, replace=False)
        )
        codes, levels = pd.factorize(self.frame[random.choice(["region", "channel", "store"])], sort=True)
        terms = [
            a,
            b,
            c > np.quantile(c, random.uniform(0.2, 0.6)),
            np.exp(-((d - random.uniform(-1, 1)) ** 2)),
            a * (d > np.median(d)),
            random.normal(size=len(levels) + 1)[codes],
        ]
        return _standard(sum(random.normal() * _standard(term) for term in terms))

    def log_odds(self, rate: float) -> np.ndarray:
        """Of buying untreated, which is `rate` for a middling customer. Frequent, recent buyers buy more."""
        loyalty = _standard(self.scaled["orders"] - self.scaled["days_since_order"].fillna(1))
        return logit(rate) + 0.6 * loyalty + 0.5 * self.surface()

    def order_size(self) -> np.ndarray:
        return 55 * np.exp(0.35 * self.scaled["basket"].fillna(0).to_numpy() + 0.15 * self.surface())

    def lift(self, mean: float, spread: float) -> np.ndarray:
        return mean + spread * self.surface()

    def happens(self, chance: np.ndarray) -> np.ndarray:
        return self.random.random(self.rows) < chance

    def amounts(self, mean: np.ndarray, spread: float = ORDER_SPREAD) -> np.ndarray:
        return (mean * self.random.lognormal(-(spread**2) / 2, spread, self.rows)).round(2)

    def converts(self, log_odds: np.ndarray) -> "Response":
        return Response(expit(log_odds), self.happens(expit(log_odds)).astype(int))

    def spends(self, log_odds: np.ndarray, size: np.ndarray, spread: float = ORDER_SPREAD) -> "Response":
        buys = self.converts(log_odds)
        return Response(buys.expected * size, buys.realised * self.amounts(size, spread))


@dataclass(frozen=True)
class Response:
    """Every customer's potential outcome under one arm."""

    expected: np.ndarray
    realised: np.ndarray


@dataclass(frozen=True)
class World:
    name: str
    description: str
    rows: int
    outcome: str
    respond: Callable[[Shop], dict[str, Response]]
    targeting: dict  # as in params.yaml
    lower_is_better: bool = False
    dropped: str | None = None  # an arm that the last of three months lacks, and that is no longer on offer
    fluke: float | None = None  # one order of this size, in any arm, which the truth does not expect again

    def draw(self, number: int) -> "Draw":
        random = np.random.default_rng([zlib.crc32(self.name.encode()), number])
        shop = Shop(self.rows + AUDIENCE, random)
        responses = self.respond(shop)
        arms, past = np.array(list(responses)), np.arange(self.rows)
        people = shop.frame.assign(**{ID: np.arange(shop.rows) + 100_001})
        campaign, assigned = people[: self.rows].copy(), random.integers(len(arms), size=self.rows)
        if self.dropped:
            month = 3 * past // self.rows
            campaign[CAMPAIGN] = np.array(["2025-01", "2025-02", "2025-03"])[month]
            assigned[month == 2] = random.choice(np.flatnonzero(arms != self.dropped), (month == 2).sum())
        y = np.stack([response.realised for response in responses.values()])[assigned, past]
        if self.fluke:
            y[random.integers(self.rows)] = self.fluke
        truth = pd.DataFrame({arm: response.expected for arm, response in responses.items()})
        return Draw(
            self,
            campaign.assign(**{TREATMENT: arms[assigned], self.outcome: y}),
            people[self.rows :].reset_index(drop=True),
            truth[self.rows :].reset_index(drop=True),
            list(shop.frame),
        )


@dataclass(frozen=True)
class Draw:
    """A randomised campaign, and fresh customers to choose among. It does its own sums, without liftgate."""

    world: World
    campaign: pd.DataFrame = field(repr=False)
    customers: pd.DataFrame = field(repr=False)
    truth: pd.DataFrame = field(repr=False)  # each fresh customer's expected outcome, by arm
    features: list[str]

    @property
    def offered(self) -> list[str]:
        return [arm for arm in self.truth if arm not in (CONTROL, self.world.dropped)]

    @property
    def eligible(self) -> np.ndarray:
        column = self.world.targeting.get("eligible")
        return (self.customers[column] == "yes").to_numpy() if column else np.ones(len(self.customers), bool)

    @property
    def budget(self) -> int:
        return self.world.targeting.get("budget", len(self.customers))

    @cached_property
    def oracle(self) -> float:
        return self.profit(self.best_list(self.truth))

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the data, the truth or the money."""
        world = self.world
        digest = hashlib.sha256(repr((world.targeting, world.lower_is_better, self.offered)).encode())
        for table in (self.campaign, self.customers, self.truth.round(6)):
            digest.update(pd.util.hash_pandas_object(table).to_numpy().tobytes())
        return digest.hexdigest()[:16]

    def net_values(self, outcomes: pd.DataFrame) -> pd.DataFrame:
        """What each arm on offer adds for each customer, if `outcomes` are the expected ones by arm."""
        good = 1 - outcomes if self.world.lower_is_better else outcomes
        return pd.DataFrame(
            {
                arm: self._price("value", arm) * (good[arm] - good[CONTROL])
                - self._price("cost", arm)
                - self._price("redemption_cost", arm) * good[arm]
                for arm in self.offered
            }
        )

    def best_list(self, outcomes: pd.DataFrame) -> np.ndarray:
        """The arm to send each customer, or the control, for one who believes `outcomes`."""
        net = self.net_values(outcomes)
        best = net.max(axis=1).where(self.eligible, 0)
        treat = (best > 0) & (best.rank(method="first", ascending=False) <= self.budget)
        return np.where(treat, net.idxmax(axis=1), CONTROL)

    def profit(self, sent: np.ndarray) -> float:
        """The true expected profit of a list, over treating nobody. It must keep to the limits."""
        treated = sent != CONTROL
        if treated.sum() > self.budget or (treated & ~(self.eligible & np.isin(sent, self.offered))).any():
            raise ValueError(f"The list breaks the limits of the world {self.world.name!r}.")
        return float(sum(net[sent == arm].sum() for arm, net in self.net_values(self.truth).items()))

    def _price(self, name: str, arm: str) -> float | pd.Series:
        price = self.world.targeting.get(name, 0)
        price = price[arm] if isinstance(price, dict) else price
        return self.customers[price] if isinstance(price, str) else price


def _standard(values: np.ndarray | pd.Series) -> np.ndarray:
    values = np.asarray(values, float)
    return (values - values.mean()) / (values.std() or 1)


def _customers(rows: int, random: np.random.Generator) -> pd.DataFrame:
    def category(levels: list[str]) -> pd.Series:
        shares = 1 / np.arange(1, len(levels) + 1)
        return pd.Series(random.choice(levels, rows, p=shares / shares.sum()))

    def with_gaps(values: np.ndarray | pd.Series, share: float) -> pd.Series:
        return pd.Series(values).mask(random.random(rows) < share)

    activity, wealth = random.normal(size=(2, rows))
    tenure = random.gamma(1.5, 500, rows).round() + 1
    orders = random.poisson(np.exp(1 + 0.8 * activity) * (tenure / 750) ** 0.4)
    since = np.minimum(random.lognormal(4 - 0.5 * activity, 0.9), tenure).round()
    return pd.DataFrame(
        {
            "tenure_days": tenure,
            "orders": orders,
            "days_since_order": np.where(orders > 0, since, np.nan),
            "basket": np.where(orders > 0, random.lognormal(3.8 + 0.5 * wealth, 0.4).round(2), np.nan),
            "discount_share": random.beta(0.8, 2 * np.exp(0.3 * wealth)).round(2),
            "returns_share": random.beta(0.5, 4, rows).round(2),
            "visits": random.poisson(random.gamma(0.8, 4 * np.exp(0.5 * activity))),
            "emails_opened": random.poisson(random.gamma(0.6, 5 * np.exp(0.3 * activity))),
            "age": with_gaps((18 + random.gamma(3.5, 7 * np.exp(0.1 * wealth))).clip(max=95).round(), 0.15),
            "km_to_store": with_gaps(random.lognormal(1.8, 1, rows).round(1), 0.05),
            "region": with_gaps(category([f"region {letter}" for letter in "ABCDEFGHIJ"]), 0.03),
            "channel": category(["web", "shop", "app", "phone"]),
            "store": category([f"store {number}" for number in range(1, 41)]),
            "payment": category(["card", "wallet", "invoice"]),
        }
    )


def _mail(shop: Shop, mean: float = 0.3, spread: float = 0.35) -> dict[str, Response]:
    """Adds about four points to a rate of 13%, a little less than Hillstrom's e-mails add to visits."""
    base = shop.log_odds(0.11)
    return {CONTROL: shop.converts(base), "mail": shop.converts(base + shop.lift(mean, spread))}


def _no_effect(shop: Shop) -> dict[str, Response]:
    return _mail(shop, 0, 0)


def _flat_lift(shop: Shop) -> dict[str, Response]:
    chance = expit(shop.log_odds(0.18)).clip(max=0.9)
    return {CONTROL: shop.converts(logit(chance)), "coupon": shop.converts(logit(chance + 0.04))}


def _call_or_mail(shop: Shop) -> dict[str, Response]:
    base = shop.log_odds(0.11)
    lifts = {CONTROL: 0, "mail": shop.lift(0.2, 0.15), "call": shop.lift(0.55, 0.35)}
    return {arm: shop.converts(base + lift) for arm, lift in lifts.items()}


def _own_value(shop: Shop) -> dict[str, Response]:
    shop.frame["margin"] = shop.amounts(0.7 * shop.order_size(), 0.6)
    return _mail(shop, 0.3, 0.15)


def _opt_outs(shop: Shop) -> dict[str, Response]:
    """The campaign reached everyone. Those who have since opted out responded less."""
    base, willing = shop.log_odds(0.11), shop.happens(expit(shop.surface()))
    shop.frame["contactable"] = np.where(willing, "yes", "no")
    lift = shop.lift(0.3, 0.3) - 0.3 * ~willing
    return {CONTROL: shop.converts(base), "mail": shop.converts(base + lift)}


def _churn(shop: Shop) -> dict[str, Response]:
    """The offer reminds about a quarter of customers to leave."""
    base = -shop.log_odds(0.87)
    return {CONTROL: shop.converts(base), "offer": shop.converts(base - shop.lift(0.22, 0.35))}


def _discounts(shop: Shop) -> dict[str, Response]:
    """Each further five points of discount adds less than the last."""
    base, size, at_ten = shop.log_odds(0.15), shop.order_size(), shop.lift(0.35, 0.35)
    return {
        arm: shop.spends(base + at_ten * (depth / 0.1) ** 0.8, size * (1 + depth / 2))
        for arm, depth in {CONTROL: 0, **DISCOUNTS}.items()
    }


def _heavy_tail(shop: Shop) -> dict[str, Response]:
    base, size = shop.log_odds(0.15), shop.order_size()
    lifts = {CONTROL: 0, "mail": shop.lift(0.3, 0.35)}
    return {arm: shop.spends(base + lift, size, spread=2) for arm, lift in lifts.items()}


def _bundle(shop: Shop) -> dict[str, Response]:
    base, size = shop.log_odds(0.3), shop.order_size()
    larger = size * np.exp(shop.lift(0.12, 0.15))
    return {CONTROL: shop.spends(base, size), "bundle": shop.spends(base, larger)}


def _tail_only(shop: Shop) -> dict[str, Response]:
    """One order in fifty is in bulk, at 15 times the size. The catalogue up to triples that, and no more."""
    base, size = shop.log_odds(0.2), shop.order_size()

    def with_bulk(chance: np.ndarray | float) -> Response:
        usual = shop.spends(base, size)
        return Response(usual.expected * (1 + 14 * chance), usual.realised * (1 + 14 * shop.happens(chance)))

    return {CONTROL: with_bulk(0.02), "catalogue": with_bulk(0.02 + 0.04 * expit(2 * shop.surface()))}


def _refunds(shop: Shop) -> dict[str, Response]:
    """Revenue can be negative. The mail also prompts returns, most from those prone to them."""
    base, size, prone = shop.log_odds(0.18), shop.order_size(), shop.scaled["returns_share"].to_numpy()

    def net(lift: np.ndarray | float, prompt: np.ndarray | float) -> Response:
        sales, refunds = shop.spends(base + lift, size), shop.spends(logit(0.04) + 0.6 * prone + prompt, size)
        return Response(sales.expected - refunds.expected, sales.realised - refunds.realised)

    return {CONTROL: net(0, 0), "mail": net(shop.lift(0.3, 0.3), 0.2 + 0.3 * prone.clip(min=0))}


_MAIL = {"value": 30, "cost": 0.8}
_MARGIN = {"value": 0.3, "cost": 0.6}
_DISCOUNTED = {"value": 0.4, "cost": 0.05, "redemption_cost": DISCOUNTS}
_YES_OR_NO = [
    World("mail", "one mail", 60_000, "purchased", _mail, _MAIL),
    World("small", "one mail, on few rows", 2500, "purchased", _mail, _MAIL),
    World(
        "flat",
        "a flat lift, paid for on redemption",
        20_000,
        "purchased",
        _flat_lift,
        {"value": 40, "cost": 0.1, "redemption_cost": 6},
    ),
    World(
        "call",
        "a dear call beside a cheap mail",
        30_000,
        "purchased",
        _call_or_mail,
        {"value": 50, "cost": {"mail": 0.5, "call": 4}},
    ),
    World(
        "value",
        "a value for each customer",
        20_000,
        "purchased",
        _own_value,
        {"value": "margin", "cost": 1.2},
    ),
    World(
        "opt-outs", "half have opted out", 24_000, "purchased", _opt_outs, _MAIL | {"eligible": "contactable"}
    ),
    World(
        "budget",
        "a budget for one in ten",
        20_000,
        "purchased",
        _mail,
        _MAIL | {"budget": AUDIENCE // 10, "audience": AUDIENCE},
    ),
    World(
        "churn",
        "an offer against churn",
        25_000,
        "churned",
        _churn,
        {"value": 120, "cost": 0.5, "redemption_cost": 2},
        lower_is_better=True,
    ),
]
_AMOUNTS = [
    World("discounts", "three discounts on revenue", 30_000, "revenue", _discounts, _DISCOUNTED),
    World(
        "huge-order",
        "discounts, and one huge order",
        30_000,
        "revenue",
        _discounts,
        _DISCOUNTED,
        fluke=40_000,
    ),
    World(
        "dropped-arm",
        "discounts, one dropped in the last month",
        30_000,
        "revenue",
        _discounts,
        _DISCOUNTED,
        dropped="15 off",
    ),
    World("heavy-tail", "very heavy-tailed revenue", 30_000, "revenue", _heavy_tail, _MARGIN),
    World("bundle", "a bundle that raises the basket, not the chance", 25_000, "revenue", _bundle, _MARGIN),
    World("tail-only", "a catalogue that adds only bulk orders", 40_000, "revenue", _tail_only, _MARGIN),
    World("refunds", "revenue net of refunds", 25_000, "revenue", _refunds, _MARGIN),
]
NO_EFFECT = World("no-effect", "a mail with no effect", 20_000, "purchased", _no_effect, _MAIL)
WORLDS = {world.name: world for world in [*_YES_OR_NO, *_AMOUNTS, NO_EFFECT]}

# A third, drawn from each kind of outcome. Nothing may be tuned on these: they are run only to publish.
_lot = np.random.default_rng(0)
SET_ASIDE = frozenset(
    worlds[index].name
    for worlds, count in [(_YES_OR_NO, 3), (_AMOUNTS, 2)]
    for index in _lot.permutation(len(worlds))[:count]
)
