"""Measures what the gate needs, never on a row that the model in question trained on."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from liftgate.errors import InputError, listing
from liftgate.evaluation.aipw import Mask
from liftgate.evaluation.contestants import Model, on_arms_of
from liftgate.evaluation.gain import NetRanking
from liftgate.evaluation.intervals import TAIL
from liftgate.evaluation.run import RunEvaluation
from liftgate.evaluation.sample import EvaluationSample, cross_fit_sample, untargeted
from liftgate.evaluation.scored import ScoredModel
from liftgate.experiment.arms import find_arm
from liftgate.experiment.clock import PERIOD_DAYS
from liftgate.experiment.experiment import Experiment
from liftgate.gate.evidence import (
    BaselineComparison,
    Evidence,
    LastRun,
    PairedComparison,
    Proof,
    Recent,
    Unusable,
)
from liftgate.gate.incumbent import incumbent_list
from liftgate.gate.proof import MIN_UNITS, Unseen
from liftgate.params.project import Params
from liftgate.policy.money import GuardrailPrices

_INTACT = 0.9  # of earlier rows: late outcomes change a few, and a faulty export far more
_ENOUGH_PAST = 0.1  # of the champion's rows, for a new campaign to have been checked against them


Fitted = TypeVar("Fitted", bound=Model, covariant=True)


@dataclass(frozen=True)
class Champion(Generic[Fitted]):
    served: Fitted  # fitted on all the rows of its day
    twin: Fitted  # fitted outside the holdout; a model that never saw the holdout is its own twin


@dataclass(frozen=True)
class _Admitted:
    """A champion that can be judged on this table."""

    twin: Unseen  # on held-out rows
    served: Unseen  # on the recent rows that it did not train on
    period: str
    recent: Mask
    newer: Mask  # the rows of campaigns that arrived after its fit
    new_share: float
    withdrawn: bool
    has_the_past: bool


def gather_evidence(
    data: Experiment,
    run: RunEvaluation,
    proof: Proof,
    champion: Champion[Model] | Unusable | None,
    params: Params,
    last: LastRun | None = None,
) -> Evidence:
    """`data` is the whole table, and `run` is the evaluation of the challenger's twin on it."""
    held_out, last = data.identity.held_out(params.holdout.share), last or LastRun()
    holdout, ours = run.sample(data, params), Unseen.in_holdout(run, data)
    scored = ours.on(holdout) if ours else None
    theirs = _admit(champion, data, held_out, params) if isinstance(champion, Champion) else champion
    admitted = theirs if isinstance(theirs, _Admitted) else None
    effects, guardrails = run.evaluation.effects, data.roles.guardrails
    column = params.gate.incumbent if champion is None else None
    return Evidence(
        outcome=data.roles.outcome,
        priced=params.targeting.priced or any(each.cost for each in guardrails.values()),
        rows=len(data),
        clustered=data.roles.cluster is not None,
        randomized=data.randomized,
        time=float(data.clock.time.max()),
        proof=proof,
        uplifts={arm: effects[arm].ate_interval.times(data.sign) for arm in run.evaluation.untargeted.values},
        challenger=against_baselines(scored) if scored else None,
        shortfall="" if scored and proof.test else _shortfall(data, held_out),
        champion=_pair(data, holdout, ours, theirs, last) if isinstance(theirs, _Admitted) else theirs,
        recent=_recent(data, params, ours, admitted, last),
        untargeted=run.evaluation.untargeted,
        limits={name: each.limit for name, each in guardrails.items() if each.limit is not None},
        incumbent=_against_incumbent(data, column, run, holdout, ours) if column else None,
    )


def against_baselines(scored: ScoredModel) -> BaselineComparison:
    parts = {arm: part for arm in scored.sample.treatments if (part := scored.where_ran(arm))}
    robust = scored.sample.robust
    return BaselineComparison(
        rows=len(robust),
        gains=scored.gains(),
        qini=robust.measure(scored.targeting.qini),
        guardrails=scored.rises,
        over_nobody=robust.measure(scored.profit),
        over_arms={
            robust.arms[arm]: part.sample.robust.difference(part.profit, part.sample.untargeted_profit(arm))
            for arm, part in parts.items()
        },
    )


def _admit(
    champion: Champion[Model], data: Experiment, held_out: Mask, params: Params
) -> _Admitted | Unusable:
    served, twin, clock = champion.served, champion.twin, data.clock
    if reason := _difference(served, data):
        return Unusable(reason=reason)
    trainable = ~held_out if twin is served else np.ones(len(data), dtype=bool)
    try:
        known = served.footprint.seen_rows(data)
        period, recent = clock.recent(params.gate.recent_days, known, trainable)
        on_holdout = _unseen(twin, data, held_out & ~twin.footprint.seen_units(data))
        on_recent = _unseen(served, data, recent & ~known)
    except InputError as error:
        return Unusable(reason=str(error).partition("\n")[0])
    if not all(np.isfinite(each.estimates.uplift).all() for each in (on_holdout, on_recent)):
        return Unusable(reason="some of its predictions are missing or infinite")
    newer, trained = clock.newer(known, trainable), len(served.footprint.rows)
    past = known[trainable & ~newer]
    intact = past.sum() >= max(_INTACT * len(past), _ENOUGH_PAST * trained)
    return _Admitted(
        twin=on_holdout,
        served=on_recent,
        period=period,
        recent=recent,
        newer=newer if newer.any() else trainable & ~known,
        new_share=1 - known.mean(),
        withdrawn=bool(known.sum() < trained * (1 - (params.gate.refresh_share or 0))),
        has_the_past=bool(intact and newer.any()),
    )


def _unseen(model: Model, data: Experiment, rows: Mask) -> Unseen:
    estimates = model.estimate(data.frame[rows], time=data.clock.time[rows])
    tried = [arm for arm in estimates.arms if find_arm(arm, data.arms)]
    return Unseen(rows, on_arms_of(data, estimates.only(tried), "the champion"))


def _difference(champion: Model, data: Experiment) -> str | None:
    """Why the champion answers another question than this data's, if it does."""
    theirs, ours = champion.roles, data.roles
    if theirs.outcome != ours.outcome:
        return f"its outcome is {theirs.outcome!r}, and the challenger's is {ours.outcome!r}"
    if theirs.event and ours.event and find_arm(theirs.event, [ours.event]) is None:
        return f"its event is {theirs.event!r}, and the challenger's is {ours.event!r}"
    if theirs.lower_is_better != ours.lower_is_better:
        aims = ("lower", "raise") if theirs.lower_is_better else ("raise", "lower")
        return f"it was trained to {aims[0]} {ours.outcome!r}, and the challenger to {aims[1]} it"
    places = [find_arm(arm, data.arms) for arm in champion.arms]
    if places[0] != 0:
        return f"its control is {champion.arms[0]!r}, and the challenger's is {data.arms[0]!r}"
    if not any(places):
        return f"its arms are {listing(champion.arms)}, and the challenger's are {listing(data.arms)}"
    if later := [feature.name for feature in champion.inputs if feature.name in ours.guardrails]:
        return f"it learned from {listing(later)}, which as a guardrail comes after the treatment"
    needed = {*(feature.name for feature in champion.inputs), *champion.key.columns, champion.key.unit}
    if missing := sorted(name for name in needed if name and name not in data.frame.columns):
        return f"it needs the columns {listing(missing)}, which the data no longer has"
    return None


def _pair(
    data: Experiment, holdout: EvaluationSample | None, ours: Unseen | None, theirs: _Admitted, last: LastRun
) -> PairedComparison | Unusable:
    """On the newer rows where there are enough: old ones would refuse a model that has followed a change."""
    for within in (theirs.newer, None):
        if ours and (pair := _compare(data, ours, theirs.twin.on(holdout, within))):
            unlearned = GuardrailPrices.of(data.roles.guardrails).unlearned(theirs.twin.estimates.guardrails)
            change = {
                "newly_learned": tuple(unlearned),
                "new_share": float(theirs.new_share),
                "withdrawn": theirs.withdrawn,
            }
            return pair.model_copy(update=change | {"shrunk": 2 * len(data) < last.rows})
    return Unusable(reason="too few held-out rows are new to both, with an arm of its own that is on offer")


def _against_incumbent(
    data: Experiment, column: str, run: RunEvaluation, holdout: EvaluationSample | None, ours: Unseen | None
) -> PairedComparison | Unusable:
    try:
        theirs = incumbent_list(data, column, ours, run.evaluation.untargeted) if ours else None
    except InputError as error:
        return Unusable(reason=str(error))
    pair = _compare(data, ours, theirs.on(holdout)) if ours and theirs and theirs.rows.any() else None
    return pair or Unusable(reason="too few held-out rows have a value in that column")


def _compare(data: Experiment, ours: Unseen, rival: ScoredModel | None) -> PairedComparison | None:
    if rival is None or (challenger := ours.on(rival.sample)) is None:
        return None
    auuc, policy_value = challenger.less(rival)
    sample, area = rival.sample, None
    if not (sample.params.limited or rival.estimates.prescribed):  # a list of arms has no order
        campaign = data.clock.campaign[sample.rows].astype(np.intp)
        new, old = (NetRanking.of(scored, campaign).area for scored in (challenger, rival))
        area = sample.robust.measure(new - old)
    return PairedComparison(
        rows=len(sample),
        auuc=auuc,
        area=area,
        policy_value=policy_value,
        new_share=0.0,
        challenger_curve=challenger.curve(),
        champion_curve=rival.curve(),
        rival_breaks=tuple(name for name, rise in rival.rises.items() if rise.proven_over_limit(TAIL)),
    )


def _recent(
    data: Experiment, params: Params, ours: Unseen | None, theirs: _Admitted | None, last: LastRun
) -> Recent | None:
    clock = data.clock
    period, recent = (theirs.period, theirs.recent) if theirs else clock.latest(params.gate.recent_days)
    if recent.all():  # the challenger's figures would be those of the holdout
        if theirs is None:
            return None
        recent, ours = theirs.served.rows, None
    sample = cross_fit_sample(data, params.targeting, params.seed, recent)
    if sample is None or sample.robust.units < MIN_UNITS:
        return None
    challenger, champion = (
        unseen.on(sample) if unseen else None for unseen in (ours, theirs and theirs.served)
    )
    # The next day's export would only repeat today's fault.
    later = last.doubted_at is not None and clock.time.max() > last.doubted_at + clock.dated * PERIOD_DAYS / 2
    return Recent(
        period=period,
        untargeted=untargeted(sample),
        challenger=against_baselines(challenger) if challenger else None,
        champion=against_baselines(champion) if champion else None,
        has_the_past=theirs is None or theirs.has_the_past,
        confirmed=bool(later or (theirs and theirs.has_the_past and _follows_another(data, theirs))),
    )


def _follows_another(data: Experiment, theirs: _Admitted) -> bool:
    """Whether a campaign before the newest is new to the champion too, and so was not held back."""
    return bool((theirs.newer & ~data.clock.newest).any())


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
