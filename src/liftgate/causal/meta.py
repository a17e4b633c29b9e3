"""The five meta-learners. Each turns the shared nuisance models into an effect for every treatment arm."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from liftgate.causal.crossfit import Task, cross_fit
from liftgate.causal.effects import CateModel, Means, treated_share
from liftgate.causal.outcomes import Outcomes, fit_arm, fit_pooled, stratum_levels
from liftgate.causal.propensity import Propensity, Weighting
from liftgate.causal.training import TrainingSet
from liftgate.errors import InputError
from liftgate.params.model import ArmModels, Base, PooledModel
from liftgate.regression.arrays import Floats, Mask, in_threads, one_blas_thread, take_rows
from liftgate.regression.predictor import Predictor, combine
from liftgate.regression.sizes import LARGE

POOLED, BY_ARM = "pooled", "by_arm"  # the names of the shared outcome models
_DISTRUST = 6.0  # how many times their squared disagreement adds to a row's noise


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
    design = propensity.for_fitting(training)
    if isinstance(params, PooledModel):
        return _s_learner(training, design, outcomes, params.model)
    bases = training.bases(params)
    if name == "t":
        return _t_learner(training, design, outcomes, bases)
    if name != "x" and bases[0] is not params.model:
        raise InputError(
            f"learners.{name}.by_arm names the control, which has no effect to model. Remove it."
        )
    fit = {"x": _x_learner, "r": _r_learner, "dr": _dr_learner}[name]
    fitted = [fit(ArmPair(training, design, outcomes, arm), bases) for arm in range(1, len(bases))]
    return Learner(tuple(effect for effect, _ in fitted), np.column_stack([scores for _, scores in fitted]))


class ArmPair:
    """One treatment arm against the control."""

    def __init__(self, training: TrainingSet, design: Weighting, outcomes: Outcomes, arm: int) -> None:
        self.training, self.design, self.outcomes, self.arm = training, design, outcomes, arm
        self.treated = design.supported & (training.w == arm)
        self.controls = design.supported & (training.w == 0)
        self.rows = self.treated | self.controls
        means = outcomes.means
        # Less its stratum's level, which is noise to every learner.
        self.y = training.y - stratum_levels(training, design, means)
        self.m0, self.m1 = means[:, 0], means[:, arm]

    @cached_property
    def trust(self) -> Floats:
        """A weight for each row, lower where the two outcome models disagree: both are poor there.

        It depends on the features alone, so it takes out noise and leaves the effect at any x as it is.
        """
        outcomes, g = self.outcomes, treated_share(self.design.e, self.arm)
        apart = [(outcomes.pooled_means[:, arm] - outcomes.arm_means[:, arm]) ** 2 for arm in (0, self.arm)]
        noise = np.mean((self.y - np.where(self.treated, self.m1, self.m0))[self.rows] ** 2) + 1e-300
        return np.asarray(noise / (noise + _DISTRUST * ((1 - g) * apart[0] + g * apart[1])))

    def residuals(self) -> tuple[Floats, Floats]:
        """Of the outcome and of the treatment, in `rows`. The R-loss of τ is Σ(first − τ × second)²."""
        g = treated_share(self.design.e, self.arm)
        return (self.y - (g * self.m1 + (1 - g) * self.m0))[self.rows], (self.treated - g)[self.rows]

    def regress(
        self, name: str, rows: Mask, target: Floats, weight: Floats, base: Base
    ) -> tuple[Predictor, Floats]:
        # Splines blur a sharp step, and on large data only a few rows reach their trees. So that the
        # stack has a learner without that fault, DR spends its time on trees instead.
        by_trees = name == "dr" and len(self.training) > LARGE
        task = Task(
            f"{name}/{self.arm}",
            self.training.features,
            rows,
            target,
            weight * self.trust[rows],
            by_trees=by_trees,
        )
        models, scores = cross_fit(self.training, task, base)
        return models.averaged(), scores


def _s_learner(training: TrainingSet, design: Weighting, outcomes: Outcomes, base: Base) -> Learner:
    """τ = m(x, a) − m(x, 0), from one model of all arms."""
    if base == Base():
        return _difference(POOLED, outcomes.pooled_means)
    models, means = fit_pooled(training, design, base)
    return _difference("s", means, Means((models.averaged(),)))


def _t_learner(training: TrainingSet, design: Weighting, outcomes: Outcomes, bases: list[Base]) -> Learner:
    """τ = m_a(x) − m_0(x), from a model of each arm."""
    if all(base == Base() for base in bases):
        return _difference(BY_ARM, outcomes.arm_means)
    fitted = [
        (outcomes.by_arm[arm], outcomes.arm_means[:, arm])
        if base == Base()
        else fit_arm(training, design, arm, base)
        for arm, base in enumerate(bases)
    ]
    own = Means(tuple(models.averaged() for models, _ in fitted))
    return _difference("t", np.column_stack([means for _, means in fitted]), own)


def _difference(name: str, means: Floats, own: Means | None = None) -> Learner:
    effects = (CateModel(Predictor(0.0), contrasts=((1.0, name),)),) * (means.shape[1] - 1)
    return Learner(effects, means[:, 1:] - means[:, :1], {name: own} if own else {})


def _x_learner(contrast: ArmPair, bases: list[Base]) -> tuple[CateModel, Floats]:
    """Impute each unit's missing outcome, model the differences in each arm, and trust the better imputed."""
    arm, balance = contrast.arm, contrast.design.balance
    treated, controls = contrast.treated, contrast.controls
    gained = contrast.y[treated] - _imputed(contrast, treated, 0)
    forgone = _imputed(contrast, controls, arm) - contrast.y[controls]
    tau1, scores1 = contrast.regress("x/treated", treated, gained, balance[treated], bases[arm])
    tau0, scores0 = contrast.regress("x/controls", controls, forgone, balance[controls], bases[0])
    g = treated_share(contrast.design.given_features, arm)
    scores = g * scores0 + (1 - g) * scores1
    if len(g) == 1:
        return CateModel(combine([(g[0], tau0), (1 - g[0], tau1)])), scores
    return CateModel(tau1, tilt=combine([(1, tau0), (-1, tau1)])), scores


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
    """Regress the doubly robust score (Kennedy) on this arm and the control; others say nothing of it."""
    g, y, m0, m1 = treated_share(contrast.design.e, contrast.arm), contrast.y, contrast.m0, contrast.m1
    score = (m1 - m0 + np.where(contrast.treated, (y - m1) / g, (m0 - y) / (1 - g)))[contrast.rows]
    tau, scores = contrast.regress("dr", contrast.rows, score, np.ones(len(score)), bases[contrast.arm])
    return CateModel(tau), scores
