"""The five meta-learners. Each turns the shared nuisance models into a CATE for every treatment arm."""

from dataclasses import dataclass, field

import numpy as np

from liftgate.causal.crossfit import Task, cross_fit
from liftgate.causal.effects import CateModel, Means, treated_share
from liftgate.causal.outcomes import OutcomeModels, Outcomes, fit_arm, fit_pooled, stratum_levels
from liftgate.causal.propensity import Propensity, Weighting
from liftgate.causal.training import TrainingSet
from liftgate.errors import InputError
from liftgate.params.model import ArmModels, Base, PooledModel
from liftgate.regression.arrays import LEAST_PROBABILITY, Floats, Mask, in_threads, one_blas_thread, take_rows
from liftgate.regression.predictor import Predictor, combine
from liftgate.regression.sizes import LARGE

POOLED, BY_ARM, TWO_PART = "pooled", "by_arm", "two_part"  # the names of the shared outcome models


@dataclass(frozen=True)
class Learner:
    effects: tuple[CateModel, ...]  # by treatment arm
    out_of_fold: Floats  # rows × treatment arms, in the training set's order
    means: dict[str, Means] = field(default_factory=dict)  # outcome models of its own


@one_blas_thread()
def fit_learner(
    name: str,
    training: TrainingSet,
    propensity: Propensity,
    outcomes: Outcomes,
    params: ArmModels | PooledModel,
) -> Learner:
    training, weighting = outcomes.tamed(training), propensity.for_fitting(training)
    if isinstance(params, PooledModel) or name == "t":
        return _difference_of_means(training, weighting, outcomes, params)
    bases = training.bases(params)
    if name != "x" and bases[0] is not params.model:
        raise InputError(
            f"learners.{name}.by_arm names the control, which has no effect to model. Remove it."
        )
    fit = {"x": _x_learner, "r": _r_learner, "dr": _dr_learner}[name]
    fitted = [fit(ArmPair(training, weighting, outcomes, arm), bases) for arm in range(1, len(bases))]
    return Learner(tuple(effect for effect, _ in fitted), np.column_stack([scores for _, scores in fitted]))


class ArmPair:
    """One treatment arm against the control, in the rows where both were possible."""

    def __init__(self, training: TrainingSet, weighting: Weighting, outcomes: Outcomes, arm: int) -> None:
        self.training, self.weighting, self.outcomes, self.arm = (
            training,
            weighting,
            outcomes.of_arm(arm),
            arm,
        )
        self.rows = weighting.of_arm(training.w, arm).rows
        self.treated, self.controls = self.rows & (training.w == arm), self.rows & (training.w == 0)
        # The other rows are never fitted; a harmless value keeps the arithmetic on them finite.
        self.g = np.where(self.rows, treated_share(weighting.e, arm), 0.5)
        means = self.outcomes.means
        # Less its stratum's level, which is noise to every learner.
        self.y = training.y - stratum_levels(training, self.rows, means)
        self.m0, self.m1 = means[:, 0], means[:, arm]

    def residuals(self) -> tuple[Floats, Floats]:
        """Of the outcome and of the treatment, in `rows`. The R-loss of τ is Σ(first − τ × second)²."""
        g = self.g
        return (self.y - (g * self.m1 + (1 - g) * self.m0))[self.rows], (self.treated - g)[self.rows]

    def regress(
        self, name: str, rows: Mask, target: Floats, weight: Floats, base: Base
    ) -> tuple[Predictor, Floats]:
        # Splines blur a sharp step, and on large data only a few rows reach their trees. So that the
        # stack has a learner without that fault, DR spends its time on trees instead.
        by_trees = name == "dr" and len(self.training) > LARGE
        task = Task(f"{name}/{self.arm}", self.training.features, rows, target, weight, by_trees=by_trees)
        models, scores = cross_fit(self.training, task, base)
        return models.averaged(), scores


def means_name(kind: str, arm: object) -> str:
    """The name of the outcome models that were fitted only where one treatment ran."""
    return f"{kind}/{arm}"


def _difference_of_means(
    training: TrainingSet, weighting: Weighting, outcomes: Outcomes, params: ArmModels | PooledModel
) -> Learner:
    """The S- and T-learners. An arm that has outcome models of its own uses those."""

    def fit(rows: Weighting, known: OutcomeModels) -> tuple[str, Floats, Means | None]:
        if isinstance(params, PooledModel):
            return _s_learner(training, rows, known, params.model)
        return _t_learner(training, rows, known, training.bases(params))

    shared = fit(weighting, outcomes)
    effects, scores = [], []
    stored: dict[str, Means] = {}
    for arm in range(1, len(training.data.arms)):
        name, means, own = shared
        if (known := outcomes.of_arm(arm)) is not outcomes:
            name, means, own = fit(weighting.of_arm(training.w, arm), known)
            name = means_name(name, arm)
        effects.append(CateModel(Predictor(0.0), contrasts=((1.0, name),)))
        scores.append(means[:, arm] - means[:, 0])
        stored |= {name: own} if own else {}
    return Learner(tuple(effects), np.column_stack(scores), stored)


def _s_learner(
    training: TrainingSet, weighting: Weighting, outcomes: OutcomeModels, base: Base
) -> tuple[str, Floats, Means | None]:
    """τ = m(x, a) − m(x, 0), from one model of all arms. Gives its name, its means, and itself if new."""
    if base == Base():
        return POOLED, outcomes.pooled_means, None
    models, means = fit_pooled(training, weighting, base)
    return "s", means, Means((models.averaged(),))


def _t_learner(
    training: TrainingSet, weighting: Weighting, outcomes: OutcomeModels, bases: list[Base]
) -> tuple[str, Floats, Means | None]:
    """τ = m_a(x) − m_0(x), from a model of each arm."""
    if all(base == Base() for base in bases):
        return BY_ARM, outcomes.arm_means, None
    fitted = [
        fit_arm(training, weighting, arm, base)
        if base != Base() and weighting.rows[training.w == arm].any()
        else (outcomes.by_arm[arm], outcomes.arm_means[:, arm])
        for arm, base in enumerate(bases)
    ]
    own = Means(tuple(models.averaged() for models, _ in fitted))
    return "t", np.column_stack([means for _, means in fitted]), own


def _x_learner(contrast: ArmPair, bases: list[Base]) -> tuple[CateModel, Floats]:
    """Impute each unit's missing outcome, model the differences in each arm, and trust the better imputed."""
    arm, balance = contrast.arm, contrast.weighting.balance
    treated, controls = contrast.treated, contrast.controls
    gained = contrast.y[treated] - _imputed(contrast, treated, 0)
    forgone = _imputed(contrast, controls, arm) - contrast.y[controls]
    tau1, scores1 = contrast.regress("x/treated", treated, gained, balance[treated], bases[arm])
    tau0, scores0 = contrast.regress("x/controls", controls, forgone, balance[controls], bases[0])
    if len(contrast.weighting.given_features) == 1:
        share = treated.sum() / contrast.rows.sum()
        return CateModel(combine([(share, tau0), (1 - share, tau1)])), share * scores0 + (1 - share) * scores1
    g = treated_share(contrast.weighting.given_features, arm)
    return CateModel(tau1, tilt=combine([(1, tau0), (-1, tau1)])), g * scores0 + (1 - g) * scores1


def _imputed(contrast: ArmPair, rows: Mask, arm: int) -> Floats:
    """Folds × rows of the outcome under `arm`, each by that fold's own outcome models.

    Out-of-fold imputations would carry a fold's outcomes into the model that is judged on them, and the
    stack would then reward the X-learner for fitting noise.
    """
    training, outcomes = contrast.training, contrast.outcomes

    def impute(run: tuple[int, slice]) -> Floats:
        own, some = run
        values = take_rows(training.features.values[:, some], rows[some])
        known = outcomes.means[some, arm][rows[some]]
        return np.array(
            [known if k == own else outcomes.of_fold(k, arm, values) for k in range(training.folds)]
        )

    return np.hstack(in_threads(impute, training.runs))


def _r_learner(contrast: ArmPair, bases: list[Base]) -> tuple[CateModel, Floats]:
    """Regress the outcome's residual on the treatment's (Nie and Wager)."""
    outcome, treatment = contrast.residuals()
    tau, scores = contrast.regress("r", contrast.rows, outcome / treatment, treatment**2, bases[contrast.arm])
    return CateModel(tau), scores


def _dr_learner(contrast: ArmPair, bases: list[Base]) -> tuple[CateModel, Floats]:
    """Regress the AIPW pseudo-outcome (Kennedy) on this arm and the control; others say nothing of it."""
    g, y, m0, m1 = contrast.g, contrast.y, contrast.m0, contrast.m1
    pseudo_outcome = (m1 - m0 + np.where(contrast.treated, (y - m1) / g, (m0 - y) / (1 - g)))[contrast.rows]
    # Rows count by their precision against the usual, so that those with long odds add no noise.
    usual = np.broadcast_to(treated_share(contrast.weighting.given_features, contrast.arm), g.shape)
    weight = (g * (1 - g))[contrast.rows] / np.maximum(usual * (1 - usual), LEAST_PROBABILITY)[contrast.rows]
    tau, scores = contrast.regress("dr", contrast.rows, pseudo_outcome, weight, bases[contrast.arm])
    return CateModel(tau), scores
