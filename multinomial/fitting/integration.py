"""The peak of a likelihood with random effects, with as many points as its accuracy needs."""

from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np

from multinomial import limits
from multinomial.errors import MultinomialError
from multinomial.fitting.unit_search import CONVERGED, Peak, UnitSearch
from multinomial.models.normal_effects import NormalEffects
from multinomial.models.random_likelihood import LARGE_GROUP, Rule
from multinomial.numerics import Array
from multinomial.numerics.quadrature import hermite_grid

INSTEAD = "For dependent rows, take out the random effects and use cluster= instead."
# Points lie about π / √n apart, and must resolve a step of width 1 / SD. So n goes with SD².
POINTS = (5, 7, 9, 11, 13, 17, 21, 27, 35, 45, 61, 85, 121, 171, 271, 431, 681, 1081, 1711, 2711)
# Neighbouring numbers of points must agree in the deviance to a third of the promised 0.01.
_AGREEMENT = 0.003
# The estimates' error depends on the quadrature's error per group. So while maximising, the
# tolerance is multiplied by max(1, groups / this).
_GROUPS_TO_AGREE = 10_000
# Draws promise 0.2 in the log-likelihood, 0.1 of a standard error in the estimates, and 3% in those
# errors. These are the most that they may leave in each, as standard deviations.
_VALUE_NOISE, _ESTIMATE_NOISE, _ERROR_NOISE = 0.06, 0.035, 0.01
_FIRST_DRAWS = 64


def is_within_limit(n_points: int, dimensions: int) -> bool:
    """Count a grid's points without its corners, unless it is too large even to build."""
    return (
        n_points**dimensions <= 20 * limits.NODES
        and len(hermite_grid(n_points, dimensions)[1]) <= limits.NODES
    )


def _leeway(search: UnitSearch) -> float:
    return max(1, search.n_units / _GROUPS_TO_AGREE)


def climb(
    search: UnitSearch, mixing: NormalEffects, theta: Array, rule: Rule, enough: float = CONVERGED
) -> Peak:
    peak = search.climb(replace(mixing, rule=rule), theta, enough, _AGREEMENT * _leeway(search))
    if peak.mixing.runs_off(peak.theta):
        raise MultinomialError(
            "The variance of the random effects grows without end: within the groups, the data "
            f"are separated, or nearly so. {INSTEAD}"
        )
    return peak


def by_quadrature(search: UnitSearch, mixing: NormalEffects, theta: Array) -> Peak | None:
    """Find the peak with enough points for the estimates, and its value with enough for the
    deviance. Only that last step takes more points as the groups grow in number.

    Return None if the limit on points is too low.
    """
    leeway, tries = _leeway(search), Counter[int]()
    first, counts = POINTS[0], list(POINTS)
    if min(batch.counts.shape[2] for batch in search.batches) >= LARGE_GROUP:
        # A large group's posterior is nearly normal. But its information needs the eighth moment,
        # so the fit, which takes the second of the counts, must have 5 points or more.
        first, counts = 3, sorted([4, 6, *counts])
    peak = climb(search, mixing, theta, Rule(first), 0.3 * leeway)
    while True:
        if (found := _enough_points(search, peak, counts, _AGREEMENT * leeway)) is None:
            return None
        counts, value = found
        peak = climb(search, peak.mixing, peak.theta, Rule(counts[1]))
        if peak.converged and peak.value - value < 0.5 * leeway:
            break
        # The fit failed or moved far, so check the quadrature's accuracy again. After two tries
        # with one number of points, use more.
        tries[counts[1]] += 1
        counts = counts[1:] if tries[counts[1]] == 2 else counts
    if leeway == 1:
        return peak
    if (found := _enough_points(search, peak, counts, _AGREEMENT)) is None:
        return None
    mixing = replace(peak.mixing, rule=Rule(found[0][1]))
    return replace(peak, mixing=mixing, height=peak.height._replace(value=found[1]))


def _enough_points(
    search: UnitSearch, peak: Peak, counts: list[int], gap: float
) -> tuple[list[int], float] | None:
    """Drop leading numbers of points until the first three agree in the deviance. Also return the
    log-likelihood with the second.

    The error swings in sign as points are added, so two numbers alone may agree by chance.
    """

    @cache
    def value_at(count: int) -> float:
        return search.height(replace(peak.mixing, rule=Rule(count)), peak.theta, False).value

    for at in range(len(counts) - 2):
        if not is_within_limit(counts[at + 2], peak.mixing.dimensions):
            break
        if all(2 * np.ptp([value_at(n) for n in counts[at : at + k]]) < gap for k in (2, 3)):
            return counts[at:], value_at(counts[at + 1])
    return None


def by_draws(
    search: UnitSearch, mixing: NormalEffects, theta: Array, seed: int, count: int | None
) -> Peak:
    """Find the peak with enough draws for the estimates, and then its value with enough for that.

    The user's own `count` is taken as it is.
    """
    peak = climb(search, mixing, theta, Rule(min(_FIRST_DRAWS, count or _FIRST_DRAWS), seed), 1.0)
    if count is not None:
        peak = climb(search, peak.mixing, peak.theta, Rule(count, seed), 1e-3)
        if not peak.converged:
            raise MultinomialError("The fit did not converge with so few draws. Leave draws out.")
        return _at_boundary(peak)
    count, failures = 4 * _FIRST_DRAWS, 0
    while True:
        peak = climb(search, peak.mixing, peak.theta, Rule(count, seed), 1.0)
        for _ in range(10):
            if (excess := _excess_noise(peak)) > 1 or peak.is_precise:
                break
            peak = climb(search, peak.mixing, peak.theta, Rule(count, seed), 0.1)
        if peak.converged and excess <= 1:
            break
        if (failures := failures + (not peak.converged)) > 2:
            raise MultinomialError(
                "The fit did not converge: the data say too little about some random effect. Make "
                "fewer coefficients random."
            )
        count = _more(count, excess)
    peak = _at_boundary(peak)
    while (excess := peak.height.noise**0.5 / _VALUE_NOISE) > 1:
        mixing = replace(peak.mixing, rule=Rule(count := _more(count, excess, most=32), seed))
        value, noise, *_ = search.height(mixing, peak.theta, derivatives=False)
        peak = replace(peak, mixing=mixing, height=peak.height._replace(value=value, noise=noise))
    return peak


def _more(count: int, excess: float, most: int = 4) -> int:
    """Return the draws that should shrink an error so many times, if it goes with n^(-2/3)."""
    if count >= limits.DRAWS:
        raise MultinomialError(
            f"With {count:,} draws, the integral over the random effects is still not accurate. "
            "Make fewer coefficients random, or accept a larger error with draws=4096, say. The "
            "summary then gives it."
        )
    factor = 2 ** np.ceil(np.log2(np.clip(excess**1.5, 2, most)))
    return min(int(count * factor), limits.DRAWS)


def _excess_noise(peak: Peak) -> float:
    """Return the most by which the noise in an estimate, or in its error, is over what is allowed.

    That is of the predictor's parameters and the effects' variances. A variance that is not clear
    of 0 has too flat a likelihood for a steady error.
    """
    mixing, height, root = peak.mixing, peak.height, peak.root
    loadings, first = mixing.loadings(peak.theta), len(peak.theta) - mixing.size
    of_variances = 2 * (mixing.directions * loadings).sum(axis=2).T @ root[first:]
    roots = np.vstack([root[:first], of_variances])
    errors = np.linalg.norm(roots, axis=1)
    # Each row turns a change in the gradient into that of an estimate, in standard errors.
    moves = roots @ root.T @ peak.free / errors.clip(1e-300)[:, None]
    of_estimates = np.vecdot(moves @ height.score_noise, moves)
    of_errors = (np.vecdot(moves @ height.information_errors, moves) ** 2).sum(axis=0) / 4
    of_errors[first:] *= (loadings**2).sum(axis=1) > errors[first:]
    return max(of_estimates.max() ** 0.5 / _ESTIMATE_NOISE, of_errors.max() ** 0.5 / _ERROR_NOISE)


def _at_boundary(peak: Peak) -> Peak:
    """Set to 0 the loadings on any u that are within the draws' accuracy of it."""
    theta, mixing = peak.theta.copy(), peak.mixing
    own, information = mixing.own(theta), peak.height.information[-mixing.size :, -mixing.size :]
    for on_axis in mixing.directions.any(axis=1).T:
        if abs((own * on_axis) @ information @ (own * on_axis)) < 0.1**2:
            own[on_axis] = 0
    return replace(peak, theta=theta)
