"""How well probabilities match observed shares: the Brier score, and recalibration models.

Each score comes with its influence: its derivative with respect to each of the K x n counts.
"""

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


def _recalibrate(features: Array, offset: Array | float, counts: Array) -> tuple[Array, Array]:
    """Fit softmax(offset + Σ_q b_q features_q) by Newton's method; features are q x K x n.

    Return b and its influence, I⁻¹ (features - their expectation). Both are NaN if the features
    don't vary, or if they separate the classes.
    """

    def log_probs(coef: Array) -> Array:
        return special.log_softmax(offset + np.tensordot(coef, features, 1), axis=0)

    coef, totals = np.zeros(len(features)), counts.sum(axis=0)
    logs = log_probs(coef)
    for _ in range(_MOST_STEPS):
        probs = np.exp(logs)
        centred = (features - (features * probs).sum(axis=1, keepdims=True)).reshape(len(coef), -1)
        information = (centred * (probs * totals).ravel()) @ centred.T
        eigenvalues = np.linalg.eigvalsh(information)
        if eigenvalues[0] <= 1e-13 * max(eigenvalues[-1], totals.sum()):
            break
        step = np.linalg.solve(information, centred @ counts.ravel())
        if np.abs(step).max() < 1e-8 * (1 + np.abs(coef).max()):
            return coef + step, np.linalg.solve(information, centred).reshape(features.shape)
        # Halve a step that lowers the likelihood by more than rounding.
        floor = (counts * logs).sum() * (1 + 1e-12)
        while (counts * (logs := log_probs(coef + step))).sum() < floor:
            step /= 2
        coef = coef + step
    return np.full(len(coef), np.nan), np.full(features.shape, np.nan)


def common_slope(counts: Array, probs: Array) -> Score:
    """Return b in softmax(a_k + b log p_k), which doesn't depend on a baseline."""
    present, influence = np.flatnonzero(counts.any(axis=1)), np.zeros(counts.shape)
    logs = np.log(probs[present].clip(_EPSILON))
    intercepts = np.eye(len(present))[1:, :, None] * np.ones(logs.shape)
    coef, own = _recalibrate(np.concatenate([logs[None], intercepts]), 0, counts[present])
    influence[present] = own[0]
    return float(coef[0]), influence


def _logits(probs: Array) -> Array:
    return special.logit(probs.clip(_EPSILON, 1 - _EPSILON))


def _against_rest(columns: Array, offset: Array, counts: Array, k: int) -> tuple[Array, Array]:
    """Fit a logistic model of class k on q x n columns."""
    is_class, on = np.arange(len(counts)) == k, np.array([[0.0], [1.0]])
    sides = np.array([counts[~is_class].sum(axis=0), counts[k]])
    coef, influence = _recalibrate(columns[:, None] * on, offset * on, sides)
    return coef, influence[:, is_class.astype(int)]


def class_intercept(counts: Array, probs: Array, k: int) -> Score:
    """Return a in logit P(class k) = a + logit p_k: calibration in the large."""
    logits = _logits(probs[k])
    coef, influence = _against_rest(np.ones((1, len(logits))), logits, counts, k)
    return float(coef[0]), influence[0]


def class_slope(counts: Array, probs: Array, k: int) -> Score:
    """Return b in logit P(class k) = a + b logit p_k."""
    logits = _logits(probs[k])
    coef, influence = _against_rest(np.array([logits, np.ones_like(logits)]), 0 * logits, counts, k)
    return float(coef[0]), influence[0]


def _spline(x: Array, knots: Array) -> Array:
    """Return a basis of the cubic splines that are linear beyond the end knots."""
    x, knots = ((each - knots[0]) / np.ptp(knots) for each in (x, knots))
    cubes = (x - knots[:, None]).clip(0) ** 3
    scaled = (cubes[:-1] - cubes[-1]) / (1 - knots[:-1, None])
    return np.vstack([np.ones_like(x), x, scaled[:-1] - scaled[-1]])


def smooth_curve(rows: Scored, k: int, alpha: float) -> list[Array]:
    """Regress class k on a spline of its logit, and return p, the curve and its pointwise band.

    The curve runs from the 1st to the 99th percentile of p. It is NaN if it has no estimate.
    """
    logits, totals = _logits(rows.probs[k]).round(12), rows.counts.sum(axis=0)
    order = np.argsort(logits)
    passed = totals[order].cumsum() / totals.sum()
    low, high, *knots = logits[order][np.searchsorted(passed, [0.01, 0.99, *_KNOT_QUANTILES])]
    grid, distinct = np.linspace(*special.expit([low, high]), _CURVE_POINTS), np.unique(knots)
    if len(distinct) < 2:
        return [grid, *np.full((3, len(grid)), np.nan)]
    coef, influence = _against_rest(_spline(logits, distinct), 0 * logits, rows.counts, k)
    basis = _spline(_logits(grid), distinct).T
    errors = np.array([rows.std_error(np.tensordot(point, influence, 1)) for point in basis])
    reach = critical_value(alpha, rows.df) * errors
    return [grid, *(special.expit(basis @ coef + sign * reach) for sign in (0, -1, 1))]
