"""Refusing a file that has lost what the model relies on, since its list would look fine and be wrong."""

from liftgate.causal.model import UpliftModel
from liftgate.checks.drift import lost_shares
from liftgate.errors import BlockedError
from liftgate.policy.policy import Policy
from liftgate.scoring.scan import ScannedFile

_LEAST_LOST = 0.2  # of a feature's values; an audience of newer customers may honestly lack fewer
_MOST_BLINDED = 0.1  # of the variance of the model's estimates
_LEAST_SUPPORTED = 0.5  # of the share that was in training; a narrow audience keeps more


def refuse_broken_feed(policy: Policy, scanned: ScannedFile) -> None:
    """A feature counts by its share of the importance, so one that the model hardly uses stops nothing."""
    if not isinstance(model := policy.model, UpliftModel):
        return
    unseen = {name: count / len(scanned.units) for name, count in scanned.unseen.items()}
    lost = lost_shares(model.profile, scanned.sample.reset_index(drop=True), unseen)
    lost = {name: share for name, share in lost.items() if share >= _LEAST_LOST}
    # The untreated outcome bears on the list only through what redemptions cost.
    baseline = [model.importance.outcome] if policy.params.redemption_cost else []
    for spreads in (model.importance.effect, *baseline):
        total = sum(spread**2 for spread in spreads.values()) or 1
        parts = {name: spreads.get(name, 0) ** 2 / total for name in lost}
        if sum(parts[name] * lost[name] for name in lost) > _MOST_BLINDED:
            worst = {name: lost[name] for name in sorted(lost, key=lambda name: -parts[name] * lost[name])}
            raise _refusal(worst, f"Those features carry {sum(parts.values()):.0%} of what the model goes by")
    # A flag such as an opt-out moves no estimate, and yet decides who may be treated.
    supported = scanned.units.estimates.supported.mean()
    if lost and supported < _LEAST_SUPPORTED * model.calibration.supported_share:
        raise _refusal(lost, f"Only {supported:.0%} of rows are like those on which the arms were compared")


def _refusal(lost: dict[str, float], harm: str) -> BlockedError:
    seen = ", ".join(f"{name!r} in {share:.0%}" for name, share in list(lost.items())[:5])
    return BlockedError(
        f"Nothing was written, because values are lost: {seen} of rows. They are empty, of an "
        f"unknown level or all the same. {harm}, so the list would be wrong.\n"
        "Export the file again. If these units really are like that, add --force."
    )
