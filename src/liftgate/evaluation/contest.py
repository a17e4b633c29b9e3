"""Judge models, or anyone's scores, on an experiment."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from liftgate.checks.gaps import without_gaps
from liftgate.checks.sutva import reached_rows
from liftgate.errors import InputError, listing
from liftgate.estimates import Estimates
from liftgate.evaluation.adjustment import adjusted_for_scores, with_safe_features
from liftgate.evaluation.aipw import Mask, effect_of
from liftgate.evaluation.buckets import Cuts
from liftgate.evaluation.contestants import Model, as_estimates, chosen_arm, is_model
from liftgate.evaluation.effects import average_effects, effects_by
from liftgate.evaluation.results import Capped, Comparison, Evaluation
from liftgate.evaluation.sample import (
    UNTREATED,
    EvaluationSample,
    capped_sample,
    cross_fit_sample,
    untargeted,
)
from liftgate.evaluation.scored import ScoredModel
from liftgate.evaluation.text import beside_capped
from liftgate.experiment.experiment import Experiment
from liftgate.experiment.tails import Cap
from liftgate.io.headers import select
from liftgate.params.load import parse
from liftgate.params.targeting import Amount, Cost, TargetingParams

ALL_PAIRS_UP_TO = 6  # contestants; beyond that, each is compared with the first only


def evaluate(
    data: Experiment,
    contestants: Mapping[str, Any] | None = None,
    *,
    arm: str | None = None,
    by: str | Iterable[str] | None = None,
    buckets: Cuts = 10,
    seed: int = 0,
    value: Amount = 1.0,
    cost: Cost = 0.0,
    redemption_cost: Cost = 0.0,
    budget: int | None = None,
    spend: float | None = None,
    audience: int | None = None,
    eligible: str | None = None,
    arms: Sequence[str] | None = None,
) -> Evaluation:
    """The arms' effects, and each contestant's AUUC, gain, policy value and more, all with intervals.

    A contestant is an UpliftModel, or scores in which higher means treat first: a Series (paired by index),
    an array, the name of a column, or a DataFrame or dict with one of those per arm. With several
    treatments, `arm` says which one plain scores are for. A column of arms is judged as the list to send.
    Rows that a model trained on are left out for every contestant.
    `by` names columns to show effects by. `buckets` is a number, or the scores between buckets.
    `seed` fixes the folds of the nuisance models.

    The rest say what a policy earns and may do, as under `targeting` in params.yaml: the `value` of one unit
    of the outcome, the `cost` of a send and the `redemption_cost`; the `budget` and `spend` for an `audience`
    of that many units; the column that says who is `eligible`; and the `arms` on offer.
    """
    contestants = {} if contestants is None else contestants
    _refuse_misuse(data, contestants)
    arm = chosen_arm(data, arm)
    money = {"value": value, "cost": cost, "redemption_cost": redemption_cost, "eligible": eligible}
    limits = {"budget": budget, "spend": spend, "audience": audience, "arms": arms}
    params = parse(TargetingParams, money | limits, "evaluate")
    select(data.frame, params.columns)
    if arm is not None and arm not in (params.arms or data.design.offered):
        params = params.model_copy(update={"arms": (*(params.arms or data.design.offered), arm)})
    complete, kept, gaps = without_gaps(data)
    estimates = {str(name): as_estimates(str(name), c, data, arm) for name, c in contestants.items()}
    if gaps:
        estimates = {name: each.take(np.flatnonzero(kept)) for name, each in estimates.items()}
    unseen, seen = _unseen_by_all(complete, contestants)
    data, notices = with_safe_features(complete)
    notices += gaps
    notices += [
        f"{name!r} scores only {listing(each.arms)}, so its gain is not measured against the other arms."
        for name, each in estimates.items()
        if arm is None and len(each.arms) < len(data.design.offered)
    ]

    whole = require_sample(cross_fit_sample(data, params, seed), data)
    if adjusted := adjusted_for_scores(data, whole, estimates):
        data, whole = adjusted, require_sample(cross_fit_sample(adjusted, params, seed), data)
        notices.append("The scores bear on who was treated, so they are adjusted for as features are.")
    judged = whole if unseen.all() else cross_fit_sample(data, params, seed, unseen)
    if judged is None:
        raise InputError(
            f"{seen[0]} That leaves too few: a score on a model's own training rows means nothing.\n"
            "Judge it on the holdout from data.split(), or on a later experiment. If these rows are new "
            "and merely reuse ids or values, pass model.estimate(frame) in place of the model."
        )
    entries = _on_shared_rows(judged, estimates, data)
    names = list(entries)
    pairs = [pair for pair in combinations(names, 2) if len(names) <= ALL_PAIRS_UP_TO or pair[0] == names[0]]
    by = [by] if isinstance(by, str) else () if by is None else by
    return summarize(data, whole, entries, by, buckets=buckets, pairs=pairs, notices=seen + notices)


def _on_shared_rows(
    sample: EvaluationSample, estimates: Mapping[str, Estimates], data: Experiment
) -> dict[str, ScoredModel]:
    """Each contestant with its arms on offer, on the rows where all of them can be judged."""
    arms = {name: [arm for arm in each.arms if arm in sample.offered] for name, each in estimates.items()}
    for name, offered in arms.items():
        if not offered:
            raise InputError(f"{name!r} scores no arm that is on offer. Name those to judge, with arms=.")
        sample = require_sample(sample.treatable(offered), data)
    return {
        name: ScoredModel(sample, each.take(sample.rows).only(arms[name])) for name, each in estimates.items()
    }


def _refuse_misuse(data: object, contestants: object) -> None:
    if not isinstance(data, Experiment):
        raise InputError(
            f"Expected an Experiment, not {type(data).__name__}. Wrap it: Experiment(frame, ...)."
        )
    if not isinstance(contestants, Mapping):
        raise InputError(
            'Name what is to be judged, as in evaluate(data, {"ours": model, "theirs": scores}).'
        )


def require_sample(sample: EvaluationSample | None, data: Experiment) -> EvaluationSample:
    if sample is None:
        raise InputError(
            f"No effect can be measured: each of {listing(data.arms)} needs at least two independent units "
            "that could have had it and are eligible. Add data, or check the columns for strata, clusters, "
            "propensities and who is eligible."
        )
    return sample


def summarize(
    data: Experiment,
    whole: EvaluationSample,
    entries: Mapping[str, ScoredModel],
    by: Iterable[str] = (),
    *,
    buckets: Cuts = 10,
    pairs: Iterable[tuple[str, str]] = (),
    notices: Iterable[str] = (),
) -> Evaluation:
    """Effects on the `whole` sample, and the entries' figures on theirs."""
    robust, roles, names = whole.robust, data.roles, list(entries)
    notices = list(notices)
    if left_out := len(data) - len(whole):
        notices.append(
            f"{left_out:,} of {len(data):,} rows are left out: the arms were not compared on their like."
        )
    if robust.weight is not None:
        light = np.count_nonzero(robust.weight < robust.weight.max())
        notices.append(
            f"{light:,} rows are from campaigns in which some arm's chances were low. "
            "Every figure weighs those campaigns by their precision, and not by their rows."
        )
    differences = {pair: entries[pair[0]].less(entries[pair[1]]) for pair in pairs}
    groups = {
        name: effects_by(
            robust, data.frame[name].iloc[whole.rows], ranges=name not in (roles.id, roles.cluster)
        )
        for name in _group_columns(data, by)
    }
    campaigns = data.frame[roles.campaign].iloc[whole.rows] if roles.campaign else None
    reached = reached_rows(data)
    result = Evaluation(
        outcome=roles.outcome,
        binary=data.binary,
        lower_is_better=roles.lower_is_better,
        arms=data.arms,
        rows=len(whole),
        judged_rows=len(entries[names[0]].sample) if names else 0,
        baseline=robust.measure(UNTREATED),
        effects=average_effects(robust, None if reached is None else reached[whole.rows]),
        groups=groups,
        campaigns=() if campaigns is None else effects_by(robust, campaigns, ranges=False),
        untargeted=untargeted(whole),
        models={name: entry.result(buckets) for name, entry in entries.items()},
        comparisons=tuple(
            Comparison(first=first, second=second, auuc=auuc, policy_value=value)
            for (first, second), (auuc, value) in differences.items()
        ),
        capped=_capped(data, whole, entries),
        guardrails={
            name: each.result({model: entry.rises.get(name) for model, entry in entries.items()})
            for name, each in whole.guardrails.items()
        },
    )
    return result.model_copy(update={"notices": (*notices, *beside_capped(result))})


def _capped(data: Experiment, whole: EvaluationSample, entries: Mapping[str, ScoredModel]) -> Capped | None:
    if data.binary or not (cap := Cap.of(data.y)):
        return None
    sample, values = capped_sample(data, whole, cap), {}
    if entries:  # they share their rows
        judged = next(iter(entries.values())).sample
        robust = (sample if judged is whole else capped_sample(data, judged, cap)).robust
        values = {name: robust.measure(entry.profit) for name, entry in entries.items()}
    robust = sample.robust
    effects = {robust.arms[arm]: robust.where_ran(arm).measure(effect_of(arm)) for arm in robust.treatments}
    return Capped(limit=cap.limit, effects=effects, untargeted=untargeted(sample), policy_values=values)


def _group_columns(data: Experiment, by: Iterable[str]) -> list[str]:
    names, roles = [str(column.name) for column in select(data.frame, by).values()], data.roles
    if later := [
        name for name in names if name in (roles.treatment, roles.outcome, roles.dose, *roles.guardrails)
    ]:
        raise InputError(
            f"Effects cannot be shown by {listing(later)}. Name columns known before the treatment."
        )
    return names


def _unseen_by_all(data: Experiment, contestants: Mapping[str, Any]) -> tuple[Mask, list[str]]:
    unseen, notices = np.ones(len(data), dtype=bool), []
    for name, contestant in contestants.items():
        if is_model(contestant) and (seen := _seen_by(name, contestant, data)).any():
            unseen &= ~seen
            notices.append(
                f"{name!r} trained on {seen.sum():,} of the {len(data):,} rows, so none is judged on those."
            )
    return unseen, notices


def _seen_by(name: str, model: Model, data: Experiment) -> Mask:
    try:
        return model.footprint.seen_units(data, same_source=False)
    except InputError as error:
        raise InputError(
            f"The rows that {name!r} trained on cannot be told from the rest. {error}\n"
            "If it trained on none of these, pass model.estimate(frame) in place of the model."
        ) from None
