"""How well probabilities match observed shares: the Brier score, and recalibration models.

Each score comes with its influence: its derivative with respect to each of the K x n counts.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from multinomial.fitting.separation.detection import explore, maximum_exists
from multinomial.inference.distributions import critical_value
from multinomial.models.by_alternative import ByAlternative
from multinomial.models.choice_parameters import ChoiceParameters
from multinomial.models.family import Family
from multinomial.models.likelihood import Likelihood
from multinomial.models.softmax import SOFTMAX
from multinomial.numerics import Array
from multinomial.numerics.basis import Basis
from multinomial.numerics.blocks import LocalBlocks
from multinomial.numerics.columns import CaseColumns, Columns
from multinomial.numerics.covariance import invert
from multinomial.numerics.newton import maximise
from multinomial.numerics.rows import Block
from multinomial.validation.discrimination import Metric
from multinomial.validation.scored import Scored, pooled

_EPSILON = np.finfo(float).eps
_KNOT_QUANTILES = (0.05, 0.35, 0.65, 0.95)
_CURVE_POINTS = 100


def brier(counts: Array, probs: Array) -> Metric:
    """Return the mean of Σ_k (y_k - p_k)², which lies between 0 and 2."""
    losses = 1 - 2 * probs + (probs**2).sum(axis=0)
    mean = float((counts * losses).sum() / counts.sum())
    return mean, (losses - mean) / counts.sum()


def observed_to_expected(counts: Array, probs: Array, k: int) -> Metric:
    """Return the number in class k, over the sum of its probabilities."""
    expected = counts.sum(axis=0) @ probs[k] or np.nan
    ratio = float(counts[k].sum() / expected)
    return ratio, ((np.arange(len(counts)) == k)[:, None] - ratio * probs[k]) / expected


def recalibration_likelihood(
    features: Array, offset: Array | None, counts: Array, family: Family = SOFTMAX
) -> Likelihood:
    """Return that of the linear predictors offset + Σ_q b_q features_q + a_k, with a_0 = 0.

    θ has b and then a.
    """
    size, n_rows = counts.shape
    columns = np.concatenate([np.ones((1, size, n_rows)), features])
    block = Block(CaseColumns(columns, Columns(columns[:, 0])), counts, counts.sum(axis=0), offset)
    shared = tuple(range(1, len(columns)))
    parameters = ChoiceParameters(tuple(range(size)), ("",) * len(columns), 0, 0, (), shared, (0,))
    # The features are log-odds or lie within 0 and 1, so they need no whitening.
    predictor = ByAlternative(parameters, *(Basis.of_columns(np.eye(n)) for n in (len(shared), 1)))
    return Likelihood(LocalBlocks([predictor.working(block)]), predictor, family)


def _recalibrate(features: Array, offset: Array | None, counts: Array) -> Callable[[Array], Metric]:
    """Fit that model with the softmax, which makes it a conditional logit.

    Return the function that scores a combination of b and then a. Its influence is
    weights' I⁻¹ gradient. It gives NaN if the features don't vary, or separate the classes.
    """

    def unknown(weights: Array) -> Metric:
        return np.nan, np.full(counts.shape, np.nan)

    if len(counts) < 2:
        return unknown
    likelihood = recalibration_likelihood(features, offset, counts)
    predictor, (working,) = likelihood.predictor, likelihood.rows.sum(lambda block: [block])
    # Calibrated predictions have a slope of 1, and intercepts of 0.
    calibrated = np.eye(predictor.size)[0] * (len(features) == 1)
    trial = explore(likelihood, calibrated, None)
    if not maximum_exists(likelihood, trial, None):
        return unknown
    peak = maximise(likelihood, trial).checked()
    theta, covariance = peak.coef, invert(peak.point.curvature, None)
    probs = likelihood.fitted(working, theta).probabilities

    def score(weights: Array) -> Metric:
        move = predictor.change(working.x, weights @ covariance)
        return float(weights @ theta), move - (move * probs).sum(axis=0)

    return score


def common_slope(counts: Array, probs: Array) -> Metric:
    """Return b in softmax(a_k + b log p_k), which doesn't depend on a baseline."""
    present, influence = np.flatnonzero(counts.any(axis=1)), np.zeros(counts.shape)
    found = _recalibrate(np.log(probs[present].clip(_EPSILON))[None], None, counts[present])
    slope, influence[present] = found(np.eye(len(present))[0])
    return slope, influence


def _logits(probs: Array) -> Array:
    return special.logit(probs.clip(_EPSILON, 1 - _EPSILON))


def _against_rest(
    columns: Array, offset: Array | float, counts: Array, k: int
) -> Callable[[Array], Metric]:
    """Fit a logistic model of class k on q x n columns and, last, an intercept.

    Return the function that scores a combination of its coefficients.
    """
    is_class, on = np.arange(len(counts)) == k, np.array([[0.0], [1.0]])
    sides = np.array([counts[~is_class].sum(axis=0), counts[k]])
    found = _recalibrate(columns[:, None] * on, offset * on * np.ones(sides.shape), sides)

    def score(weights: Array) -> Metric:
        value, influence = found(weights)
        return value, influence[is_class.astype(int)]

    return score


def class_intercept(counts: Array, probs: Array, k: int) -> Metric:
    """Return a in logit P(class k) = a + logit p_k: calibration in the large."""
    return _against_rest(np.empty((0, counts.shape[1])), _logits(probs[k]), counts, k)(np.ones(1))


def class_slope(counts: Array, probs: Array, k: int) -> Metric:
    """Return b in logit P(class k) = a + b logit p_k."""
    return _against_rest(_logits(probs[k])[None], 0, counts, k)(np.array([1, 0]))


def _spline(x: Array, knots: Array) -> Array:
    """Return the columns of a cubic spline that is linear beyond the end knots."""
    x, knots = ((each - knots[0]) / np.ptp(knots) for each in (x, knots))
    cubes = (x - knots[:, None]).clip(0) ** 3
    scaled = (cubes[:-1] - cubes[-1]) / (1 - knots[:-1, None])
    return np.vstack([x, scaled[:-1] - scaled[-1]])


def smooth_curve(rows: Scored, k: int, alpha: float) -> list[Array]:
    """Regress class k on a spline of its logit, and return p, the curve and its pointwise band.

    The curve runs from the 1st to the 99th percentile of p. It is NaN if it has no estimate.
    """
    logits, totals = _logits(rows.probs[k]).round(12), rows.counts.sum(axis=0)
    order = np.argsort(logits)
    passed = totals[order].cumsum() / totals.sum()
    low, high, *knots = logits[order][np.searchsorted(passed, [0.01, 0.99, *_KNOT_QUANTILES])]
    grid = np.linspace(special.expit(low), special.expit(high), _CURVE_POINTS)
    distinct = np.unique(knots)
    if len(distinct) < 2:
        return [grid, *np.full((3, len(grid)), np.nan)]
    points = np.vstack([_spline(_logits(grid), distinct), np.ones(len(grid))]).T
    found = []
    for copy in rows.copies:
        columns = _spline(_logits(copy.probs[k]).round(12), distinct)
        score = _against_rest(columns, 0, copy.counts, k)
        found.append([(at, copy.std_error(own)) for at, own in map(score, points)])
    values, errors = np.moveaxis(np.array(found), -1, 0)
    curve, error, df = pooled(values, errors, min(copy.df for copy in rows.copies))
    reach = critical_value(alpha, df) * error
    return [grid, *(special.expit(curve + sign * reach) for sign in (0, -1, 1))]
