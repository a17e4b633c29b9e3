"""Quick cross-fitted propensities and outcome means, for judging models rather than making them."""

from dataclasses import dataclass

from liftgate.causal.outcomes import fit_outcomes, fit_pooled, stratum_levels
from liftgate.causal.propensity import fit_propensity
from liftgate.causal.training import TrainingSet
from liftgate.experiment.experiment import Experiment
from liftgate.params.model import ArmModels, Base, PropensityParams
from liftgate.regression.arrays import Floats, Mask


@dataclass(frozen=True)
class Nuisance:
    """Its arrays follow the rows of the experiment's table."""

    propensity: Floats  # rows × arms, unclipped
    means: Floats  # rows × arms, out of fold
    supported: Mask


def cross_fit_nuisance(data: Experiment, seed: int = 0) -> Nuisance:
    """Where the propensity is known, the means only take out noise, so one linear model is enough."""
    training = TrainingSet(data, seed)
    additive = Base(family="additive")
    propensity = fit_propensity(training, PropensityParams(model=additive))
    design = propensity.for_fitting(training)
    if propensity.given_features is None:
        means = fit_pooled(training, design, Base(family="linear"))[1]
    else:
        means = fit_outcomes(training, propensity, ArmModels(model=additive)).means
    means += stratum_levels(training, design, means)[:, None]
    return Nuisance(propensity.probabilities, training.in_table_order(means), propensity.supported)
