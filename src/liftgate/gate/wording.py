"""The gate's findings in plain words. V in a command stands for the challenger's version."""

from liftgate.evaluation.intervals import Interval, critical_value, signed
from liftgate.evaluation.results import UntargetedValues
from liftgate.gate.evidence import BaselineComparison, Evidence, PairedComparison, Unusable

POWER = 0.8
OVERRIDE = 'If the change is intended, replace the champion yourself: liftgate promote V --reason "..."'

NEWER_ROWS = "If the effect has changed, shorten data.training_window_days or remove the old campaigns."
AFTER_RETIREMENT = (
    f"If the new data is wrong, correct it and restore the champion with `liftgate rollback`. {NEWER_ROWS}"
)


def value_unit(evidence: Evidence) -> str:
    return "in net value per customer" if evidence.priced else f"in {evidence.outcome!r} per customer"


def for_all(arm: str, untargeted: UntargetedValues) -> str:
    return (
        f"giving {arm!r} to everyone"
        if untargeted.share.get(arm, 1) >= 1
        else f"giving {arm!r} out at random"
    )


def rivals(standing: BaselineComparison, untargeted: UntargetedValues) -> dict[str, Interval]:
    """A model's policy value less that of each policy that needs no model, by that policy's name."""
    named = {for_all(arm, untargeted): difference for arm, difference in standing.over_arms.items()}
    return {"treating nobody": standing.over_nobody, **named}


def gain(evidence: Evidence, standing: BaselineComparison, arm: str, level: float) -> str:
    measured = standing.gains[arm]
    if measured.above(level):
        verdict = "The challenger beats no targeting"
    elif measured.se == 0:
        return f"The challenger scores all customers alike for {arm!r}, so it does not target at all."
    elif measured.high < 0:
        verdict = "The challenger ranks worse than no targeting"
    else:
        verdict = "The challenger is not shown to beat no targeting"
    return (
        f"{verdict}: on {standing.rows:,} held-out rows, its gain in AUUC over giving out {arm!r} in random "
        f"order is {measured} in {evidence.outcome!r} per customer "
        f"({_p(measured)}; the gate needs under {_share(level)})."
    )


def duel(evidence: Evidence, duel: PairedComparison) -> str:
    return (
        f"On {duel.rows:,} rows that neither trained on, its AUUC differs by {duel.auuc} and its policy "
        f"value by {duel.policy_value} {value_unit(evidence)}."
    )


def no_win(duel: PairedComparison, measured: str) -> str:
    if duel.auuc.se == duel.policy_value.se == 0:
        return "The challenger ranks and treats the held-out customers exactly as the champion does."
    verdict = "ranks worse than" if duel.auuc.below() else "is not shown to beat"
    return f"The challenger {verdict} the champion. {measured}"


def wait_for_refresh(share: float) -> str:
    return (
        f"Run again when more campaigns are in: a challenger with {share:.0%} new training rows need only "
        "match the champion."
    )


def refresh(duel: PairedComparison, margin: float, measured: str) -> str:
    return (
        f"It replaces the champion as a refresh: {duel.new_share:.0%} of its training rows are new, and "
        f"its AUUC is estimated no lower and shown to be within the margin of {signed(-margin)}. {measured}"
    )


def no_refresh(duel: PairedComparison, margin: float) -> str:
    lack = "is estimated lower" if duel.auuc.estimate < 0 else f"may be past the margin of {signed(-margin)}"
    return (
        f" With {duel.new_share:.0%} new training rows it need only match the champion, but its AUUC {lack}."
    )


def value(evidence: Evidence, standing: BaselineComparison) -> str:
    arm, over_arm = min(standing.over_arms.items(), key=lambda item: item[1].estimate)
    return (
        f"Acting on it is not clearly worse than any alternative. It earns {standing.over_nobody} "
        f"{value_unit(evidence)} against treating nobody, and {over_arm} against "
        f"{for_all(arm, evidence.untargeted)}."
    )


def retries(attempt: int, level: float) -> str:
    return (
        f"This is try {attempt} on much the same holdout, so it is tested more strictly, at {_share(level)}. "
        "The count starts again after a promotion, or when half of the holdout is new."
    )


def fallback(evidence: Evidence, untargeted: UntargetedValues, period: str) -> str:
    arm = untargeted.arm or max(untargeted.values, key=lambda arm: untargeted.values[arm].estimate)
    earns = f"earns {untargeted.values[arm]} {value_unit(evidence)}{period}"
    if untargeted.arm:
        return f"What the evidence does support is {for_all(arm, untargeted)}, which {earns}."
    return (
        "The evidence supports treating nobody: no arm is shown to be worth giving out untargeted. "
        f"The best, {for_all(arm, untargeted)}, {earns}."
    )


def rows_to_settle(difference: Interval, level: float, rows: int) -> int | None:
    """The table size that would show a real difference four times in five; None if there can be none.

    The difference is taken to be the estimate, or half of the most that the data allows if that is more.
    """
    size = max(difference.estimate, difference.high / 2)
    if size <= 0:
        return None
    needed = critical_value(level, difference.df) + critical_value(1 - POWER, difference.df)
    return int(float(f"{rows * (needed * difference.se / size) ** 2:.1e}"))


def more_data(evidence: Evidence, difference: Interval, rows: int | None) -> str:
    if rows is None:
        return (
            "More rows of the same kind are unlikely to change this. Try features that bear on the response."
        )
    if rows > 1000 * evidence.rows:
        return "Any difference is too small to measure. Try features that bear on the response."
    where = ", from more clusters in proportion," if evidence.clustered else ""
    return (
        f"About {rows:,} rows in all{where} would settle it (there are {evidence.rows:,}). Run again when "
        "more are in: another seed on the same rows only makes the test stricter."
    )


def next_step(evidence: Evidence, promote: bool, retire: bool, remedy: str | None) -> str:
    if promote:
        return "Score customers with the new champion: liftgate score FILE --out scores.csv"
    if retire:
        meanwhile = "The champion is retired, so `liftgate score` follows the untargeted policy."
        remedy = remedy and AFTER_RETIREMENT
    elif evidence.champion is None:
        meanwhile = "Until a model is promoted, `liftgate score` follows the untargeted policy."
    else:
        meanwhile = "The champion stays in use."
    if remedy is None:
        return f'{meanwhile} To approve the challenger: liftgate promote V --reason "..."'
    return f"{meanwhile} {OVERRIDE if isinstance(evidence.champion, Unusable) else remedy}"


def _p(measured: Interval) -> str:
    return "p < 0.0001" if measured.p_value < 1e-4 else f"p = {_share(measured.p_value)}"


def _share(level: float) -> str:
    return signed(level).lstrip("+").rstrip("0").rstrip(".") or "0"
