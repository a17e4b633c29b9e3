"""The uplift model: five meta-learners and their stack, fitted, saved and used as one."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from liftgate import storage
from liftgate.causal.ensemble import STACK, Ensemble
from liftgate.causal.importance import Importance, measure_importance
from liftgate.causal.meta import Learner, fit_learner
from liftgate.causal.outcomes import Outcomes, fit_outcomes
from liftgate.causal.propensity import Propensity, fit_propensity
from liftgate.causal.stack import Stack, fit_stack
from liftgate.causal.training import TrainingSet
from liftgate.checks.drift import Profile
from liftgate.errors import InputError, listing
from liftgate.estimates import Estimates
from liftgate.experiment.encoding import Encoder
from liftgate.experiment.experiment import Experiment
from liftgate.experiment.footprint import Footprint
from liftgate.experiment.identity import KeyRule
from liftgate.experiment.timeline import Timeline
from liftgate.io.files import replacing
from liftgate.io.headers import with_text_headers
from liftgate.io.schema import Schema
from liftgate.params.checks import ChecksParams
from liftgate.params.data import Feature, Guardrail, Reading, Roles
from liftgate.params.load import parse
from liftgate.params.model import LEARNERS, ModelParams
from liftgate.params.targeting import Amount, Cost, TargetingParams
from liftgate.policy.distribution import ScoreDistribution, distribution_rows
from liftgate.policy.policy import Policy
from liftgate.regression.arrays import Floats, Mask, Matrix

UNITS_FILE = "units.npz"


@dataclass(frozen=True)
class Trained:
    """All that a fit leaves, but for the hashes of its units."""

    seed: int
    arms: tuple[str, ...]
    roles: Roles
    binary: bool
    key: KeyRule
    encoder: Encoder
    ensemble: Ensemble
    calibration: ScoreDistribution
    importance: Importance
    profile: Profile
    params: ModelParams | None  # None in a model of format 1, which did not record them
    offered: tuple[str, ...] | None = None  # None in a model of format 1, which offers every arm
    reading: Reading = Reading()  # noqa: RUF009  (it is frozen)
    timeline: Timeline | None = None  # None where the rows had one time
    guardrails: dict[str, Ensemble] = field(default_factory=dict)  # each learned as the outcome is


class UpliftModel:
    """Estimates what each arm would do for each unit. `UpliftModel().fit(train)` needs no tuning.

    `learners` picks some of s, t, x, r and dr, or maps them to base models. `propensity`, `outcomes` and
    `effects` (those of X, R and DR) each take a base model: a family's name, a scikit-learn estimator, or
    a dict as in params.yaml, such as `{"model": "xgboost", "by_arm": {"coupon": "linear"}}`.
    """

    def __init__(
        self,
        *,
        seed: int = 0,
        learners: Iterable[str] | Mapping[str, Any] = LEARNERS,
        propensity: Any = "auto",
        outcomes: Any = "auto",
        effects: Any = "auto",
        stack: Mapping[str, Any] | None = None,
    ) -> None:
        names = [learners] if isinstance(learners, str) else list(learners)
        if not names or not set(names) <= set(LEARNERS):
            raise InputError(f"learners is {names!r}. Choose one or more of {listing(LEARNERS)}.")
        chosen = dict.fromkeys(("x", "r", "dr"), effects) | (
            dict(learners) if isinstance(learners, Mapping) else {}
        )
        settings = {
            "seed": seed,
            "propensity": _as_section(propensity),
            "outcomes": _as_section(outcomes),
            "learners": {name: _as_section(base) for name, base in chosen.items()},
            "stack": stack or {},
        }
        self.params: ModelParams | None = parse(ModelParams, settings, "UpliftModel")
        self.learners = tuple(name for name in LEARNERS if name in names)
        self._trained: Trained | None = None
        self._footprint: Footprint | None = None

    def __repr__(self) -> str:
        state = (
            f"arms {listing(self.arms)}, outcome {self.roles.outcome!r}" if self._trained else "not fitted"
        )
        return f"UpliftModel({', '.join(self.learners)}; {state})"

    def fit(self, data: Experiment, *, waive: Mapping[str, str] | None = None) -> Self:
        """Refuses leakage and imbalance, unless `waive` gives a reason, as `{check: reason}`."""
        from liftgate.checks.gaps import without_gaps
        from liftgate.checks.guard import refuse_unsafe

        if not isinstance(data, Experiment):
            raise InputError("fit takes an Experiment: Experiment(frame, treatment=..., outcome=...).")
        params = self.params or ModelParams(seed=self.seed)
        data, _, notices = without_gaps(data)
        for notice in notices:
            warnings.warn(notice, stacklevel=2)
        training = TrainingSet(data, params.seed)
        refuse_unsafe(data, parse(ChecksParams, {"waive": waive or {}}, "fit"), training.encoder)
        vars(self).update(vars(self.fitted(training, params, self.learners)))
        return self

    @classmethod
    def fitted(cls, training: TrainingSet, params: ModelParams, names: Sequence[str] = LEARNERS) -> Self:
        """The four steps of a fit, on rows that have passed the checks."""
        return cls.assemble(training, *_four_steps(training, params, names), params)

    @classmethod
    def assemble(
        cls,
        training: TrainingSet,
        propensity: Propensity,
        outcomes: Outcomes,
        learners: Mapping[str, Learner],
        stack: Stack,
        params: ModelParams,
    ) -> Self:
        """The model that the four steps of a fit make. They are taken again for each guardrail."""
        data, ensemble = training.data, Ensemble.of(propensity, outcomes, learners, stack)
        guardrails = {
            name: _fit_guardrail(name, training, params, list(learners)) for name in data.roles.guardrails
        }
        own = training.as_scored(distribution_rows(len(training)))
        sample = ensemble.score(own, [STACK]).estimates(STACK, data.arms[1:], data.sign)
        sample = replace(sample, guardrails=tuple(guardrails), rises=_rises(guardrails, own))
        model = cls(learners=list(learners))
        model.params = ModelParams(**{name: getattr(params, name) for name in ModelParams.model_fields})
        model._trained = Trained(
            seed=params.seed,
            params=model.params,
            arms=data.arms,
            offered=data.design.offered,
            roles=data.roles,
            binary=data.binary,
            key=data.key,
            reading=data.reading,
            encoder=training.encoder,
            timeline=training.timeline,
            ensemble=ensemble,
            guardrails=guardrails,
            calibration=ScoreDistribution.of(sample, data.binary, data.campaign_size),
            importance=measure_importance(training, ensemble),
            profile=Profile.of(data, training.encoder),
        )
        model._footprint = Footprint.of(data)
        return model

    def estimate(
        self,
        frame: pd.DataFrame | Experiment,
        learner: str = STACK,
        *,
        today: date | None = None,
        time: Floats | None = None,
    ) -> Estimates:
        """Each unit's uplift by arm, its baseline, and whether each arm was tried on units like it.

        Args:
            frame: The units, with the model's features.
            learner: The stack, or one of `learners`.
            today: The day that a row with no date is scored on, where date features count back from it.
            time: Each row's place on the experiment's clock, to judge it as of then. By default, the newest.
        """
        if learner not in (*self.learners, STACK):
            raise InputError(
                f"This model has no learner {learner!r}. It has {listing((*self.learners, STACK))}."
            )
        return self._estimate(frame, [learner], today, time)[learner]

    def estimate_each(
        self, frame: pd.DataFrame | Experiment, *, time: Floats | None = None
    ) -> dict[str, Estimates]:
        """The estimates of every learner, and last of the stack."""
        return self._estimate(frame, [*self.learners, STACK], time=time)

    def predict(
        self,
        frame: pd.DataFrame | Experiment,
        *,
        value: Amount = 1.0,
        cost: Cost = 0.0,
        redemption_cost: Cost = 0.0,
        budget: int | None = None,
        spend: float | None = None,
        audience: int | None = None,
        eligible: str | None = None,
        arms: Sequence[str] | None = None,
        uplift_threshold: float | None = None,
        baseline_threshold: float | None = None,
        guardrails: Mapping[str, Guardrail | Mapping[str, Any]] | None = None,
        explore: float | None = None,
        holdback: float | None = None,
        campaign: str | None = None,
        today: date | None = None,
    ) -> pd.DataFrame:
        """A row of scores per row of `frame`, on the same index, with whom to treat.

        Args:
            value: What one unit of improvement in the outcome is worth: a number or a column.
            cost: The cost of each send: a number or a column, or a dict of those by arm.
            redemption_cost: The cost when a treated unit converts, given in the same way.
            budget: The most units to treat.
            spend: The most money to spend.
            audience: Unused, since `frame` is the audience. It lets params' `targeting` be passed whole.
            eligible: The column that says who may be treated.
            arms: The treatments on offer; by default those of the newest campaign in training.
            uplift_threshold: Uplift above this is `persuadable`, and below minus this `sleeping_dog`.
            baseline_threshold: The baseline that parts `sure_thing` from `lost_cause`.
            guardrails: Their prices, as `{name: {"cost": 30}}`; by default those of the training data.
            explore: The share of units that get an arm at random, for the next model to learn from.
            holdback: The share of the chosen that is withheld at random, so that `measure` can be used.
            campaign: A name that seeds those draws; by default today's date.
            today: The day of scoring, for date features and for a campaign with no name. By default, today.
        """
        given = {name: one for name, one in locals().items() if name in TargetingParams.model_fields}
        params = parse(TargetingParams, given, "targeting")
        roles = {"treatment": "", "outcome": "", "guardrails": guardrails}
        priced = None if guardrails is None else parse(Roles, roles, "predict").guardrails
        policy = Policy(
            self,
            params,
            guardrails=priced,
            explore=explore,
            holdback=holdback,
            campaign=campaign,
            today=today,
        )
        return policy.table(Schema(policy.columns[0], self.reading).parse(_table(frame)))

    def unseen(self, frame: pd.DataFrame) -> dict[str, int]:
        """By category, the rows whose level was rare or absent in training."""
        return self._fit.encoder.unseen(frame)

    def seen(self, data: Experiment) -> Mask:
        """The rows of `data` whose units it trained on, by its own key rule."""
        return self.footprint.seen_units(data)

    def save(self, folder: str | PathLike[str], *, units: bool = True) -> None:
        """Write the model as `folder`. With `units=False` it can predict, but not tell whom it trained on."""
        folder = Path(folder)
        ours = {storage.STRUCTURE, storage.ARRAYS, storage.ESTIMATORS, UNITS_FILE}
        if folder.is_file() or (folder.is_dir() and any(path.name not in ours for path in folder.iterdir())):
            raise InputError(
                f"{folder} holds something other than a saved model. Name a new or empty folder."
            )
        with replacing(folder.resolve()) as partial:
            storage.write(self._fit, partial)
            if units and self._footprint is not None:
                np.savez(partial / UNITS_FILE, **self._footprint.arrays())

    @classmethod
    def load(cls, folder: str | PathLike[str], *, trusted: Sequence[str] = ()) -> Self:
        """`trusted` names types beyond scikit-learn's usual ones that a base estimator may need."""
        trained = storage.load(Trained, Path(folder), trusted)
        model = cls(learners=list(trained.ensemble.learners))
        model._trained, model.params = trained, trained.params
        if (Path(folder) / UNITS_FILE).exists():
            with (
                storage.reading(Path(folder)),
                np.load(Path(folder) / UNITS_FILE, allow_pickle=False) as archive,
            ):
                model._footprint = Footprint.from_arrays(trained.key, archive)
        return model

    @property
    def seed(self) -> int:
        return self.params.seed if self.params else self._fit.seed

    @property
    def arms(self) -> tuple[str, ...]:
        """The control first."""
        return self._fit.arms

    @property
    def offered(self) -> tuple[str, ...]:
        """The treatments that ran in the newest campaign."""
        return self._fit.offered or self.arms[1:]

    @property
    def roles(self) -> Roles:
        return self._fit.roles

    @property
    def binary(self) -> bool:
        return self._fit.binary

    @property
    def key(self) -> KeyRule:
        return self._fit.key

    @property
    def inputs(self) -> tuple[Feature, ...]:
        return self._fit.encoder.inputs

    @property
    def optional_inputs(self) -> tuple[Feature, ...]:
        return self._fit.encoder.optional_inputs

    @property
    def reading(self) -> Reading:
        """How its training table spelled numbers and dates, and so how it reads text."""
        return self._fit.reading

    @property
    def _schema(self) -> Schema:
        return Schema({item.name: item.type for item in (*self.inputs, *self.optional_inputs)}, self.reading)

    @property
    def weights(self) -> dict[str, dict[str, float]]:
        """By treatment arm, the stack's weight on each learner and on a `constant` effect."""
        return dict(zip(self.arms[1:], map(dict, self._fit.ensemble.stack.weights), strict=True))

    @property
    def calibration(self) -> ScoreDistribution:
        return self._fit.calibration

    @property
    def importance(self) -> Importance:
        return self._fit.importance

    @property
    def profile(self) -> Profile:
        return self._fit.profile

    @property
    def footprint(self) -> Footprint:
        """The units and rows that it trained on."""
        if self._footprint is None:
            raise InputError(
                f"This model came without {UNITS_FILE}, so it cannot tell which units "
                "it trained on, and cannot be judged fairly. Load the whole saved model."
            )
        return self._footprint

    @property
    def _fit(self) -> Trained:
        if self._trained is None:
            raise InputError("This model is not fitted. Call fit, or UpliftModel.load.")
        return self._trained

    def _estimate(
        self,
        frame: pd.DataFrame | Experiment,
        names: list[str],
        today: date | None = None,
        time: Floats | None = None,
    ) -> dict[str, Estimates]:
        fit, table = self._fit, _table(frame)
        if time is not None and np.shape(time) != (len(table),):
            raise InputError(f"time has {np.size(time):,} values for {len(table):,} rows. Give one for each.")
        steps = fit.timeline.place(table, time) if fit.timeline else None
        matrix = fit.encoder.transform(self._schema.parse(table), today, steps)
        scores, rises = fit.ensemble.score(matrix, names), _rises(fit.guardrails, matrix)
        sign = -1 if self.roles.lower_is_better else 1
        each = {name: scores.estimates(name, self.arms[1:], sign) for name in names}
        if rises is None:
            return each
        return {name: replace(each[name], guardrails=tuple(fit.guardrails), rises=rises) for name in names}


def _four_steps(
    training: TrainingSet, params: ModelParams, names: Sequence[str]
) -> tuple[Propensity, Outcomes, dict[str, Learner], Stack]:
    propensity = fit_propensity(training, params.propensity)
    outcomes = fit_outcomes(training, propensity, params.outcomes)
    learners = {
        name: fit_learner(name, training, propensity, outcomes, getattr(params.learners, name))
        for name in names
    }
    return propensity, outcomes, learners, fit_stack(training, propensity, outcomes, learners, params.stack)


def _fit_guardrail(name: str, training: TrainingSet, params: ModelParams, names: Sequence[str]) -> Ensemble:
    own = TrainingSet(training.data.guardrail(name), params.seed)
    own.encoder = training.encoder  # so that one encoding of a unit serves every ensemble
    if training.data.binary and not own.data.binary:  # the outcome's base models may be classifiers
        params = ModelParams(seed=params.seed, propensity=params.propensity, stack=params.stack)
    return Ensemble.of(*_four_steps(own, params, names))


def _rises(guardrails: Mapping[str, Ensemble], matrix: Matrix) -> Floats | None:
    """Units × treatments × guardrails."""
    effects = [ensemble.score(matrix, [STACK]).effects[STACK] for ensemble in guardrails.values()]
    return np.stack(effects, axis=2) if effects else None


def _as_section(base: Any) -> Any:
    is_section = isinstance(base, Mapping) and set(base) <= {"model", "by_arm"}
    return base if is_section else {"model": base}


def _table(given: pd.DataFrame | Experiment) -> pd.DataFrame:
    if isinstance(given, Experiment):
        return given.frame
    return given if isinstance(given, pd.DataFrame) else with_text_headers(given)
