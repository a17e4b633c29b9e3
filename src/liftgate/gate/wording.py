"""The gate's findings in plain words. V in a command stands for the challenger's version."""

from collections.abc import Mapping, Sequence

from liftgate.evaluation.intervals import TAIL, Interval, signed
from liftgate.evaluation.results import Rise, UntargetedValues
from liftgate.findings import Finding
from liftgate.gate.evidence import BaselineComparison, Evidence, GainTest, PairedComparison, Unusable
from liftgate.gate.spending import NEW_SHARE

OVERRIDE = 'If the change is intended, replace the champion yourself: liftgate promote V --reason "..."'
NEXT_CAMPAIGN = "Run again when the next campaign is in."
AFTER_RETIREMENT = "If the new data is wrong, remove or correct it and run again, or use `liftgate rollback`."
CHECK_THE_EXPORT = (
    "Look for swapped arms, unripe outcomes or a faulty join, and export again. If the data is right, the "
    'next campaign will confirm it. To act on it now: liftgate promote V --reason "..."'
)
PAYS_FOR_NOBODY = (
    "The challenger treats nobody: for no customer is a treatment expected to be worth its cost."
)
ANOTHER_OFFER = "Check the outcome's direction and the money in params.yaml, or test another offer."
NO_SIGN = (
    "So far there is little sign of a gain, so there is no telling whether more rows would show one. Run "
    "again when more are in, or add features that bear on the response."
)
PRICE_IT = (
    "Give that guardrail a cost in data.guardrails, or a higher one, so that the list spares those whom it "
    "harms, and run again. Or test a gentler offer."
)
CAPPED = ", with the largest outcomes capped"


def value_unit(evidence: Evidence) -> str:
    return "in net value per customer" if evidence.priced else f"in {evidence.outcome!r} per customer"


def for_all(arm: str, untargeted: UntargetedValues) -> str:
    share = untargeted.share.get(arm, 1)
    return f"giving {arm!r} to everyone" if share >= 1 else f"giving {arm!r} to {share:.0%} without a model"


def rivals(measured: BaselineComparison, untargeted: UntargetedValues) -> dict[str, Interval]:
    """A model's policy value less that of each policy that needs no model and keeps the limits, by name."""
    allowed = {arm: lead for arm, lead in measured.over_arms.items() if arm not in untargeted.barred}
    named = {for_all(arm, untargeted): difference for arm, difference in allowed.items()}
    return {"treating nobody": measured.over_nobody, **named}


def rise(name: str, measured: Rise) -> str:
    """Completes "It changes ..."."""
    return (
        f"{name!r} by {measured.per_treated} per treated customer, against a limit of {measured.limit:,.10g}"
    )


def within_limits(rises: Mapping[str, Rise]) -> str:
    if not rises:
        return "It treats nobody, so no guardrail rises."
    changes = " and ".join(rise(name, each) for name, each in rises.items())
    unsure = any(each.per_treated.high > (each.limit or 0) for each in rises.values())
    caveat = " That is the best estimate: the interval reaches past the limit." if unsure else ""
    return f"Its list keeps to the guardrails: it changes {changes}.{caveat}"


def no_rival(rival: str, pair: PairedComparison) -> str:
    return f"It need not match {rival}, whose list breaks the limit on {pair.rival_breaks[0]!r}."


def gain(evidence: Evidence, test: GainTest, level: float) -> str:
    measured, arms = test.order, repr(*test.gains) if len(test.gains) == 1 else "each arm"
    if measured.above(level):
        verdict = "The challenger beats no targeting"
    elif measured.se == 0:
        return f"The challenger scores all customers alike for {arms}, so it does not target at all."
    elif measured.high < 0:
        verdict = "The challenger ranks worse than no targeting"
    else:
        verdict = "Targeting is not proven to pay"
    return (
        f"{verdict}: {_rows(test)}, its gain over giving out {arms} in random order is "
        f"{measured.at(level)} {value_unit(evidence)} ({_p(measured, level)})."
    )


def one_arm_will_do(evidence: Evidence, test: GainTest, arm: str) -> str:
    return (
        f"Targeting is not proven to pay: {_rows(test)}, its gain over giving out {arm!r} in random order is "
        f"{test.gains[arm]} {value_unit(evidence)}."
    )


def over_nobody(evidence: Evidence, test: GainTest, level: float) -> str:
    return (
        f"The challenger's list is not proven to earn more than treating nobody: {_rows(test)}, and with its "
        f"surest choices counting most, it earns {test.over_nobody.at(level)} {value_unit(evidence)} "
        f"({_p(test.over_nobody, level)})."
    )


def harms(evidence: Evidence) -> str:
    arm, uplift = max(evidence.uplifts.items(), key=lambda item: item[1].estimate)
    return (
        f"The treatment harms, so treat nobody: no group is shown to gain from it, and on average the uplift "
        f"of {arm!r} is {uplift} in {evidence.outcome!r}."
    )


def no_try(changed_share: float) -> str:
    return (
        f"The challenger was not tested: {changed_share:.0%} of the rows are new since the last try, and "
        f"each try makes the next one stricter, so the gate waits for {NEW_SHARE:.0%}."
    )


def doubt(evidence: Evidence) -> str:
    assert evidence.recent is not None
    assert evidence.recent.champion is not None
    champion = evidence.recent.champion
    return (
        f"The data is in doubt, so nothing changes. On {champion.rows:,} rows of {evidence.recent.period}, "
        f"the champion's gain is {champion.gain} in {evidence.outcome!r}, and it earns "
        f"{champion.over_nobody} {value_unit(evidence)}. One export cannot tell a faulty file from a real "
        "reversal."
    )


def question(finding: Finding) -> str:
    return f"No model is promoted until a person settles {finding.name}: {finding.message.splitlines()[0]}"


def paired(evidence: Evidence, pair: PairedComparison) -> str:
    ranking = "" if pair.area is None else f"its gain differs by {pair.area} and "
    return (
        f"On {pair.rows:,} held-out rows, {ranking}its policy value differs by {pair.policy_value} "
        f"{value_unit(evidence)}."
    )


def refresh(pair: PairedComparison) -> str:
    change = (
        f"{pair.new_share:.0%} of its rows are new" if pair.new_share >= 0.005 else "the data has changed"
    )
    if pair.newly_learned:
        change = f"only it has learned whom {pair.newly_learned[0]!r} rises for"
    return f"It replaces the champion as a refresh: {change}, and it does not look worse."


def no_win(pair: PairedComparison, refreshing: bool) -> str:
    if refreshing:
        return "The challenger looks worse than the champion."
    if pair.shrunk:
        return (
            "The table has lost over half of its rows, and the challenger is not proven to beat the champion."
        )
    if pair.auuc.se == pair.policy_value.se == 0:
        return "The challenger ranks and treats the held-out customers exactly as the champion does."
    return "The challenger is not proven to beat the champion."


def value(evidence: Evidence, measured: BaselineComparison) -> str:
    _, *others = rivals(measured, evidence.untargeted).items()
    closest = min(others, key=lambda item: item[1].estimate, default=None)
    return (
        f"Acting on it is not clearly worse than any alternative. It earns {measured.over_nobody} "
        f"{value_unit(evidence)} against treating nobody"
        + (f", and {closest[1]} against {closest[0]}." if closest else ".")
    )


def retries(attempt: int, level: float) -> str:
    return f"This is try {attempt} without a promotion, so it is tested more strictly, at {_share(level)}."


def fallback(
    evidence: Evidence,
    untargeted: UntargetedValues,
    arm: str | None,
    basis: str,
    barred: Mapping[str, tuple[str, Rise]],
) -> str:
    """`arm` is the one that is sent, and `basis` says on what rows, if not plainly on all."""
    values = untargeted.values
    if not values:
        return "Nobody is treated: too few rows may be treated for any arm to be judged."
    allowed = [name for name in values if name not in barred]
    verdict = "Nobody is treated, since every arm breaks a guardrail's limit."
    if allowed:
        best = arm or max(allowed, key=lambda name: values[name].estimate)
        verdict = _untargeted(evidence, untargeted, best, arm, basis)
    breaches = (
        f"Without a model {name!r} is not sent: it would raise {rise(*barred[name])}." for name in barred
    )
    return " ".join([verdict, *breaches])


def _untargeted(
    evidence: Evidence, untargeted: UntargetedValues, best: str, arm: str | None, basis: str
) -> str:
    values = untargeted.values
    policy, level = for_all(best, untargeted), TAIL / len(values)
    earns = f"earns {values[best].at(level)} {value_unit(evidence)}{basis}"
    if arm and values[arm].above(level):
        return f"What the evidence does support is {policy}, which {earns}."
    if arm:
        return f"The best estimate is {policy}, which {earns}. It is not proven to pay."
    if values[best].below(level):
        return f"The evidence supports treating nobody: the best arm loses. Even {policy} {earns}."
    return f"Nobody is treated, since it is not proven that any arm pays. The best, {policy}, {earns}."


def more_data(evidence: Evidence, fewest: int, rows: int) -> str:
    where = ", from more clusters in proportion," if evidence.clustered else ""
    return (
        f"If the true gain lies between the estimate and the top of its 95% interval, {fewest:,} to {rows:,} "
        f"rows in all{where} would show it (there are {evidence.rows:,}). It may also be smaller, or "
        "nothing. Run again when more are in: another seed on the same rows only makes the test stricter."
    )


def next_step(
    evidence: Evidence, promote: bool, retire: bool, remedies: Sequence[str], questions: Sequence[Finding]
) -> str:
    """`remedies` are those of the failed conditions."""
    if promote:
        return "Score customers with the new champion: liftgate score FILE --out scores.csv"
    if retire:
        meanwhile = "The champion is retired, so `liftgate score` follows the untargeted policy."
    elif evidence.champion is None:
        meanwhile = "Until a model is promoted, `liftgate score` follows the untargeted policy."
    else:
        meanwhile = "The champion stays in use."
    if not remedies:
        step = 'To approve the challenger: liftgate promote V --reason "..."'
    elif isinstance(evidence.champion, Unusable):
        step = OVERRIDE
    else:
        step = AFTER_RETIREMENT if retire else remedies[0]
    # On lines of their own, since an answer ends in a line to paste into params.
    answers = [f"{finding.message.splitlines()[0]}\n{finding.remedy}" for finding in questions]
    return ("\n" if answers else " ").join([meanwhile, *answers, step])


def _rows(test: GainTest) -> str:
    rows = "rows, each scored by a model that never saw it" if test.by_folds else "held-out rows"
    cap = "" if test.cap is None else f", with the outcome capped at {signed(test.cap).lstrip('+')}"
    return f"on {test.rows:,} {rows}{cap}"


def _p(measured: Interval, level: float) -> str:
    p = "p < 0.0001" if measured.p_value < 1e-4 else f"p = {_share(measured.p_value)}"
    return f"{p}; the gate needs under {_share(level)}"


def _share(level: float) -> str:
    return signed(level).lstrip("+").rstrip("0").rstrip(".") or "0"
