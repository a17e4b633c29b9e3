"""How often each statistical check cries wolf, and how often it finds a planted fault."""

import argparse
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.random import Generator

from benchmarks.designs import DESIGNS, Draw
from benchmarks.publish import Headline, markdown_table, publish, publish_headlines, published_table
from liftgate.causal.propensity import fit_propensity
from liftgate.causal.training import TrainingSet
from liftgate.checks.balance import check_randomized_balance, measure_imbalance
from liftgate.checks.campaigns import review_campaigns
from liftgate.checks.carryover import check_carryover
from liftgate.checks.drift import Profile, check_drift
from liftgate.checks.interference import check_interference
from liftgate.checks.leakage import check_leakage
from liftgate.checks.positivity import check_propensities, check_segments
from liftgate.checks.ratio import check_ratio
from liftgate.checks.simpson import check_simpson
from liftgate.checks.survey import Survey
from liftgate.checks.table import arm_sizes
from liftgate.checks.tails import check_tails
from liftgate.diagnostics import check_design
from liftgate.findings import Finding
from liftgate.params.checks import ChecksParams
from liftgate.params.model import PropensityParams

PARAMS = ChecksParams()
CHECKS = ("balance", "ratio", "interference", "segments", "leakage", "overlap", "simpson", "drift")
CHECKS += ("carryover", "campaigns", "tails")
ALARMS = (*CHECKS[:3], "interference fails", *CHECKS[3:], "waits", "blocked")
VALID_RUNS, FAULTY_RUNS = 300, 75  # of each design; observational data, which needs models, has half as many


def false_alarms(draw: Draw, random: Generator) -> dict[str, bool]:
    """Whether each check that could be made warned or failed, and whether the run waited or was blocked."""
    data = draw.experiment()
    survey = Survey(data)
    findings = check_design(data, PARAMS, draw.edges, survey=survey)
    findings += [review_campaigns(survey, PARAMS).finding, _drift(draw, random, shift=0)]
    status = {
        found.name.partition(".")[2]: found.status for found in findings if found.status != "not_testable"
    }
    alarms = {name: status[name] != "pass" for name in CHECKS if name in status}
    if data.randomized:  # without a plan it speaks only to raise an alarm
        alarms.setdefault("ratio", False)
    if "interference" in status:
        alarms["interference fails"] = status["interference"] == "fail"
    # Of the Great Expectations suite only data.size is subject to chance, and its counts need no context.
    rows, events = arm_sizes(data)
    too_small = rows.min() < PARAMS.min_arm_rows or events.min() < PARAMS.min_arm_events
    waits = any(found.waits for found in findings)
    return alarms | {"waits": waits, "blocked": too_small or "fail" in status.values()}


def late_feature(draw: Draw, random: Generator) -> Finding | None:
    if "design" in draw.roles:
        return None
    w = draw.columns["w"]
    survey = Survey(draw.changed(late=random.normal(size=len(w)) + 0.5 * (w > 0)).experiment())
    return check_randomized_balance(survey, measure_imbalance(survey))


def lost_rows(draw: Draw, random: Generator) -> Finding | None:
    if not {"allocation", "propensity"} & draw.roles.keys():
        return None
    w, cluster = draw.columns["w"], draw.columns.get("cluster")
    lots = random.random(len(w))
    if cluster is not None and not np.diff(w)[np.diff(cluster) == 0].any():
        lots = lots[cluster]
    return check_ratio(draw.with_features().take((w > 0) | (lots > 0.25)).experiment())


def spillover(draw: Draw, random: Generator) -> Finding | None:
    w, y = draw.columns["w"], draw.columns["y"]
    if draw.edges is not None:
        ends = draw.edges.to_numpy()
        unit, friend = ends.ravel(), ends[:, ::-1].ravel()
        share = np.bincount(unit, w[friend]) / np.bincount(unit)
    elif (cluster := draw.columns.get("cluster")) is not None:
        share = (np.bincount(cluster, w)[cluster] - w) / np.maximum(np.bincount(cluster)[cluster] - 1, 1)
    else:
        return None
    data = draw.with_features().changed(y=y + y.std() * share).experiment()
    return check_interference(Survey(data), draw.edges)


def no_old_controls(draw: Draw, random: Generator) -> Finding | None:
    kept = (draw.columns["w"] > 0) | ~(draw.columns["age"] >= 72)
    survey = Survey(draw.take(kept).experiment())
    return check_segments(survey)


def leak(draw: Draw, random: Generator) -> Finding | None:
    y = draw.columns["y"]
    late = y * random.lognormal(size=len(y))
    if np.isin(y, (0, 1)).all():
        late *= random.random(len(y)) < 0.5
    return check_leakage(Survey(draw.with_features().changed(late=late).experiment()))


def rule_not_chance(draw: Draw, random: Generator) -> Finding | None:
    if "design" not in draw.roles:
        return None
    score = draw.columns["score"]
    w = (random.random(len(score)) < np.where(score > 0.25, 0.002, 0.6)) * 1
    data = draw.changed(w=w).experiment()
    fitted = fit_propensity(TrainingSet(data, seed=0), PropensityParams())
    return check_propensities(data, fitted.probabilities, fitted.possible)


def reversal(draw: Draw, random: Generator) -> Finding | None:
    if "design" not in draw.roles:
        return None
    w, score = draw.columns["w"], draw.columns["score"]
    survey = Survey(draw.changed(y=2 * score - 0.5 * w + random.normal(size=len(w))).experiment())
    return check_simpson(survey, measure_imbalance(survey))


def moved_feature(draw: Draw, random: Generator) -> Finding | None:
    return _drift(draw.with_features("score"), random, shift=0.5)


def hastened(draw: Draw, random: Generator) -> Finding | None:
    if not {"id", "campaign"} <= draw.roles.keys():
        return None
    w, y, person, campaign = (draw.columns[name] for name in ("w", "y", "id", "campaign"))
    treated = np.zeros((person.max() + 1, campaign.max() + 2), dtype=bool)
    treated[person, campaign + 1] = w > 0
    forgone = treated[person, campaign] & (random.random(len(y)) < 0.2)
    return check_carryover(draw.with_features().changed(y=y * ~forgone).experiment())


def bad_export(draw: Draw, random: Generator) -> Finding | None:
    if (campaign := draw.columns.get("campaign")) is None:
        return None
    lost = (campaign == campaign.max()) & (random.random(len(campaign)) < 0.98)
    return review_campaigns(Survey(draw.changed(y=draw.columns["y"] * ~lost).experiment()), PARAMS).finding


def huge_order(draw: Draw, random: Generator) -> Finding | None:
    y = draw.columns["y"].copy()
    if np.isin(y, (0, 1)).all():
        return None
    y[random.integers(len(y))] = 100 * y.std()
    return check_tails(draw.with_features().changed(y=y).experiment())


def mediator(draw: Draw, random: Generator) -> Finding | None:
    if "design" in draw.roles:
        return None
    w, y = draw.columns["w"], draw.columns["y"]
    early = random.normal(size=len(w)) + 0.12 * (w > 0)
    survey = Survey(draw.changed(early=early, y=y + y.std() * early).experiment())
    return check_randomized_balance(survey, measure_imbalance(survey))


def counter(draw: Draw, random: Generator) -> Finding | None:
    bought = draw.columns["y"] != 0
    if bought.all():
        return None
    lifetime = random.negative_binomial(1, 0.3, len(bought)) + 1.0 * bought
    return check_leakage(Survey(draw.with_features().changed(lifetime=lifetime).experiment()))


def lost_without_a_plan(draw: Draw, random: Generator) -> Finding | None:
    if {"design", "propensity", "strata", "date"} & draw.roles.keys():
        return None
    kept = (draw.columns["w"] == 0) | (random.random(len(draw.columns["w"])) > 0.1)
    roles = {name: value for name, value in draw.roles.items() if name != "allocation"}
    found = check_ratio(replace(draw, roles=roles).with_features().take(kept).experiment())
    return found if found.waits else found.model_copy(update={"status": "pass"})  # a miss, not untestable


def _drift(draw: Draw, random: Generator, shift: float) -> Finding:
    """Half the rows against the other half, whose `score` is moved by `shift` standard deviations."""
    score = draw.columns["score"]
    first = random.random(len(score)) < 0.5
    later = draw.changed(score=score + shift * score.std()).take(~first)
    return check_drift(Profile.of(draw.take(first).experiment()), pd.DataFrame(later.columns))


FAULTS: dict[str, Callable[[Draw, Generator], Finding | None]] = {
    "balance": late_feature,
    "mediator": mediator,
    "ratio": lost_rows,
    "no plan": lost_without_a_plan,
    "interference": spillover,
    "segments": no_old_controls,
    "leakage": leak,
    "counter": counter,
    "overlap": rule_not_chance,
    "simpson": reversal,
    "drift": moved_feature,
    "carryover": hastened,
    "campaigns": bad_export,
    "tails": huge_order,
}


def detections(draw: Draw, random: Generator) -> dict[str, bool]:
    found = {name: plant(draw, random) for name, plant in FAULTS.items()}
    return {name: f.status != "pass" for name, f in found.items() if f and f.status != "not_testable"}


def rates(runs: Iterable[dict[str, bool]], columns: Iterable[str], digits: int) -> list[str]:
    """Each column's share of the runs in which it could be tested."""
    raised, tested = Counter[str](), Counter[str]()
    for run in runs:
        tested.update(run.keys())
        raised.update(name for name, alarm in run.items() if alarm)
    return [f"{raised[name] / tested[name]:.{digits}%}" if tested[name] else "–" for name in columns]


def headlines() -> list[Headline]:
    pooled = published_table("checks.md", "false-alarms")["all"]
    result = f"{pooled['blocked']} of {pooled['runs']} simulated"
    return [Headline("valid experiments blocked", result, "", "[Checks](docs/checks.md)")]


def main(quick: bool = False) -> None:
    alarms, power, pooled = [], [], []
    for number, (name, design) in enumerate(DESIGNS.items()):
        random = np.random.default_rng(number)
        valid, faulty = [], []
        for run in range(3 if quick else VALID_RUNS // (2 if name == "observational" else 1)):
            draw = design(random)
            valid.append(false_alarms(draw, random))
            faulty += [detections(draw, random)] if run < FAULTY_RUNS else []
        pooled += valid
        alarms.append([name, f"{len(valid):,}", *rates(valid, ALARMS, 1)])
        power.append([name, f"{round(len(draw.columns['w']), -2):,}", *rates(faulty, FAULTS, 0)])
        print(*alarms[-1], "|", *power[-1][2:], flush=True)
    alarms.append(["all", f"{len(pooled):,}", *rates(pooled, ALARMS, 2)])
    publish("checks.md", "false-alarms", markdown_table(["design", "runs", *ALARMS], alarms), quick=quick)
    publish("checks.md", "power", markdown_table(["design", "rows", *FAULTS], power), quick=quick)
    if not quick:
        publish_headlines(headlines())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    main(parser.parse_args().quick)
