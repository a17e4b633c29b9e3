"""How the models are fitted. Each top-level key belongs to one stage, so a change reruns the least."""

from typing import Any, Literal, Self

from pydantic import (
    Field,
    SerializationInfo,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_serializer,
    model_validator,
)

from liftgate.params.section import Section

LEARNERS = ("s", "t", "x", "r", "dr")
MAX_DEPTH = 8

Family = Literal["auto", "xgboost", "linear", "additive", "splines", "kernel", "sklearn"]


class Base(Section):
    """A base model. A bare name, such as `xgboost` or `sklearn.linear_model.Ridge`, is one too."""

    family: Family = "auto"
    """`auto` blends `splines`, `kernel` and `xgboost`. `linear` is ridge, or logistic for yes and no."""
    depth: int | None = Field(default=None, ge=1, le=MAX_DEPTH)
    """The depth of XGBoost's trees. Null sets it by the data's size."""
    rate: float | None = Field(default=None, gt=0, le=1)
    """XGBoost's learning rate. Null sets it by the data's size."""
    rounds: int | None = Field(default=None, ge=1, le=10_000)
    """The most boosting rounds. Boosting stops earlier when the out-of-fold loss stops falling."""
    estimator: Any = None
    """A scikit-learn class, such as `sklearn.ensemble.RandomForestRegressor`; in Python, any estimator."""
    options: dict[str, Any] = Field(default_factory=dict)
    """The arguments for that class."""

    @model_validator(mode="before")
    @classmethod
    def _from_short_form(cls, value: Any) -> Any:
        if hasattr(value, "fit") or (isinstance(value, str) and "." in value):
            value = {"estimator": value}
        elif isinstance(value, str):
            value = {"family": "linear" if value == "logistic" else value}
        if isinstance(value, dict) and value.get("estimator") is not None:
            return {"family": "sklearn", **value}
        return value

    @model_validator(mode="after")
    def _settings_fit_the_family(self) -> Self:
        if (self.family == "sklearn") != (self.estimator is not None):
            raise ValueError("the family sklearn needs an estimator, and no other family takes one")
        if self.options and not isinstance(self.estimator, str):
            raise ValueError("options are the arguments of a class that estimator names")
        if (self.depth or self.rate or self.rounds) and self.family not in ("auto", "xgboost"):
            raise ValueError("depth, rate and rounds belong to the families auto and xgboost")
        return self

    @field_validator("estimator")
    @classmethod
    def _estimator_from_its_place(cls, estimator: Any, info: ValidationInfo) -> Any:
        kept = info.context and isinstance(estimator, dict)
        return info.context["estimators"][estimator["place"]] if kept else estimator  # type: ignore[index]

    @field_serializer("estimator")
    def _estimator_as_json(self, estimator: Any, info: SerializationInfo) -> Any:
        if estimator is None or isinstance(estimator, str):
            return estimator
        if info.context:  # a saved model keeps the object itself, with its arguments, beside the JSON
            info.context["estimators"].append(estimator)
            return {"place": len(info.context["estimators"]) - 1}
        return f"{type(estimator).__module__}.{type(estimator).__qualname__}"

    @model_serializer(mode="wrap")
    def _to_short_form(self, dump: Any) -> Any:
        given = {key: value for key, value in dump(self).items() if value}
        return self.family if set(given) <= {"family"} else given


class PropensityParams(Section):
    model: Base = Base()
    """The base model for the arm that a unit gets. Only observational data needs one."""


class ArmModels(Section):
    model: Base = Base()
    """The base model: `auto`, `xgboost`, `linear`, `additive`, `splines`, `kernel` or an estimator."""
    by_arm: dict[str, Base] = Field(default_factory=dict)
    """Other base models for single arms, as `{arm: model}`."""


class PooledModel(Section):
    model: Base = Base()
    """The base model. With `auto`, this is the pooled model of the outcomes stage."""


class LearnersParams(Section):
    s: PooledModel = PooledModel()
    """The S-learner: one model of the outcome on the features and the arm."""
    t: ArmModels = ArmModels()
    """The T-learner: a model of the outcome for each arm. With `auto`, those of the outcomes stage."""
    x: ArmModels = ArmModels()
    """The X-learner's models of the effects imputed in each arm."""
    r: ArmModels = ArmModels()
    """The R-learner's model of each arm's effect."""
    dr: ArmModels = ArmModels()
    """The DR-learner's model of each arm's effect."""


class StackParams(Section):
    draws: int = Field(default=20, ge=0, le=1000)
    """The Bayesian-bootstrap draws that the weights are averaged over; 0 takes the best fit alone."""


class ModelParams(Section):
    seed: int = 0
    """Fixes folds and base models. It does not move the holdout."""
    propensity: PropensityParams = PropensityParams()
    """How the chance of each arm is estimated."""
    outcomes: ArmModels = ArmModels()
    """The outcome models that the learners share: one pooled, and one for each arm."""
    learners: LearnersParams = LearnersParams()
    """The five meta-learners."""
    stack: StackParams = StackParams()
    """How the learners are blended."""
