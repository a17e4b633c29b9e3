"""assignment.ratio: the arms' sizes against the plan. A mismatch means that rows were lost or added."""

import json
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from liftgate.checks.randomization import (
    FAIL_LEVEL,
    ArmTest,
    Codes,
    Floats,
    Randomization,
    centre_within,
    cross_count,
    sums_by,
    two_sided,
)
from liftgate.checks.results import Row, p_text, passed, question, quoted, untestable, when_measured
from liftgate.errors import InputError, listing
from liftgate.experiment.arms import count_arms, find_arm
from liftgate.experiment.design import campaigns
from liftgate.experiment.experiment import Experiment
from liftgate.findings import Finding
from liftgate.io.values import label_key

NAME = "assignment.ratio"
_USUAL_CONTROLS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.25, 0.5, 0.75, 0.8, 0.9, 0.95)  # shares that people plan
# An arm that is short of a usual plan by more than this more likely had another plan. Equal arms are by far
# the commonest plan, so they are given more room.
_MOST_LOST, _MOST_LOST_OF_EQUAL = 0.12, 0.25
_LEAST_LOST = 0.01  # of an arm's rows; fewer are bounces, which only a very large trial can see
_MOST_TIMES = 6  # the smallest arm's size, in a plan such as 5:1:1; larger ratios are given in percent
_ROUND_COUNT = 100  # an arm of exactly 5,000 rows was planned by its size


def check_ratio(data: Experiment) -> Finding:
    """Against the plan, if there is one. It also tells where a campaign's split changed."""
    finding, cut_by = _check_plan(data), data.design.cut_by
    if finding.status != "fail":
        finding = _check_cluster_sizes(data) or finding
    if finding.status == "fail" or finding.waits or not cut_by:
        return finding
    message = (
        f"{finding.message}\nThe split changes with {listing(cut_by)}, so arms are compared within the "
        "periods in which it was constant."
    )
    known = (data.roles.date, *data.roles.before_treatment)
    if not (unnamed := [name for name in cut_by if name not in known]):
        return finding.model_copy(update={"message": message})
    # An id is given before the treatment. Another column may have been set by it, as a last visit's date is.
    waits = unnamed != [data.roles.id] and _periods_move_an_effect(data)
    remedy = when_measured(data, unnamed)
    return question(NAME, message, remedy, finding.table).model_copy(update={"waits": waits})


def _check_cluster_sizes(data: Experiment) -> Finding | None:
    """Where whole clusters got one arm, lost rows leave the count of clusters right and make some smaller."""
    if not (data.randomized and data.roles.cluster):
        return None
    assignment = Randomization(data, data.strata, data.design.planned if data.design.declared.any() else None)
    if (draws := assignment.draw_of_row) is None:
        return None
    sizes = np.bincount(draws)
    scores = centre_within(assignment.strata, np.log(sizes))
    tested = assignment.tested_arms
    if (
        p := min(two_sided(ArmTest(assignment, arm).z(scores)) for arm in tested) * len(tested)
    ) >= FAIL_LEVEL:
        return None
    means = sums_by(assignment.w, sizes.astype(np.float64)) / np.maximum(np.bincount(assignment.w), 1)
    seen = ", ".join(f"{mean:,.1f} in {arm!r}" for arm, mean in zip(data.arms, means, strict=False))
    message = (
        f"The rows per {data.roles.cluster!r} differ between the arms: {seen} ({p_text(p)}; the limit is "
        f"{FAIL_LEVEL}).\nIf the treatment decides who is recorded, the arms are no longer alike."
    )
    remedy = (
        "Export everyone who was in a cluster when it was assigned. If the sizes were so before, set "
        f'checks.waive in params.yaml:\n  waive: {{{NAME}: "The sizes differed before the treatment."}}'
    )
    return question(NAME, message, remedy)


def _periods_move_an_effect(data: Experiment) -> bool:
    """By more than its standard error, against comparing the arms within campaigns alone."""
    for arm in range(1, len(data.arms)):
        got = (data.w == arm) * 1.0
        within, across = (centre_within(cells, got) for cells in (data.strata, campaigns(data)[0]))
        effects = [dealt @ data.y / max(float(dealt @ dealt), 1e-12) for dealt in (within, across)]
        if abs(effects[0] - effects[1]) * np.linalg.norm(within) > data.y.std():
            return True
    return False


def planned_split(data: Experiment) -> Floats | None:
    """Rows × arms, with zeros where there is no plan. Declared probabilities come before an allocation."""
    declared = data.design.declared & data.randomized
    if not declared.any() and not data.roles.allocation:
        return None
    if declared.all():
        return data.design.planned
    campaign, labels = campaigns(data)
    allocated = _planned_shares(data, campaign, labels)[campaign] if data.roles.allocation else 0
    return np.where(declared[:, None], data.design.planned, allocated)


def _check_plan(data: Experiment) -> Finding:
    if (planned := planned_split(data)) is None:
        unplanned = untestable(NAME, "No planned split is declared (data.allocation or data.propensity).")
        return _check_usual_splits(data) or unplanned
    campaign, labels = campaigns(data)
    covered = np.asarray(planned.any(axis=1))
    if not covered.all():
        data, campaign, planned = data.take(covered), campaign[covered], planned[covered]
    impossible = int((planned[np.arange(len(data)), data.w] == 0).sum())
    if impossible:
        return _failure(
            f"{impossible:,} of {len(data):,} rows are in an arm whose planned share is zero.", []
        )
    assignment = Randomization(data, campaign, planned)
    tests = [test for arm in assignment.tested_arms for test in _test_arm(assignment, arm, labels)]
    p, sentence = min(tests)
    p *= len(tests)
    sizes = np.bincount(assignment.w, minlength=len(data.arms))
    table: list[Row] = [
        {
            "arm": arm,
            "observed": int(sizes[place]),
            "expected": round(float(assignment.propensity(place).sum()), 1),
        }
        for place, arm in enumerate(data.arms)
    ]
    if p < FAIL_LEVEL:
        return _failure(f"{sentence} ({p_text(p)}; the limit is {FAIL_LEVEL}).", table)
    message = f"The arms' sizes fit the planned split ({p_text(p)}; the limit is {FAIL_LEVEL})."
    if not covered.all():
        message += f" {(~covered).sum():,} rows are untested, since no split is planned for their campaign."
    return passed(NAME, message, table)


def _check_usual_splits(data: Experiment) -> Finding | None:
    """Without a plan: a split that is near a usual one, but clearly off it and off every other round one."""
    if not data.randomized or data.roles.strata or data.design.cut_by:
        return None
    campaign, labels = campaigns(data)
    counts = cross_count(campaign, len(labels), data.w, len(data.arms))
    scopes = [(f" in campaign {quoted(name, campaign == code)}", [code]) for code, name in enumerate(labels)]
    if len(labels) == 1 or _fit(counts, counts.sum(axis=0) / len(data)):
        scopes = [("", list(range(len(labels)))), *scopes * (len(labels) > 1)]
    for where, codes in scopes:
        sizes = counts[codes].sum(axis=0)
        ran = np.flatnonzero(sizes)
        if not sizes[0] or len(ran) < 2 or (plan := _missed_plan(sizes[ran])) is None:
            continue
        planned = np.zeros(len(sizes))
        planned[ran] = plan
        short = int(ran[(sizes[ran] / plan).argmin()])
        # Rows may be drawn together, as in clusters, and then a larger gap is chance.
        assignment = Randomization(data, campaign, np.broadcast_to(planned, (len(data), len(sizes))))
        z = ArmTest(assignment, short, centred=False).z(np.isin(assignment.strata, codes).astype(np.float64))
        if (p := two_sided(z) * len(scopes) * len(assignment.tested_arms)) < FAIL_LEVEL:
            return _near_miss(
                data, sizes, planned, short, f"{where} ({p_text(p)}; the limit is {FAIL_LEVEL})"
            )
    return None


def _missed_plan(sizes: Floats) -> Floats | None:
    """The usual plan that these arms, the control first, just miss; None if a round plan fits them."""
    if (sizes % _ROUND_COUNT == 0).any() or any(_fit(sizes[None], plan) for plan in _round_plans(sizes)):
        return None
    equal = np.full(len(sizes), 1 / len(sizes))
    nearest = min([equal, *_usual_plans(len(sizes))], key=lambda plan: _lost(sizes, plan))
    if _lost(sizes, nearest) <= _MOST_LOST:
        return nearest
    return equal if _lost(sizes, equal) <= _MOST_LOST_OF_EQUAL else None


def _usual_plans(arms: int) -> list[Floats]:
    return [np.array([share, *[(1 - share) / (arms - 1)] * (arms - 1)]) for share in _USUAL_CONTROLS]


def _round_plans(sizes: Floats) -> Iterator[Floats]:
    """The usual plans, and the nearest in steps of 5% or in whole multiples of the smallest arm."""
    yield from _usual_plans(len(sizes))
    twentieths = np.round(20 * sizes / sizes.sum())
    if 0 < twentieths[0] < 20:
        yield np.array([twentieths[0], *[(20 - twentieths[0]) / (len(sizes) - 1)] * (len(sizes) - 1)]) / 20
    if twentieths.all() and twentieths.sum() == 20:
        yield twentieths / 20
    multiples = np.minimum(np.round(sizes / sizes.min()), _MOST_TIMES)
    yield multiples / multiples.sum()
    percents = np.full(len(sizes), 100 // len(sizes))
    percents[sizes.argmax()] += 100 - percents.sum()  # as in 34/33/33
    yield percents / 100


def _fit(counts: Floats, shares: Floats) -> bool:
    """Whether each row of counts could have been drawn with these shares (Pearson's χ²)."""
    from scipy.special import chdtrc

    expected = counts.sum(axis=1, keepdims=True) * shares
    misfit = (np.square(counts - expected) / np.maximum(expected, 1e-12)).sum()
    return bool(chdtrc(len(counts) * (len(shares) - 1), misfit) >= FAIL_LEVEL)


def _lost(sizes: Floats, plan: Floats) -> float:
    """The share of its rows that the shortest arm lacks, if the fullest lacks none."""
    filled = sizes[plan > 0] / plan[plan > 0]
    return float(1 - filled.min() / filled.max())


def _near_miss(data: Experiment, sizes: Floats, plan: Floats, short: int, where: str) -> Finding:
    seen, lost = sizes / sizes.sum(), _lost(sizes, plan)
    split = {arm: round(float(share), 4) for arm, share in zip(data.arms, seen, strict=True) if share}
    message = (
        f"The arms are split {'/'.join(f'{100 * share:.1f}' for share in seen if share)}, which is near "
        f"{'/'.join(f'{100 * share:.3g}' for share in plan if share)} but clearly off it{where}.\n"
        f"If that was the plan, arm {data.arms[short]!r} has lost {lost:.1%} of its rows. Lost rows are "
        "seldom typical, so they bias every effect."
    )
    remedy = (
        "Look for a filter, join or logging fault that touches one arm. If the split is as planned, set "
        f"data.allocation in params.yaml:\n  allocation: {json.dumps(split, ensure_ascii=False)}"
    )
    table: list[Row] = [
        {"arm": arm, "observed": int(size), "expected": round(float(share * sizes.sum()), 1)}
        for arm, size, share in zip(data.arms, sizes, plan, strict=True)
    ]
    return question(NAME, message, remedy, table).model_copy(update={"waits": lost >= _LEAST_LOST})


def _test_arm(assignment: Randomization, arm: int, labels: list[str]) -> list[tuple[float, str]]:
    """Overall, in the worst campaign, and where the arm was meant to be likelier than usual."""
    test, campaign = ArmTest(assignment, arm, centred=False), assignment.strata
    things = "rows" if assignment.draw_of_row is None else "clusters"

    def among(chosen: Floats, where: str, tries: int = 1) -> tuple[float, str]:
        sentence = (
            f"Arm {assignment.data.arms[arm]!r} has {(assignment.w == arm) @ chosen:,.0f} of "
            f"{chosen.sum():,.0f} {things}{where}, where the plan gives {test.propensity @ chosen:,.0f}: "
            "a sample ratio mismatch"
        )
        return two_sided(test.z(chosen)) * tries, sentence

    tests = [among(np.ones(len(campaign)), "")]
    if len(labels) > 1:
        worst = _worst_campaign(test, campaign)
        name = quoted(labels[worst], assignment.row_strata == worst)
        tests.append(among((campaign == worst) * 1.0, f" in campaign {name}", len(labels)))
    if assignment.data.roles.propensity and np.ptp(test.propensity) > 1e-9:
        likelier = test.propensity > test.propensity.mean()
        tests.append(among(likelier * 1.0, " with a higher than average probability of it"))
    return tests


def _worst_campaign(test: ArmTest, campaign: Codes) -> int:
    variance = np.maximum(sums_by(campaign, test.propensity * (1 - test.propensity)), 1)
    return int((np.square(sums_by(campaign, test.residual)) / variance).argmax())


def _failure(sentence: str, table: list[Row]) -> Finding:
    return Finding(
        name=NAME,
        status="fail",
        message=f"{sentence}\nRows lost from one arm are seldom typical, so they bias every effect.",
        remedy="Look for a filter, join or logging fault that touches one arm, or correct the planned split.",
        table=tuple(table),
    )


def _planned_shares(data: Experiment, campaign: Codes, labels: list[str]) -> Floats:
    """Campaigns × arms. One with no plan has zeros: next month's file must not stop an unattended run."""
    allocation = data.roles.allocation or {}
    splits = {label_key(name): split for name, split in allocation.items() if isinstance(split, dict)}
    if not splits:
        split = {name: share for name, share in allocation.items() if not isinstance(share, dict)}
        return _on_own_arms(data, split, count_arms(campaign, data.w, len(data.arms)) > 0)
    if data.roles.campaign is None:
        raise InputError("data.allocation is by campaign, but there are none. Give it as {arm: share}.")
    if not any(label_key(label) in splits for label in labels):
        names = ", ".join(quoted(label, campaign == code) for code, label in enumerate(labels[:30]))
        raise InputError(
            f"data.allocation has splits for {listing(allocation)}, but the campaigns are {names}. "
            "Correct its names."
        )
    return np.array([_shares(splits.get(label_key(label), {}), data.arms) for label in labels])


def _on_own_arms(data: Experiment, split: Mapping[str, float], ran: NDArray[np.bool_]) -> Floats:
    """One split for all campaigns, shared out among the treatments that `ran` in each.

    A campaign with an arm that the split does not name had another plan.
    """
    known = {name: share for name, share in split.items() if find_arm(name, data.arms) is not None}
    # An arm that was dropped ages out of the data. Beside an unplanned arm, the name is more likely a slip.
    aged_out = len(ran) > 1 and len(known) == len(data.arms)
    shares = _shares(known if aged_out else split, data.arms)
    covered = ~(ran & (shares == 0)).any(axis=1)
    if not covered.any():
        absent = [arm for arm, share in zip(data.arms, shares, strict=True) if not share]
        raise InputError(f"data.allocation gives no share for arm {listing(absent)}. Add it.")
    # A campaign always needs its control and some treatment, so the loss of either is still a mismatch.
    due = ran | ~ran[:, 1:].any(axis=1, keepdims=True)
    due[:, 0] = True
    own = shares * due * covered[:, None]
    return np.asarray(own / np.maximum(own.sum(axis=1, keepdims=True), 1e-12))


def _shares(split: Mapping[str, float], arms: tuple[str, ...]) -> Floats:
    shares = np.zeros(len(arms))
    for name, share in split.items():
        place = find_arm(name, arms)
        if place is None:
            raise InputError(
                f"data.allocation plans an arm {name!r}, but the data has only {listing(arms)}. "
                "Correct the name, or find the missing rows."
            )
        shares[place] += share
    return np.asarray(shares / max(shares.sum(), 1e-12))
