"""Profile-likelihood intervals, for ordinary and Firth fits."""

from collections.abc import Callable

import numpy as np

from multinomial import progress
from multinomial.errors import MultinomialError
from multinomial.estimators.fit import Fit
from multinomial.estimators.maximum import maximum_likelihood, null_start
from multinomial.families.likelihood import Likelihood
from multinomial.inference.analysis import Analysis
from multinomial.inference.distributions import critical_value
from multinomial.inference.quantities import Status, parameters_of
from multinomial.numerics import Array
from multinomial.numerics.newton import Point

_MOST_WIDENINGS = 40


def profile_intervals(analysis: Analysis, alpha: float) -> Array:
    """Return the low and the high end for each parameter.

    An end is where the root of twice the fall in the profiled objective reaches z.
    """
    analysis.require_likelihood_ratios("A profile interval")
    fit = analysis.fit
    fit.require_independent("A profile interval")
    if fit.approximate:
        raise MultinomialError('A profile interval needs the exact fit: use method="newton".')
    target, likelihood = float(critical_value(alpha)), analysis.likelihood()
    status = parameters_of(fit).status
    ends = np.full((len(status), 2), np.nan)
    with progress.task("Profiling", fit.options.progress, "coefficient", len(status)):
        for place in range(len(status)):
            raw = fit.parameters.contrasts(np.eye(1, len(status), place))
            contrast = fit.solution.basis.working_contrasts(raw)[0]
            if status[place] in (Status.OK, Status.SEPARATED):
                find = _two_sided if status[place] == Status.OK else _one_sided
                ends[place] = find(fit, likelihood, contrast, target)
            progress.advance("coefficient")
    return ends


def _root_deviance(fit: Fit, point: Point) -> float:
    return float(np.sqrt(max(2 * (fit.solution.objective - point.value), 0)))


def _towards(fit: Fit, contrast: Array) -> Array:
    """Return a move that raises a parameter by 1, and keeps to the model.

    Thresholds that could cross all move together.
    """
    move, n_equations = contrast, fit.n_classes - 1
    if fit.family.can_cross:
        move = np.tile(contrast.reshape(n_equations, -1).sum(axis=0), n_equations)
    move = move if fit.restriction is None else fit.restriction.free_part(move)
    return move / (contrast @ move)


def _two_sided(fit: Fit, likelihood: Likelihood, contrast: Array, target: float) -> list[float]:
    solution = fit.solution
    assert solution.covariance is not None
    along = solution.covariance.matrix @ contrast
    along /= np.sqrt(contrast @ along)  # one standard error, with the others following
    if fit.family.can_cross:
        along = _towards(fit, contrast) * (contrast @ along)
    fixed = contrast[:, None] / np.linalg.norm(contrast)
    ends = []
    for move in (-along, along):
        origin, shortfall, first = solution.working, -target, target
        while True:
            end = _walk(fit, likelihood, origin, move, fixed, target, shortfall, first)
            peak = end if end is None else fit.objective.highest(likelihood, end, fixed)
            if peak is None or peak is end:
                break
            origin, shortfall, first = peak.coef, _root_deviance(fit, peak) - target, 0.25
        ends.append(np.nan if end is None else float(contrast @ end.coef))
    return ends


def _walk(
    fit: Fit,
    likelihood: Likelihood,
    origin: Array,
    move: Array,
    fixed: Array,
    target: float,
    shortfall: float,
    first: float,
) -> Point | None:
    """Follow the profile from `origin` until the root of its deviance reaches `target`."""
    inside = {0.0: origin}
    points: dict[float, Point] = {}

    def excess(distance: float) -> float:
        near = max(known for known in inside if known <= distance)
        start = inside[near] + (distance - near) * move
        points[distance] = fit.objective.climb(likelihood, start, fixed)
        found = _root_deviance(fit, points[distance]) - target
        if found < 0:
            inside[distance] = points[distance].coef
        return found

    distance = _crossing(excess, shortfall, first)
    return None if np.isnan(distance) else points[min(points, key=lambda d: abs(d - distance))]


def _one_sided(fit: Fit, likelihood: Likelihood, contrast: Array, target: float) -> list[float]:
    """Bound a coefficient that separation leaves free, on the side where the data do.

    If holding it at 0 leaves the same cells separated, it is free on both sides.
    Otherwise every separating direction moves it the same way.
    """
    limit = fit.solution.limit
    assert limit is not None
    unit = contrast / np.linalg.norm(contrast)
    origin, way_up = null_start(likelihood, fit.solution.basis.constant), _towards(fit, unit)
    origin = origin - (unit @ origin) * way_up
    held = maximum_likelihood(likelihood, origin, unit[:, None])[1]
    if held is not None and not likelihood.rows.sum(
        lambda block: int((held.removed(block) != limit.removed(block)).sum())
    ):
        return [-np.inf, np.inf]
    outward = way_up * np.sign(unit @ limit.direction)

    def excess(position: float) -> float:
        found = fit.objective.climb(likelihood, origin + position * outward, unit[:, None])
        return _root_deviance(fit, found) - target

    at_zero = excess(0)
    way = 1 if at_zero > 0 else -1
    distance = _crossing(lambda d: -way * excess(way * d), -abs(at_zero), 0.5)
    end = way * distance * (contrast @ outward)
    return [end, np.inf] if contrast @ outward > 0 else [-np.inf, end]


def _crossing(function: Callable[[float], float], at_zero: float, first: float) -> float:
    """Find where a function that is negative at 0 turns positive, trying `first` first."""
    from scipy.optimize import brentq

    known, near, far = {0.0: at_zero}, 0.0, first

    def remembered(distance: float) -> float:
        if distance not in known:
            known[distance] = function(distance)
        return known[distance]

    for _ in range(_MOST_WIDENINGS):
        if remembered(far) >= 0:
            return float(brentq(remembered, near, far, xtol=1e-8))
        near, far = far, 1.5 * far
    return np.nan
