"""assignment.ratio: the arms' sizes against the plan. A mismatch means that rows were lost or added."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from liftgate.checks.randomization import (
    FAIL_LEVEL,
    ArmTest,
    Codes,
    Floats,
    Randomization,
    sums_by,
    two_sided,
)
from liftgate.checks.results import Row, p_text, passed, quoted, untestable
from liftgate.errors import InputError, listing
from liftgate.experiment.arms import count_arms, find_arm
from liftgate.experiment.design import campaigns
from liftgate.experiment.experiment import Experiment
from liftgate.findings import Finding
from liftgate.io.values import label_key

NAME = "assignment.ratio"


def check_ratio(data: Experiment) -> Finding:
    """Against the plan, if there is one. It also tells where a campaign's split changed."""
    finding, cut_by = _check_plan(data), data.design.cut_by
    if finding.status == "fail" or not cut_by:
        return finding
    message = (
        f"{finding.message}\nThe split changes with {listing(cut_by)}, so arms are compared within the "
        "periods in which it was constant."
    )
    if not (unnamed := [name for name in cut_by if name != data.roles.date]):
        return finding.model_copy(update={"message": message})
    remedy = (
        f"If {listing(unnamed)} gives the order of assignment, there is nothing to do. If it was set after "
        "the treatment, add it to data.exclude."
    )
    return Finding(name=NAME, status="warn", message=message, remedy=remedy, table=finding.table)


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
        return untestable(NAME, "No planned split is declared (data.allocation or data.propensity).")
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
