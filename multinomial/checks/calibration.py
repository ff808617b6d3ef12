"""How well probabilities match observed shares: the Brier score, and recalibration models.

Each score comes with its influence: its derivative with respect to each of the K x n counts.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from multinomial.checks.discrimination import Score
from multinomial.checks.scored import Scored
from multinomial.inference.distributions import critical_value
from multinomial.numerics import Array

_EPSILON = np.finfo(float).eps
_MOST_STEPS = 40
_KNOT_QUANTILES = (0.05, 0.35, 0.65, 0.95)
_CURVE_POINTS = 100


def brier(counts: Array, probs: Array) -> Score:
    """Return the mean of Σ_k (y_k - p_k)², which lies between 0 and 2."""
    losses = 1 - 2 * probs + (probs**2).sum(axis=0)
    mean = float((counts * losses).sum() / counts.sum())
    return mean, (losses - mean) / counts.sum()


@dataclass(frozen=True)
class _Recalibration:
    """A fit of softmax(offset + Σ_q b_q features_q + a_k), with a_0 = 0.

    `coef` has b and then a. `centred` has the q x K x n features less their expectations.
    """

    coef: Array
    information: Array
    centred: Array
    probs: Array

    def score(self, weights: Array) -> Score:
        """Return a combination of the coefficients. Its influence is weights' I⁻¹ gradient."""
        if np.isnan(self.coef).any():
            return np.nan, np.full(self.probs.shape, np.nan)
        b, a = _parts(np.linalg.solve(self.information, weights), len(self.centred))
        influence = np.tensordot(b, self.centred, 1) + a[:, None] - a @ self.probs
        return float(weights @ self.coef), influence


def _parts(coef: Array, n_features: int) -> tuple[Array, Array]:
    return coef[:n_features], np.append(0, coef[n_features:])


def _recalibrate(features: Array, offset: Array | float, counts: Array) -> _Recalibration:
    """Run Newton's method. The result is NaN if the features don't vary, or separate classes."""

    def log_probs(coef: Array) -> Array:
        b, a = _parts(coef, len(features))
        return special.log_softmax(offset + np.tensordot(b, features, 1) + a[:, None], axis=0)

    coef, totals = np.zeros(len(features) + len(counts) - 1), counts.sum(axis=0)
    logs = log_probs(coef)
    for _ in range(_MOST_STEPS):
        probs = np.exp(logs)
        expected, centred = probs * totals, features - (features * probs).sum(axis=1)[:, None]
        weighted = centred * expected
        cross = weighted.sum(axis=2)[:, 1:]
        of_intercepts = np.diag(expected[1:].sum(axis=1)) - expected[1:] @ probs[1:].T
        of_features = np.tensordot(weighted, centred, ((1, 2), (1, 2)))
        information = np.block([[of_features, cross], [cross.T, of_intercepts]])
        eigenvalues = np.linalg.eigvalsh(information)
        if eigenvalues[0] <= 1e-13 * max(eigenvalues[-1], totals.sum()):
            break
        gradient = np.append(np.tensordot(centred, counts), (counts - expected)[1:].sum(axis=1))
        step = np.linalg.solve(information, gradient)
        if np.abs(step).max() < 1e-8 * (1 + np.abs(coef).max()):
            return _Recalibration(coef + step, information, centred, probs)
        # Halve a step that lowers the likelihood by more than rounding.
        floor = (counts * logs).sum() * (1 + 1e-12)
        while (counts * (logs := log_probs(coef + step))).sum() < floor:
            step /= 2
        coef = coef + step
    return _Recalibration(coef * np.nan, information, centred, probs)


def common_slope(counts: Array, probs: Array) -> Score:
    """Return b in softmax(a_k + b log p_k), which doesn't depend on a baseline."""
    present, influence = np.flatnonzero(counts.any(axis=1)), np.zeros(counts.shape)
    found = _recalibrate(np.log(probs[present].clip(_EPSILON))[None], 0, counts[present])
    slope, influence[present] = found.score(np.eye(len(present))[0])
    return slope, influence


def _logits(probs: Array) -> Array:
    return special.logit(probs.clip(_EPSILON, 1 - _EPSILON))


def _against_rest(
    columns: Array, offset: Array | float, counts: Array, k: int
) -> Callable[[Array], Score]:
    """Fit a logistic model of class k on q x n columns and, last, an intercept.

    Return the function that scores a combination of its coefficients.
    """
    is_class, on = np.arange(len(counts)) == k, np.array([[0.0], [1.0]])
    sides = np.array([counts[~is_class].sum(axis=0), counts[k]])
    found = _recalibrate(columns[:, None] * on, offset * on, sides)

    def score(weights: Array) -> Score:
        value, influence = found.score(weights)
        return value, influence[is_class.astype(int)]

    return score


def class_intercept(counts: Array, probs: Array, k: int) -> Score:
    """Return a in logit P(class k) = a + logit p_k: calibration in the large."""
    return _against_rest(np.empty((0, counts.shape[1])), _logits(probs[k]), counts, k)(np.ones(1))


def class_slope(counts: Array, probs: Array, k: int) -> Score:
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
    score = _against_rest(_spline(logits, distinct), 0, rows.counts, k)
    points = np.vstack([_spline(_logits(grid), distinct), np.ones(len(grid))]).T
    curve, errors = np.transpose([(at, rows.std_error(own)) for at, own in map(score, points)])
    reach = critical_value(alpha, rows.df) * errors
    return [grid, *(special.expit(curve + sign * reach) for sign in (0, -1, 1))]
