"""Whether targeting is proven to pay, with every row as evidence. It depends on no champion.

Units are dealt into five ordered folds. A model trained on the folds before k scores fold k, so that each
fold's sum has mean zero given all before it, as plain cross-validation's sums have not.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from liftgate.errors import BlockedError, InputError
from liftgate.estimates import Estimates
from liftgate.evaluation.aipw import Codes, Mask
from liftgate.evaluation.contestants import Model
from liftgate.evaluation.gain import NetRanking
from liftgate.evaluation.run import RunEvaluation
from liftgate.evaluation.sample import EvaluationSample, capped_sample, cross_fit_sample
from liftgate.evaluation.scored import ScoredModel
from liftgate.experiment.experiment import Experiment
from liftgate.experiment.tails import Cap
from liftgate.gate.evidence import GainTest, Proof
from liftgate.params.project import Params

MIN_UNITS = 10  # independent ones: with fewer clusters, standard errors cannot be trusted
FOLDS = 5  # they lose a tenth of the z-score that any number could reach, for twice the work of one fit
_CONCLUSIVE = 1e-5  # a holdout's p-value that needs no folds; it adds this much to the level of a try
_MOST_ROWS = 500_000  # past this the holdout alone finds any gain that is worth a model
_CAPPED_SHARE = (
    0.8  # of the level. The rest goes to the raw outcome, for a treatment that moves only the tail
)


@dataclass(frozen=True)
class Unseen:
    """A model's estimates for some rows of the table, none of which it trained on."""

    rows: Mask
    estimates: Estimates

    @classmethod
    def in_holdout(cls, run: RunEvaluation, data: Experiment) -> "Unseen | None":
        if run.holdout is None:
            return None
        rows = np.zeros(len(data), dtype=bool)
        rows[run.holdout.rows] = True
        return cls(rows, run.holdout.estimates)

    def on(self, sample: EvaluationSample | None, within: Mask | None = None) -> ScoredModel | None:
        """On those of a sample's rows that may be treated, or None if they are too few to test on."""
        if sample is None:
            return None
        arms = [arm for arm in self.estimates.arms if arm in sample.offered]
        part = sample.part((self.rows if within is None else self.rows & within)[sample.rows])
        part = part and part.treatable(arms)
        if part is None or part.robust.units < MIN_UNITS:
            return None
        return ScoredModel(part, self.estimates.take((np.cumsum(self.rows) - 1)[part.rows]).only(arms))


def gather_proof(
    data: Experiment, run: RunEvaluation, fit: Callable[[Experiment], Model], params: Params
) -> Proof:
    """`run` evaluated a model on the holdout of `data`, and `fit` trains one like it on any other rows."""
    cap = Cap.of(data.y) if run.evaluation.capped else None
    test = best_test(data, Unseen.in_holdout(run, data), run.sample(data, params), cap)
    if test and test.p_value > _CONCLUSIVE and len(data) <= _MOST_ROWS:
        fold = data.identity.folds(FOLDS)
        whole = cross_fit_sample(data, params.targeting, params.seed)
        test = best_test(data, _forward_estimates(data, fold, fit), whole, cap, fold) or test
    return Proof(test=test, capped=capped.untargeted if (capped := run.evaluation.capped) else None)


def best_test(
    data: Experiment,
    unseen: Unseen | None,
    raw: EvaluationSample | None,
    cap: Cap | None,
    fold: Codes | None = None,
) -> GainTest | None:
    """The stronger of the tests on the raw and on the capped outcome, which share the level."""
    capped = capped_sample(data, raw, cap) if raw and cap else None
    forms = [(raw, 1 - _CAPPED_SHARE, None), (capped, _CAPPED_SHARE, cap)] if capped else [(raw, 1.0, None)]
    tests = [_test(data, unseen.on(sample), fold, share, used) for sample, share, used in forms if unseen]
    return min(filter(None, tests), key=lambda test: test.p_value, default=None)


def _forward_estimates(data: Experiment, fold: Codes, fit: Callable[[Experiment], Model]) -> Unseen | None:
    places, parts = [], []
    for number in range(1, FOLDS):
        try:
            model = fit(data.take(fold < number))
        except (InputError, BlockedError):  # too few rows of some arm so far
            continue
        rows = np.flatnonzero(fold == number)
        places.append(rows)
        parts.append(model.estimate(data.frame.iloc[rows], time=data.clock.time[rows]))
    if len(parts) < FOLDS // 2:  # the holdout is then the larger sample
        return None
    scored = np.concatenate(places)
    return Unseen(np.isin(np.arange(len(data)), scored), Estimates.joined(parts).take(np.argsort(scored)))


def _test(
    data: Experiment, scored: ScoredModel | None, fold: Codes | None, share: float, cap: Cap | None
) -> GainTest | None:
    if scored is None:
        return None
    rows = scored.sample.rows
    campaign = data.clock.campaign[rows].astype(np.intp)
    if fold is None:
        ranking = NetRanking.of(scored, campaign)
    else:  # while a signal is faint, a model's grasp of it grows as the root of its rows
        ranking = NetRanking.of(scored, campaign * FOLDS + fold[rows], np.sqrt(fold[rows]))
    if not (gains := ranking.gains()):
        return None
    return GainTest(
        rows=len(rows),
        by_folds=fold is not None,
        cap=cap.limit if cap else None,
        share_of_level=share,
        gains=gains,
        order=ranking.within_arms() if len(gains) > 1 else next(iter(gains.values())),
        over_nobody=ranking.over_nobody(),
        treated_share=float(ranking.scored.choice.treat.mean()),
        costs_vary=scored.sample.money.costs_vary,
    )
