"""Campaigns whose true effects are known, a model that is quick to fit, and a project that retrains."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from liftgate import Experiment, UpliftModel, check
from liftgate.causal.training import TrainingSet
from liftgate.checks.campaigns import review_campaigns
from liftgate.checks.results import Findings
from liftgate.checks.survey import Survey
from liftgate.diagnostics import check_design
from liftgate.estimates import Estimates
from liftgate.evaluation.contest import summarize
from liftgate.evaluation.run import Holdout, RunEvaluation
from liftgate.evaluation.sample import cross_fit_sample
from liftgate.experiment.footprint import Footprint
from liftgate.gate.decision import decide
from liftgate.gate.evidence import LastRun
from liftgate.gate.gather import Champion, gather_evidence
from liftgate.gate.proof import gather_proof
from liftgate.gate.spending import next_attempt
from liftgate.params.data import Feature
from liftgate.params.project import Params

HISTORY, MONTHS, WINDOW = (
    3,
    24,
    12,
)  # the campaigns before the first run, the runs, and the campaigns in a run
FEATURES = [f"x{place}" for place in range(10)]
ROLES = {"treatment": "w", "outcome": "y", "id": "id", "date": "day"}
MONTH_DAYS = 30


def customers(rows, random):
    """Features of variance 1."""
    return pd.DataFrame(random.uniform(-(3**0.5), 3**0.5, (rows, len(FEATURES))), columns=FEATURES)


POPULATION = customers(20_000, np.random.default_rng(0))


def effect(world, month):
    """The true effect's intercept and its slopes on x0 and x1: 2 points, with a standard deviation of 6."""
    late = month >= HISTORY + MONTHS // 2 - 1
    angle = {"drifting": np.pi / 2 * month / MONTHS, "changing": np.pi / 2 * late}.get(world, 0.0)
    spread, sign = 0.06 * (world != "flat"), -1 if world == "reversing" and late else 1
    return tuple(sign * np.array([0.02, spread * np.cos(angle), spread * np.sin(angle)]))


def true_effect(frame, truth):
    return truth[0] + frame[FEATURES[:2]].to_numpy() @ truth[1:]


@lru_cache(maxsize=64)
def campaign(seed, rows, month, truth):
    """Sent evenly through its 30 days, to customers of its own. `delay` is when a buyer buys, in days."""
    random = np.random.default_rng([seed, month])
    frame, w = customers(rows, random), random.integers(0, 2, rows)
    y = 1 * (random.random(rows) < 0.3 + 0.05 * frame["x3"] + w * true_effect(frame, truth))
    day = pd.Timestamp(2020, 1, 1) + pd.to_timedelta(
        MONTH_DAYS * (month + np.arange(rows) / rows), "D"
    ).floor("D")
    ids = (seed * 100 + month) * rows + np.arange(rows)
    return frame.assign(w=w, y=y, id=ids, day=day, delay=random.uniform(0, 2 * MONTH_DAYS, rows))


def export(seed, rows, world, months):
    return pd.concat(
        [campaign(seed, rows, month, effect(world, month)) for month in months], ignore_index=True
    )


def age(frame):
    return (frame["day"].max() - frame["day"]).dt.days


def newest(frame):
    return age(frame) < MONTH_DAYS


FAULTS = {
    "outcomes joined to the wrong rows": lambda f: f.assign(y=np.random.default_rng(0).permutation(f["y"])),
    "the main feature blank": lambda f: f.assign(x0=0.0),
    "19 rows in 20 lost": lambda f: f.iloc[::20],
    "unripe: buyers take up to 60 days": lambda f: f.assign(y=f["y"] * (f["delay"] <= age(f))),
    "the newest month's outcomes all 0": lambda f: f.assign(y=f["y"] * ~newest(f)),
    "the newest month's arms swapped": lambda f: f.assign(w=f["w"].mask(newest(f), 1 - f["w"])),
    "every row's arm swapped": lambda f: f.assign(w=1 - f["w"]),
    "the newest month alone, with its arms swapped": lambda f: f[newest(f)].assign(w=lambda g: 1 - g["w"]),
}


class Line:
    """A least-squares line for the effect, shrunk toward a constant. It knows nothing of time."""

    inputs = ()

    def __init__(self, train):
        self.arms, self.roles, self.key, self._train = train.arms, train.roles, train.key, train
        x = np.column_stack([np.ones(len(train)), train.frame[FEATURES]])
        gamma = (train.y - train.y.mean()) * (4 * train.w - 2)
        self.line = np.linalg.lstsq(x.T @ x, x.T @ gamma)[0]
        noise = (len(FEATURES) - 2) * gamma.var() / len(train)
        self.line[1:] *= max(1 - noise / (self.line[1:] @ self.line[1:]), 0.05)

    @cached_property
    def footprint(self):
        return Footprint.of(self._train)

    def estimate(self, frame, time=None):
        uplift = self.line[0] + frame[FEATURES].to_numpy() @ self.line[1:, None]
        return Estimates(self.arms[1:], uplift, np.zeros(len(frame)), np.ones(len(frame), bool))


def default_learner(train):
    return UpliftModel.fitted(TrainingSet(train, 0), UpliftModel().params)


@lru_cache(maxsize=64)
def predictions(model):
    return model.estimate(POPULATION).uplift[:, 0]


def earnings(treated, truth, cost=0.0):
    """The true net value of treating these customers of the population, per 1,000."""
    return 1000 * float(((true_effect(POPULATION, truth) - cost) * treated).mean())


@dataclass
class Run:
    """The stages on one export: the checks, the served model and its twin, the evaluation and the proof."""

    frame: pd.DataFrame
    fit: object
    params: Params
    damaged: bool = False

    @cached_property
    def table(self):
        return Experiment(self.frame, features=[Feature(name=x, type="number") for x in FEATURES], **ROLES)

    @cached_property
    def findings(self):
        """Great Expectations' rules take most of the time, so they are run only where they could fail."""
        if self.damaged:
            return check(self.table)
        review = review_campaigns(Survey(self.table), self.params.checks)
        found = check_design(review.rest.data, self.params.checks, survey=review.rest)
        return Findings((*found, review.finding), np.zeros(len(self.table), dtype=bool), review.held)

    @cached_property
    def data(self):
        return self.table.without(self.findings.held) if self.findings.held.any() else self.table

    @cached_property
    def version(self):
        return Champion(self.fit(self.data), self.fit(self.data.split()[0]))

    @cached_property
    def evaluated(self):
        data, money = self.data, self.params.targeting
        whole, part = (cross_fit_sample(data, money, 0, rows) for rows in (None, data.identity.held_out(0.3)))
        estimates = self.version.twin.estimate(data.frame.iloc[part.rows], time=data.clock.time[part.rows])
        return RunEvaluation(summarize(data, whole, {}), Holdout.of(part, estimates))

    @cached_property
    def proof(self):
        return gather_proof(self.data, self.evaluated, self.fit, self.params)


class Project:
    """What the ledger holds, moved by the real gate."""

    def __init__(self, fit=Line, cost=0.0):
        self.fit, self.cost = fit, cost
        self.params = Params(
            name="years", data={"path": "", "features": [], **ROLES}, targeting={"cost": cost}
        )
        self.champion = self.spending = self.fallback = None
        self.last, self.promotions = LastRun(), 0

    def run(self, frame, fault=None):
        run = Run(FAULTS[fault](frame) if fault else frame, self.fit, self.params, damaged=bool(fault))
        if run.findings.blocked:
            return run
        spending = next_attempt(self.spending, "", run.data.row_hashes)
        # A run that is no try only updates the fallback, for which the quick model will do.
        judged = (
            Run(frame, Line, self.params) if spending.changed_share is not None and not self.champion else run
        )
        vars(judged).update(table=run.table, findings=run.findings)
        evidence = gather_evidence(
            judged.data, judged.evaluated, judged.proof, self.champion, self.params, self.last
        )
        decision = decide(evidence, run.findings, True, spending, self.params.gate)
        self.last = self.last.after(evidence, decision.doubted)
        self.spending = spending if decision.spends else self.spending
        self.fallback = self.fallback if decision.doubted else decision.fallback
        if decision.promote:
            self.champion, self.spending, self.promotions = run.version, None, self.promotions + 1
        elif decision.retire_champion:
            self.champion = None
        return run

    def earns(self, truth):
        if self.champion:
            return earnings(predictions(self.champion.served) > self.cost, truth, self.cost)
        return earnings(bool(self.fallback and self.fallback.sends), truth, self.cost)
