"""Quick linear models of the outcome and of the effect, by which some campaigns predict another.

One pass keeps each campaign's normal equations. Any set of campaigns is then fitted by adding theirs.
"""

from dataclasses import dataclass
from math import sqrt
from typing import Self

import numpy as np
from numpy.typing import NDArray

from liftgate.checks.randomization import Codes, Floats, centre_within, sums_by
from liftgate.checks.survey import Survey, mid_ranks

Mask = NDArray[np.bool_]

_MOST_TERMS = 16  # those most related to the outcome; the pass costs as their square
_MOST_LEVELS = 6  # of a category, the commonest, each with a term
_BLOCK = 32_768  # rows, whose terms fit in the processor's cache
_NOISE = 2.0  # standard errors: a smaller coefficient is dropped, and a larger one shrunk (the garrote)
_LEAST_SIGNAL = 3.0  # standard errors left after that; a model with less predicts nothing
_RIDGE = 1e-4  # of the mean diagonal: above single precision's rounding, for terms that repeat each other


@dataclass(frozen=True)
class Prediction:
    """How a campaign's rows line up with what a model predicts for them."""

    observed: float = 0.0  # Σ prediction × residual, whose mean is 0 if the two are unrelated
    expected: float = 0.0  # its mean if the model is right
    variance: float = 0.0

    @property
    def strength(self) -> float:
        """1 if the model holds, 0 if it says nothing, and −1 for its mirror image."""
        return self.observed / self.expected if self.expected > 0 else 1.0

    def z_below(self, strength: float) -> float:
        """By how many standard errors the rows fall short of that strength."""
        return (strength * self.expected - self.observed) / sqrt(self.variance) if self.variance > 0 else 0.0

    @property
    def against_mirror(self) -> float:
        """The log-likelihood ratio of strength 1 to strength −1."""
        return 2 * self.observed * self.expected / self.variance if self.variance > 0 else 0.0


@dataclass(frozen=True)
class Relations:
    """Campaigns × regressions × …, in units of the noise. The regressions are of the outcome's rank on the
    terms in all rows, the same in the controls, and then each treatment's R-loss."""

    grams: Floats  # … × terms × terms; the first term is a constant
    moments: Floats  # … × terms

    @classmethod
    def of(cls, survey: Survey, campaign: Codes, rows_per_draw: Floats, used: Mask) -> Self:
        data, count, terms = survey.data, len(rows_per_draw), _terms(survey)
        strata = 2 * (data.strata * count + campaign) + used
        if strata.max() > len(data):
            strata = np.unique(strata, return_inverse=True)[1]
        residual = centre_within(strata, survey.outcome_ranks[survey.outcome.codes]) * used
        sizes = np.bincount(campaign[used], minlength=count)
        spread = np.sqrt(sums_by(campaign, residual**2, count) / np.maximum(sizes, 1))
        order = np.flatnonzero(used)
        order = order[np.argsort(campaign[order].astype(np.min_scalar_type(count)), kind="stable")]
        sums = np.zeros((count, 1 + len(data.arms), len(terms) + 2, len(terms) + 2))
        for code, end in enumerate(sizes.cumsum()):
            for start in range(end - sizes[code], end, _BLOCK) if spread[code] > 1e-9 else ():
                rows = order[start : min(start + _BLOCK, end)]
                block = np.ones((len(terms) + 2, len(rows)), dtype=np.float32)
                for place, (codes, values) in enumerate(terms, 1):
                    block[place] = values.take(codes.take(rows))
                block[-1] = residual[rows] / spread[code]
                sums[code] += _cross_products(block, data.w[rows], data.design.propensity[rows])
        levels = sums[:, :2]  # each campaign has an outcome level of its own, so the constant is swept out
        levels -= levels[..., :1] * levels[..., :1, :] / np.maximum(levels[..., :1, :1], 1)
        sums /= rows_per_draw[:, None, None, None]
        return cls(sums[..., :-1, :-1], sums[..., :-1, -1])

    def outcome(self, past: Mask, campaign: int, targeted: bool = False) -> Prediction:
        """By the past's controls, so that a treatment that stops working is not taken for a bad join.

        Of a `targeted` campaign only the controls count: lifting those least likely to buy hides the pattern.
        """
        everyone, controls = (self._fit(past, place) for place in (0, 1))
        gram, moments = self.grams[campaign, int(targeted)], self.moments[campaign, int(targeted)]
        variance = float(controls @ gram @ controls)
        expected = min(variance, float(controls @ gram @ everyone))
        return Prediction(float(controls @ moments), expected, variance)

    def effect(self, past: Mask, campaigns: list[int]) -> Prediction:
        """Summed over the treatments, each predicted by its own past."""
        observed = expected = 0.0
        for place in range(2, self.grams.shape[1]):
            slopes = self._fit(past, place)
            observed += float(slopes @ self.moments[campaigns, place].sum(axis=0))
            expected += float(slopes @ self.grams[campaigns, place].sum(axis=0) @ slopes)
        return Prediction(observed, expected, expected)

    def own_pattern(self, campaign: int) -> float:
        """How far a campaign's outcomes follow its features at all: χ² as a z (Wilson and Hilferty)."""
        scores = _whitened(self.grams[campaign, 0], self.moments[campaign, 0])[1][1:]
        spread = sqrt(2 / (9 * len(scores)))
        return float((np.cbrt(np.mean(scores**2)) - 1 + spread**2) / spread)

    def _fit(self, past: Mask, place: int) -> Floats:
        root, scores = _whitened(self.grams[past, place].sum(axis=0), self.moments[past, place].sum(axis=0))
        shrunk = scores * (1 - _NOISE**2 / np.maximum(scores**2, _NOISE**2))
        if shrunk @ shrunk < _LEAST_SIGNAL**2:
            return np.zeros(len(scores))
        return np.asarray(np.linalg.solve(root.T, shrunk), dtype=np.float64)


def _whitened(gram: Floats, moments: Floats) -> tuple[Floats, Floats]:
    """The Gram matrix's Cholesky root, and the independent z-scores of the terms in turn."""
    ridge = _RIDGE * (1 + gram.trace() / len(gram))
    root = np.asarray(np.linalg.cholesky(gram + ridge * np.eye(len(gram))), dtype=np.float64)
    return root, np.asarray(np.linalg.solve(root, moments), dtype=np.float64)


def _cross_products(block: NDArray[np.float32], w: Codes, propensity: Floats) -> Floats:
    """Of the terms and the outcome (the last row of `block`), for each regression."""
    controls = block[:, w == 0]
    products = [block @ block.T, controls @ controls.T]
    for arm in range(1, propensity.shape[1]):
        share = propensity[:, arm] / np.maximum(propensity[:, arm] + propensity[:, 0], 1e-12)
        compared = ((w == arm) | (w == 0)) & (propensity[:, arm] * propensity[:, 0] > 0)
        weighted = block * (compared * ((w == arm) - share)).astype(np.float32)
        weighted[-1] = block[-1]
        products.append(weighted @ weighted.T)
    return np.array(products, dtype=np.float64)


def _terms(survey: Survey) -> list[tuple[NDArray[np.integer], NDArray[np.float32]]]:
    """Each as the rows' bins and a standardised value by bin: a number's rank, or a level's indicator."""
    found = []
    for feature in survey.features:
        shares, outcome = feature.rows / feature.rows.sum(), feature.by_outcome @ survey.outcome_ranks
        commonest = np.argsort(-shares, kind="stable")[: min(_MOST_LEVELS, np.count_nonzero(shares) - 1)]
        indicators = [1.0 * (np.arange(len(shares)) == level) for level in commonest]
        for values in [mid_ranks(feature.rows)] if feature.bins.ordered else indicators:
            centred = values - shares @ values
            if (spread := sqrt(shares @ centred**2)) > 1e-6:
                scaled = (centred / spread).astype(np.float32)
                found.append((abs(float(scaled @ outcome)), feature.bins.codes, scaled))
    return [(codes, values) for _, codes, values in sorted(found, key=lambda term: -term[0])[:_MOST_TERMS]]
