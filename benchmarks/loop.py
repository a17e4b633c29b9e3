"""The loop from no data to a measured profit: `measure`'s intervals, its speed, and a simulated year."""

import argparse
import io
import json
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import chdir, redirect_stdout, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from ruamel.yaml import YAML
from scipy.special import expit

from benchmarks.profit import BLOCKED, command
from benchmarks.publish import markdown_table, publish
from benchmarks.retail_worlds import CONTROL, ID, TREATMENT, Draw, Response, Shop, World
from liftgate import Experiment, UpliftModel, measure, simulate
from liftgate.cli.main import execute
from liftgate.cli.prefect_server import prefect_server
from liftgate.io.files import write_text
from liftgate.io.read import read_table
from liftgate.params.data import Reading
from liftgate.params.targeting import TargetingParams
from liftgate.policy.policy import Policy
from liftgate.project import Project
from liftgate.registry.ledger import Entry, Ledger
from liftgate.registry.record import Record

PAGE, PARTS = "measuring.md", ("coverage", "speed", "year")
RUNS, PILOT = 1000, 6000
LEAVING, MORE_LEAVING = 0.02, 0.01  # the guardrail's rate untreated, and its rise under any arm


@dataclass(frozen=True)
class Setting:
    name: str
    rows: int = 10_000
    lifts: dict[str, float] = field(default_factory=lambda: {"mail": 0.4})  # mean rises in the log-odds
    spread: float | None = None  # of an order's logarithm; None for a yes-or-no outcome
    explore: float | None = None
    price: float = 0.0  # of the guardrail
    money: dict[str, float] = field(default_factory=lambda: {"value": 30, "cost": 0.8, "redemption_cost": 2})


REVENUE = {"value": 0.4, "cost": 0.5, "redemption_cost": 0.05}
SETTINGS = (
    Setting("yes or no"),
    Setting("no effect", lifts={"mail": 0}, money={"value": 30, "cost": 0.01}),
    Setting(
        "two offers, explored, with a priced guardrail",
        lifts={"mail": 0.3, "call": 0.4},
        explore=0.2,
        price=20,
    ),
    Setting("revenue, σ = 0.7", spread=0.7, money=REVENUE),
    Setting("revenue, σ = 1.5", spread=1.5, money=REVENUE),
)


def coverage(setting: Setting, runs: int) -> list[str]:
    """One audience and one fitted model. Each run draws the holdback and all outcomes afresh."""
    shop = Shop(PILOT + setting.rows, np.random.default_rng(0))
    base, arms = shop.log_odds(0.11), np.array([CONTROL, *setting.lifts])
    chance = expit([base, *(base + shop.lift(mean, mean) for mean in setting.lifts.values())])
    size = shop.order_size() if setting.spread else np.ones(shop.rows)
    people, new = shop.frame.assign(id=np.arange(shop.rows)), slice(PILOT, None)

    def outcome(w: np.ndarray) -> np.ndarray:
        bought = shop.happens(chance[w, np.arange(shop.rows)])
        return bought * (shop.amounts(size, setting.spread) if setting.spread else 1)

    w = shop.random.integers(len(arms), size=shop.rows)
    pilot = Experiment(
        people.assign(arm=arms[w], y=outcome(w))[:PILOT], treatment="arm", outcome="y", id="id"
    )
    model = UpliftModel(learners=["t"], outcomes="linear").fit(pilot)
    params = TargetingParams(**setting.money)
    units, expected = Policy(model, params).units(people[new]), (chance * size)[:, new]
    net = params.value * (expected - expected[0]) - params.cost - params.redemption_cost * expected
    net -= setting.price * MORE_LEAVING
    hits, withheld = [], []
    for run in range(runs):
        policy = Policy(model, params, explore=setting.explore, holdback=0.1, campaign=str(run))
        scores = policy.decide(units).frame(pd.RangeIndex(setting.rows))
        sent = {arm: (scores["assigned_arm"] == arms[arm]).to_numpy() for arm in range(1, len(arms))}
        w[new] = sum(arm * rows for arm, rows in sent.items())
        left = shop.happens(LEAVING + MORE_LEAVING * (w > 0))
        export = pd.DataFrame({"id": people["id"], "y": outcome(w), "left": 1 * left})[new]
        found = measure(
            scores,
            export[(export["y"] > 0) | (export["left"] > 0)],
            absent="zero",
            guardrails={"left": {"cost": setting.price}},
            **setting.money,
        )
        truth = {arms[arm]: net[arm, rows].sum() for arm, rows in sent.items()}
        pairs = [
            (found.profit_interval, sum(truth.values())),
            (found.guardrails["left"], MORE_LEAVING * found.sent),
            *((found.by_arm[arm].profit_interval, true) for arm, true in truth.items()),
        ]
        hits.append([interval.low <= true <= interval.high for interval, true in pairs])
        withheld.append(found.withheld)
    profit, guardrail, *by_arm = (f"{share:.1%}" for share in np.mean(hits, axis=0))
    return [
        setting.name,
        f"{np.mean(withheld):,.0f}",
        profit,
        ", ".join(by_arm) if by_arm[1:] else "–",
        guardrail,
    ]


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def speed(rows: int, suffix: str) -> list[str]:
    """Of the command within this process, in a project with no MLflow store, so no history is written."""
    world, scores, outcomes = simulate(rows, seed=1), Path(f"scores.{suffix}"), Path(f"outcomes.{suffix}")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        model = UpliftModel(learners=["t"], outcomes="linear").fit(simulate(PILOT).experiment())
        data = {"path": "pilot.csv", **world.roles, "features": [item.model_dump() for item in model.inputs]}
        YAML().dump(
            {"name": "speed", "data": data, "targeting": {"value": 30, "cost": 2}}, Path("params.yaml")
        )
        record = Record(Project.here())
        model.save(record.model_folder(1))
        ledger = Ledger(name="speed", entries=[Entry(action="promoted", version=1, champion=1, reasons=())])
        write_text(record.folder / "ledger.json", ledger.model_dump_json())
        world.frame.to_parquet("customers.parquet")
        command("score", "customers.parquet", "--out", scores, "--holdback", 0.1)
        export = world.frame[[ID, "purchased"]].sample(frac=1, random_state=0)
        (export.to_csv if suffix == "csv" else export.to_parquet)(outcomes, index=False)
        del world, export
        labels = dict.fromkeys(["arm", "segment", "assigned_arm"], "category") | {ID: "text"}
        numbers = "uplift uplift_coupon baseline supported rank treat propensity_control propensity_coupon"
        types = labels | dict.fromkeys([*numbers.split(), "net_value", "version"], "number")
        with_pandas = pd.read_csv if suffix == "csv" else pd.read_parquet
        ways = (
            lambda: command("measure", scores, outcomes),
            lambda: (
                read_table(scores, types, Reading()),
                read_table(outcomes, {ID: "text", "purchased": "number"}, Reading()),
            ),
            lambda: (with_pandas(scores), with_pandas(outcomes)),
        )
        ours, *readers = (min(cpu_seconds(way) for _ in range(2)) for way in ways)
    return [
        f"{rows:,}, {suffix}",
        f"{ours:.2f} s",
        *(f"{each:.2f} s; {ours / each:.1f}×" for each in readers),
    ]


AUDIENCE, MONTHS = 4000, 12
OFFERS = {"mail": range(1, 13), "coupon": range(1, 7), "call": range(5, 13)}  # the months of each
MONEY = {"value": 30, "cost": {"mail": 0.5, "coupon": 1.2, "call": 2.5}}
EXPLORING = (3, 8, 11)  # about once a quarter, beside the experiments


def _offers(shop: Shop) -> dict[str, Response]:
    base = shop.log_odds(0.11)
    lifts = {
        CONTROL: 0,
        "mail": shop.lift(0.2, 0.2),
        "coupon": shop.lift(0.4, 0.35),
        "call": shop.lift(0.65, 0.4),
    }
    return {arm: shop.converts(base + lift) for arm, lift in lifts.items()}


SHOP = World("year", "offers come and go", AUDIENCE, "bought", _offers, MONEY)


def as_json(*arguments: object) -> dict:
    with redirect_stdout(io.StringIO()) as printed, suppress(SystemExit):
        execute([*map(str, arguments), "--json"])
    return json.loads(printed.getvalue())


def set_targeting(**settings: object) -> None:
    params = YAML().load(Path("params.yaml"))
    params["targeting"].update(settings)
    YAML().dump(params, Path("params.yaml"))


def choose_list(month: int, customers: pd.DataFrame, offered: list[str], experiment: bool) -> pd.Series:
    """What a team types at the start of a month. It gives the arm of each id, as sent.csv has it."""
    if Path("params.yaml").exists():
        command("run", allow=[BLOCKED])
    if experiment:
        arms = [CONTROL, *offered]
        rows = as_json("plan", "--baseline", 0.13, "--effect", 0.045, "--arms", len(arms))["rows"]
        customers[:rows].to_csv("customers.csv", index=False)
        shares = [word for arm in arms for word in ("--allocation", f"{arm}={1 / len(arms)}")]
        command("assign", "customers.csv", "--id", ID, *shares, "--campaign", month, "--out", "sent.csv")
    else:
        if any(months[-1] == month - 1 for months in OFFERS.values()):
            set_targeting(arms=offered)
        customers.to_csv("customers.csv", index=False)
        lots = ["--holdback", 0.1, *["--explore", 0.2] * (month in EXPLORING), "--campaign", f"month {month}"]
        command("score", "customers.csv", "--out", "sent.csv", *lots)
    return pd.read_csv("sent.csv", index_col=ID)["assigned_arm"]


def measure_month(month: int) -> dict:
    """What the team types once the shop has exported its buyers."""
    measuring = ("measure", "sent.csv", "buyers.csv", "--absent", "zero")
    found = as_json(*measuring, "--save", f"data/month-{month:02}.csv")
    if Path("params.yaml").exists():
        return found
    roles = ("--treatment", "assigned_arm", "--outcome", SHOP.outcome, "--id", ID)
    command("init", ".", "--data", "data/month-*.csv", *roles)
    set_targeting(**MONEY)
    return as_json(*measuring)  # now in money


def year(number: int, months: int) -> pd.DataFrame:
    """Both teams meet the same customers, and run the same experiment whenever an offer is new."""
    from benchmarks.lightgbm_script import expected_outcomes

    shop = Shop(AUDIENCE * MONTHS, np.random.default_rng([2026, number]))
    responses, people = _offers(shop), shop.frame.assign(**{ID: np.arange(shop.rows) + 100_001})
    sends, results = pd.DataFrame(), []
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for month in range(1, months + 1):
            rows = slice((month - 1) * AUDIENCE, month * AUDIENCE)
            offered = [arm for arm in OFFERS if month in OFFERS[arm]]
            customers = people[rows].reset_index(drop=True)
            truth = pd.DataFrame({arm: responses[arm].expected[rows] for arm in (CONTROL, *offered)})
            draw = Draw(SHOP, sends, customers, truth, list(shop.frame))
            experiment = any(OFFERS[arm][0] == month for arm in offered)
            listed = choose_list(month, customers, offered, experiment).reindex(customers[ID])
            ours = listed.fillna(CONTROL).to_numpy()
            theirs = ours if experiment else draw.best_list(expected_outcomes(draw))
            bought, bought_theirs = (
                sum(responses[arm].realised[rows] * (sent == arm) for arm in truth) for sent in (ours, theirs)
            )
            customers[bought > 0][[ID]].assign(**{SHOP.outcome: 1}).to_csv("buyers.csv", index=False)
            seen = customers.assign(**{TREATMENT: theirs, SHOP.outcome: bought_theirs})
            sends = pd.concat([sends, seen[listed.notna().to_numpy()]], ignore_index=True)
            found = measure_month(month)
            results.append(
                {
                    "oracle": draw.oracle,
                    "liftgate": draw.profit(ours),
                    "script": draw.profit(theirs),
                    "measured": found["profit"],
                    "variance": found["profit_se"] ** 2,
                }
            )
            print(f"draw {number}, month {month}:", {k: round(v) for k, v in results[-1].items()}, flush=True)
    return pd.DataFrame(results)


def years(draws: Sequence[int], months: int) -> str:
    with tempfile.TemporaryDirectory() as folder, prefect_server(Project(Path(folder))) as server:
        server.wait()
        totals = {number: year(number, months).sum() for number in draws}
    rows = [
        [
            number,
            f"{total.oracle:,.0f}",
            *(f"{total[who]:,.0f} ({total[who] / total.oracle:.0%})" for who in ("liftgate", "script")),
            f"{total.measured:,.0f} ± {1.96 * total.variance**0.5:,.0f}",
        ]
        for number, total in totals.items()
    ]
    return markdown_table(
        ["draw", "an oracle", "liftgate", "the script", "what `measure` said of ours"], rows
    )


def main(quick: bool = False, parts: Sequence[str] = (), draws: Sequence[int] = range(3)) -> None:
    parts = parts or PARTS
    if "coverage" in parts:
        rows = [coverage(setting, RUNS // 20 if quick else RUNS) for setting in SETTINGS]
        header = ["campaign", "withheld", "profit", "by arm", "guardrail"]
        print(markdown_table(header, rows))
    if "speed" in parts:
        rows = [speed(500_000 if quick else 10_000_000, suffix) for suffix in ("csv", "parquet")]
        header = ["rows in each file", "`measure`", "liftgate's reader; ratio", "pandas; ratio"]
        publish(PAGE, "measure-speed", markdown_table(header, rows), quick=quick)
    if "year" in parts:
        print(years(draws[:1], 3) if quick else years(draws, MONTHS))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"all of {', '.join(PARTS)}, unless given")
    parser.add_argument("--draws", nargs="+", type=int, default=range(3), metavar="N", help="years: 0 1 2")
    parser.add_argument("--quick", action="store_true", help="small and rough, and leaves the docs alone")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(sorted(unknown))}; choose from {', '.join(PARTS)}")
    main(**vars(options))
