"""The evaluation of a run: effects on all rows, and each learner on the holdout."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from liftgate.estimates import Estimates
from liftgate.evaluation.adjustment import without_doubtful_features
from liftgate.evaluation.aipw import Codes, Floats, Mask
from liftgate.evaluation.contest import require_sample, summarize
from liftgate.evaluation.profit import deployed_policies, measure_segments, profit_by_depth
from liftgate.evaluation.results import CHALLENGER, Evaluation
from liftgate.evaluation.sample import EvaluationSample, cross_fit_sample, sample_of
from liftgate.evaluation.scored import ScoredModel
from liftgate.experiment.experiment import Experiment
from liftgate.io.files import write_json
from liftgate.params.project import Params
from liftgate.policy.untargeted import AverageEffects

if TYPE_CHECKING:
    from liftgate.causal.model import UpliftModel

RESULTS_FILE = "evaluation.json"
ROWS_FILE = "holdout.npz"  # row by row, so never for a report or for MLflow


@dataclass(frozen=True)
class Holdout:
    """What the gate would otherwise fit and predict again."""

    rows: Codes  # places in the whole table
    propensity: Floats
    means: Floats
    audience: int  # the units in one campaign that may be treated
    estimates: Estimates  # the challenger's
    guardrail_means: Floats  # guardrails × arms × rows

    @classmethod
    def of(cls, sample: EvaluationSample, estimates: Estimates) -> Self:
        robust, others = sample.robust, np.array([each.robust.means for each in sample.guardrails.values()])
        return cls(sample.rows, robust.propensity, robust.means, sample.audience, estimates, others)


@dataclass(frozen=True)
class RunEvaluation:
    evaluation: Evaluation
    holdout: Holdout | None  # None when it is too small to measure anything on

    @property
    def fallback(self) -> AverageEffects:
        return self.evaluation.fallback

    def sample(self, data: Experiment, params: Params) -> EvaluationSample | None:
        """The held-out rows that may be treated, with their AIPW scores."""
        if (holdout := self.holdout) is None:
            return None
        sample = sample_of(
            data, params.targeting, holdout.rows, holdout.propensity, holdout.means, holdout.guardrail_means
        )
        return replace(sample, audience=holdout.audience, eligible=None)

    def save(self, folder: Path) -> None:
        write_json(folder / RESULTS_FILE, self.evaluation.model_dump(mode="json"))
        arrays = {**vars(self.holdout), **vars(self.holdout.estimates)} if self.holdout else {}
        arrays = {name: array for name, array in arrays.items() if name != "estimates" and array is not None}
        np.savez(folder / ROWS_FILE, **arrays)

    @classmethod
    def load(cls, folder: Path) -> Self:
        evaluation = Evaluation.model_validate_json((folder / RESULTS_FILE).read_bytes())
        with np.load(folder / ROWS_FILE) as saved:
            if not saved.files:
                return cls(evaluation, None)
            arms, sign = tuple(saved["arms"].tolist()), int(saved["sign"])
            estimates = Estimates(
                arms,
                saved["uplift"],
                saved["baseline"],
                saved["supported"],
                sign,
                saved.get("arm_support"),
                tuple(saved["guardrails"].tolist()),
                saved.get("rises"),
            )
            return cls(
                evaluation,
                Holdout(
                    saved["rows"],
                    saved["propensity"],
                    saved["means"],
                    int(saved["audience"]),
                    estimates,
                    saved["guardrail_means"],
                ),
            )


def evaluate_run(data: Experiment, held_out: Mask, model: "UpliftModel", params: Params) -> RunEvaluation:
    """`data` is the whole table. The holdout gets scores of its own, which no training row has touched."""
    adjusted, notices = without_doubtful_features(data)
    whole = require_sample(cross_fit_sample(adjusted, params.targeting, params.seed), data)
    unseen = held_out & ~model.seen(data)
    sample = cross_fit_sample(adjusted, params.targeting, params.seed, unseen)
    sample = sample and _without_barred(sample, data, unseen, model).treatable()
    extras: dict[str, object] = {"deployed": deployed_policies(data, whole)}
    if sample is None:
        notice = "The holdout has too few units in some arm, so no model could be judged."
        evaluation = summarize(data, whole, {}, params.report.by, notices=[*notices, notice])
        return RunEvaluation(evaluation.model_copy(update=extras), None)

    each = model.estimate_each(data.frame.iloc[sample.rows], time=data.clock.time[sample.rows])
    entries = {name: ScoredModel(sample, estimates.only(sample.offered)) for name, estimates in each.items()}
    challenger = entries[CHALLENGER]
    pairs = [(CHALLENGER, name) for name in entries if name != CHALLENGER]
    evaluation = summarize(data, whole, entries, params.report.by, pairs=pairs, notices=notices)
    extras |= {
        "profit": profit_by_depth(challenger),
        "segments": measure_segments(challenger, model.calibration),
        "segment_thresholds": tuple(model.calibration.thresholds(params.targeting)),
    }
    return RunEvaluation(evaluation.model_copy(update=extras), Holdout.of(sample, challenger.estimates))


def _without_barred(
    sample: EvaluationSample, data: Experiment, unseen: Mask, model: "UpliftModel"
) -> EvaluationSample:
    """Units that no list can hold, such as opt-outs, leave the audience as they have left the sample."""
    dropped = np.setdiff1d(np.flatnonzero(unseen), sample.rows)
    if not len(dropped):
        return sample
    barred = np.count_nonzero(~model.estimate(data.frame.iloc[dropped]).supported)
    return replace(sample, audience=max(round(sample.audience * (1 - barred / unseen.sum())), 1))
