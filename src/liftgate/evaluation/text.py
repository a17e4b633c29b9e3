"""An evaluation as plain text, for a terminal or a notebook."""

from collections.abc import Sequence

from liftgate.evaluation.intervals import Interval, signed
from liftgate.evaluation.results import CHALLENGER, Comparison, Evaluation, GroupEffect, ModelResult

_DIFFERS = 0.1  # of a figure: a cap that moves it less is not worth a line


def brief(result: Evaluation) -> str:
    return "\n\n".join([_effects(result), *_models(result), *_guardrails(result), *result.notices])


def describe(result: Evaluation, *, buckets: bool = False) -> str:
    parts = [_effects(result), *(_groups(name, groups) for name, groups in result.groups.items() if groups)]
    if len(result.campaigns) > 1:
        parts.append(_groups("campaign", result.campaigns))
    parts += _models(result)
    if result.models:
        parts.append(_policies(result))
    parts += _guardrails(result)
    if result.comparisons:
        pairs = [
            [f"{c.first} − {c.second}", _cell(c.auuc), _cell(c.policy_value), _winner(c)]
            for c in result.comparisons
        ]
        parts.append("Paired differences\n" + _table(["", "AUUC", "policy value", "ranks better"], pairs))
    if buckets:
        parts += [f"Buckets of {name}\n{_buckets(model)}" for name, model in result.models.items()]
    return "\n\n".join([*parts, *result.notices])


def beside_capped(result: Evaluation) -> list[str]:
    """A notice with the effects and policy values, where a cap would change them."""
    if (capped := result.capped) is None:
        return []
    pairs = {
        f"the effect of {arm!r}": (e.ate_interval, capped.effects[arm]) for arm, e in result.effects.items()
    }
    for name in [CHALLENGER] if CHALLENGER in result.models else result.models:
        pairs[f"the policy value of {name!r}"] = (
            result.models[name].policy_value,
            capped.policy_values[name],
        )
    changes = [
        f"{subject} would be {after} in place of {before}"
        for subject, (before, after) in pairs.items()
        if abs(after.estimate - before.estimate) > _DIFFERS * abs(before.estimate)
    ]
    opening = (
        f"The figures count every amount in full. With {result.outcome!r} capped near {capped.limit:,.10g}"
    )
    return [f"{opening}, {'; '.join(changes)}."] if changes else []


def _effects(result: Evaluation) -> str:
    rows = [
        [arm, *map(_cell, (e.ate_interval, e.att_interval, e.difference))]
        for arm, e in result.effects.items()
    ]
    return (
        f"Effects on {result.outcome!r} against {result.arms[0]!r}, on {result.rows:,} rows, "
        f"with 95% intervals\n{_table(['arm', 'ATE', 'ATT', 'plain difference'], rows)}{_reached(result)}"
    )


def _reached(result: Evaluation) -> str:
    rows = [
        [arm, f"{e.reach.estimate:.1%}", _cell(e.ate_interval), _cell(e.cace_interval)]
        for arm, e in result.effects.items()
        if e.reach
    ]
    if not rows:
        return ""
    table = _table(["arm", "reached", "of assigning (ATE)", "on those reached (CACE)"], rows)
    return (
        f"\n\nNot all got what they were assigned, so those are effects of assigning\n{table}\n"
        "The CACE assumes that assigning changes nothing for a unit unless it changes what the unit gets."
    )


def _guardrails(result: Evaluation) -> list[str]:
    tables = []
    for name, guardrail in result.guardrails.items():
        rows = [[f"{arm} for all", _cell(rise), _cell(rise)] for arm, rise in guardrail.effects.items()]
        for model in [CHALLENGER] if CHALLENGER in guardrail.policies else guardrail.policies:
            own = guardrail.policies[model]
            figures = [_cell(own.per_treated), _cell(own.per_customer)] if own else ["treats nobody", "0"]
            rows.append([f"the list of {model}", *figures])
        terms = f", at a cost of {guardrail.cost:,.10g} each" if guardrail.cost else ""
        terms += "" if guardrail.limit is None else f", with a limit of {guardrail.limit:,.10g}"
        table = _table(["", "per treated customer", "per customer"], rows)
        tables.append(f"Rise in the guardrail {name!r}{terms}\n{table}")
    return tables


def _models(result: Evaluation) -> list[str]:
    fall = ", counting a fall in the outcome as uplift" if result.lower_is_better else ""
    header = ["", "AUUC", "normalised", "gain over no targeting", "verdict"]
    rows = [[name, *_ranking(model)] for name, model in result.models.items()]
    return [f"Rankings, on {result.judged_rows:,} rows{fall}\n{_table(header, rows)}"] if rows else []


def _ranking(model: ModelResult) -> list[str]:
    normalized = "n/a" if model.normalized_auuc is None else f"{model.normalized_auuc:.2f}"
    failure = "worse than no targeting" if model.gain_interval.below() else "unproven"
    verdict = "beats no targeting" if model.significant else failure
    return [signed(model.auuc), normalized, _cell(model.gain_interval), verdict]


def _policies(result: Evaluation) -> str:
    rows = [
        [name, _cell(model.uplift_at[10]), f"{model.treated_share:.0%}", _cell(model.policy_value)]
        for name, model in result.models.items()
    ]
    header = ["", "uplift in the top 10%", "treats", "policy value"]
    return f"Acting on the scores, read as uplift, per customer\n{_table(header, rows)}"


def _winner(comparison: Comparison) -> str:
    if comparison.auuc.above():
        return comparison.first
    return comparison.second if comparison.auuc.below() else "too close to call"


def _buckets(model: ModelResult) -> str:
    arms = [f"{arm}: mean (rows)" for arm in model.buckets[0].counts]
    rows = [
        [
            f"{bucket.depth:.0%}",
            _number(bucket.score),
            *(f"{_number(mean)} ({bucket.counts[arm]:,})" for arm, mean in bucket.means.items()),
            *map(_number, (bucket.difference, bucket.cumulative, bucket.normalized)),
            _cell(bucket.uplift),
        ]
        for bucket in model.buckets
    ]
    return _table(["top", "score", *arms, "difference", "cumulative", "normalised", "uplift"], rows)


def _number(value: float | None) -> str:
    return "n/a" if value is None else signed(value).lstrip("+")


def _groups(name: str, groups: Sequence[GroupEffect]) -> str:
    rows = [[group.label, f"{group.rows:,}", *map(_cell, group.effects.values())] for group in groups]
    return _table([name, "rows", *groups[0].effects], rows)


def _cell(value: Interval | None) -> str:
    return "n/a" if value is None else f"{signed(value.estimate)} [{signed(value.low)}, {signed(value.high)}]"


def _table(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in [header, *rows])
    return "\n".join(f"  {line}" for line in lines)
