"""Measures what the gate needs, never on a row that the model in question trained on."""

from dataclasses import dataclass

import numpy as np

from liftgate.errors import InputError, listing
from liftgate.estimates import Estimates
from liftgate.evaluation.aipw import Mask
from liftgate.evaluation.contestants import Model, on_arms_of
from liftgate.evaluation.run import RunEvaluation
from liftgate.evaluation.sample import EvaluationSample, cross_fit_sample, untargeted
from liftgate.evaluation.scored import ScoredModel
from liftgate.experiment.arms import find_arm
from liftgate.experiment.experiment import Experiment
from liftgate.gate.evidence import BaselineComparison, Evidence, PairedComparison, Recent, Unusable
from liftgate.params.project import Params

MIN_UNITS = 10  # independent ones: with fewer clusters, standard errors cannot be trusted


@dataclass(frozen=True)
class _Contender:
    """A model's estimates for some rows of the table, none of which it trained on."""

    rows: Mask
    estimates: Estimates

    def on(self, sample: EvaluationSample | None, within: Mask | None = None) -> ScoredModel | None:
        """Its entry on those of a sample's rows, or None if they are too few to test on."""
        if sample is None:
            return None
        arms = [arm for arm in self.estimates.arms if arm in sample.offered]
        part = sample.part((self.rows if within is None else self.rows & within)[sample.rows])
        part = part and part.treatable(arms)
        if part is None or part.robust.units < MIN_UNITS:
            return None
        return ScoredModel(part, self.estimates.take((np.cumsum(self.rows) - 1)[part.rows]).only(arms))


@dataclass(frozen=True)
class _Champion(_Contender):
    period: tuple[str, Mask]  # the name and the rows of what is recent to it
    recent: Mask  # those of them that it never saw, for its health
    new_share: float


def gather_evidence(
    data: Experiment,
    held_out: Mask,
    run: RunEvaluation,
    challenger: Model,
    champion: Model | Unusable | None,
    params: Params,
) -> Evidence:
    """`data` is the whole table, and `run` is the challenger's evaluation on it."""
    holdout, ours = None, None
    if run.holdout is not None:
        holdout, rows = run.holdout.sample(data, params), np.zeros(len(data), dtype=bool)
        rows[run.holdout.rows] = True
        ours = _Contender(rows, run.holdout.estimates)
    entry = ours.on(holdout, held_out & ~challenger.seen(data)) if ours else None
    days = params.gate.recent_days
    theirs = None if champion is None else _admit(champion, data, held_out, days)
    period, latest = theirs.period if isinstance(theirs, _Champion) else data.clock.latest(days)
    return Evidence(
        outcome=data.roles.outcome,
        priced=params.targeting.priced,
        rows=len(data),
        clustered=data.roles.cluster is not None,
        challenger=standing(entry) if entry else None,
        shortfall="" if entry else _shortfall(data, held_out),
        champion=_duel(holdout, ours, theirs) if isinstance(theirs, _Champion) else theirs,
        recent=_recent(data, params, period, latest, ours, theirs if isinstance(theirs, _Champion) else None),
        untargeted=run.evaluation.untargeted,
    )


def standing(entry: ScoredModel) -> BaselineComparison:
    parts = {arm: part for arm in entry.sample.treatments if (part := entry.where_ran(arm))}
    robust = entry.sample.robust
    return BaselineComparison(
        rows=len(robust),
        gains=entry.gains(),
        over_nobody=robust.measure(entry.profit),
        over_arms={
            robust.arms[arm]: part.sample.robust.difference(part.profit, part.sample.untargeted_profit(arm))
            for arm, part in parts.items()
        },
    )


def _admit(champion: Model | Unusable, data: Experiment, held_out: Mask, days: int) -> _Champion | Unusable:
    if isinstance(champion, Unusable):
        return champion
    if reason := _difference(champion, data):
        return Unusable(reason=reason)
    try:
        seen, known = champion.footprint.seen_units(data), champion.footprint.seen_rows(data)
        period, latest = data.clock.recent(days, known, ~held_out)
        recent = latest & ~seen
        rows = (held_out & ~seen) | (recent & ~held_out)
        estimates = champion.estimate(data.frame[rows])
        known_arms = [arm for arm in estimates.arms if find_arm(arm, data.arms)]
        estimates = on_arms_of(data, estimates.only(known_arms), "the champion")
    except InputError as error:
        return Unusable(reason=str(error).partition("\n")[0])
    if not np.isfinite(estimates.uplift).all():
        return Unusable(reason="some of its predictions are missing or infinite")
    return _Champion(rows, estimates, (period, latest), recent, 1 - known[~held_out].mean())


def _difference(champion: Model, data: Experiment) -> str | None:
    """Why the champion answers another question than this data's, if it does."""
    theirs, ours = champion.roles, data.roles
    if theirs.outcome != ours.outcome:
        return f"its outcome is {theirs.outcome!r}, and the challenger's is {ours.outcome!r}"
    if theirs.lower_is_better != ours.lower_is_better:
        aims = ("lower", "raise") if theirs.lower_is_better else ("raise", "lower")
        return f"it was trained to {aims[0]} {ours.outcome!r}, and the challenger to {aims[1]} it"
    places = [find_arm(arm, data.arms) for arm in champion.arms]
    if places[0] != 0:
        return f"its control is {champion.arms[0]!r}, and the challenger's is {data.arms[0]!r}"
    if not any(places):
        return f"its arms are {listing(champion.arms)}, and the challenger's are {listing(data.arms)}"
    needed = {*(feature.name for feature in champion.inputs), *champion.key.columns, champion.key.unit}
    if missing := sorted(name for name in needed if name and name not in data.frame.columns):
        return f"it needs the columns {listing(missing)}, which the data no longer has"
    return None


def _duel(
    holdout: EvaluationSample | None, ours: _Contender | None, theirs: _Champion
) -> PairedComparison | Unusable:
    challenger = ours.on(holdout, theirs.rows) if ours else None
    champion = theirs.on(challenger.sample) if challenger else None
    if challenger and champion and len(champion.sample) < len(challenger.sample):
        challenger = ours.on(champion.sample) if ours else None
    if challenger is None or champion is None:
        return Unusable(reason="too few held-out rows are new to both")
    auuc, policy_value = challenger.less(champion)
    return PairedComparison(
        rows=len(challenger.sample),
        auuc=auuc,
        policy_value=policy_value,
        new_share=theirs.new_share,
        challenger_curve=challenger.curve(),
        champion_curve=champion.curve(),
    )


def _recent(
    data: Experiment,
    params: Params,
    period: str,
    latest: Mask,
    ours: _Contender | None,
    theirs: _Champion | None,
) -> Recent | None:
    if latest.all():  # nothing marks rows as recent, except being new to the champion
        if theirs is None:
            return None
        latest, ours = theirs.recent, None
    sample = cross_fit_sample(data, params.targeting, params.seed, latest)
    if sample is None or sample.robust.units < MIN_UNITS:
        return None
    challenger, champion = (
        ours.on(sample) if ours else None,
        theirs.on(sample, theirs.recent) if theirs else None,
    )
    return Recent(
        period=period,
        untargeted=untargeted(sample),
        challenger=standing(challenger) if challenger else None,
        champion=standing(champion) if champion else None,
    )


def _shortfall(data: Experiment, held_out: Mask) -> str:
    units = "clusters" if data.roles.cluster else "units"
    by_arm = (
        f"{len(np.unique(data.groups[held_out & (data.w == w)])):,} in {arm!r}"
        for w, arm in enumerate(data.arms)
    )
    return (
        f"The holdout is too small to test on: it has {len(np.unique(data.groups[held_out])):,} {units} "
        f"({', '.join(by_arm)}). The gate needs {MIN_UNITS} that could have had any arm, and two in each arm."
    )
