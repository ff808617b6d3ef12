"""Profile-likelihood intervals, for ordinary and Firth fits."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np

from multinomial import progress
from multinomial.fitting.fit import Fit
from multinomial.fitting.maximum_likelihood import maximum_likelihood
from multinomial.fitting.objectives import objective_of
from multinomial.fitting.refits import Refits
from multinomial.models.likelihood import Likelihood
from multinomial.models.status import Status
from multinomial.numerics import Array
from multinomial.numerics.newton import Point
from multinomial.numerics.rows import Block
from multinomial.numerics.solution import Limit

_MOST_WIDENINGS, _MOST_ROUNDS = 40, 12
# Stop when an interval's end moves by under this many standard errors. Newton's method
# converges quadratically, so the error left is about 1e-12.
_LAST_CHANGE = 1e-6


def profile_intervals(refits: Refits, target: float) -> Array:
    """Return the low and the high end for each parameter.

    An end b solves sqrt(2 (maximum - profile log-likelihood at b)) = `target`.
    """
    fit, predictor = refits.fit, refits.predictor
    ends, status = np.full((len(fit.status), 2), np.nan), fit.status
    with progress.task("Profiling", fit.settings.progress, "coefficient", len(status)):
        for batch in refits.batches(len(status), 1):
            places = np.arange(len(status))[batch]
            contrasts = predictor.gradient_of(np.eye(len(places), len(status), batch.start))
            if (finite := status[batch] == Status.OK).any():
                ends[places[finite]] = _two_sided(fit, refits, contrasts[finite], target)
            for place, contrast in zip(places, contrasts, strict=True):
                if status[place] == Status.SEPARATED:
                    ends[place] = _one_sided(fit, refits.likelihood, contrast, target)
                progress.advance("coefficient")
    return ends + predictor.reported(np.zeros(predictor.size))[:, None]


def _root_deviance(fit: Fit, point: Point) -> float:
    return float(np.sqrt(max(2 * (fit.solution.objective - point.value), 0)))


def _towards(fit: Fit, contrast: Array) -> Array:
    """Return a move that raises a parameter by 1.

    Thresholds that could cross all move together.
    """
    move, predictor = contrast, cast(Any, fit.model.predictor)
    if fit.model.family.can_cross:
        coefficients = predictor.expand(contrast)
        move = predictor.reduce(np.broadcast_to(coefficients.sum(axis=0), coefficients.shape))
    return move / (contrast @ move)


def _two_sided(fit: Fit, refits: Refits, contrasts: Array, target: float) -> Array:
    """Find all the ends by Newton's method. Use bracketing where that fails, or where Firth's
    objective has a higher local maximum."""
    likelihood, contrasts = refits.likelihood, contrasts.repeat(2, axis=0)
    moves = contrasts @ fit.covariance
    # ±V c / sqrt(c' V c) moves c'θ by one standard error, along the Wald profile.
    moves /= (np.sqrt(np.vecdot(contrasts, moves)) * np.resize([-1, 1], len(moves)))[:, None]
    held = (contrasts / np.linalg.norm(contrasts, axis=1, keepdims=True))[..., None]

    def walk(at: int, origin: Array, shortfall: float, first: float) -> Point | None:
        move = moves[at]
        if fit.model.family.can_cross:
            move = _towards(fit, contrasts[at]) * (contrasts[at] @ move)
        return _bracketed_end(fit, likelihood, origin, move, held[at], target, shortfall, first)

    ends = _newton_ends(fit, refits, moves, held, target)
    for at in set(range(len(moves))) - ends.keys():
        ends[at] = walk(at, fit.solution.theta, -target, target)
    unsure = sorted(ends)
    while unsure := [at for at in unsure if ends[at] is not None]:
        peaks = objective_of(fit.model.penalty).highest(
            likelihood, [ends[at] for at in unsure], held[unsure]
        )
        higher = {at: peak for at, peak in zip(unsure, peaks, strict=True) if peak is not ends[at]}
        for at, peak in higher.items():
            ends[at] = walk(at, peak.coef, _root_deviance(fit, peak) - target, 0.25)
        unsure = list(higher)
    found = [np.nan if ends[at] is None else c @ ends[at].coef for at, c in enumerate(contrasts)]
    return np.reshape(found, (-1, 2))


def _newton_ends(
    fit: Fit, refits: Refits, moves: Array, held: Array, target: float
) -> dict[int, Any]:
    """Return the ends that Newton's method reaches, by their numbers.

    At a distance t along a move, the root deviance r has the slope -gradient' move / r.
    """
    origin, top = fit.solution.theta, fit.solution.objective
    ends, sets, distances = {}, np.arange(len(moves)), np.full(len(moves), target)
    starts = origin + target * moves
    for _ in range(_MOST_ROUNDS):
        climbs = refits.holding(held[sets], starts)
        with np.errstate(all="ignore"):
            roots = np.sqrt(2 * (top - climbs.values))
            slopes = -np.vecdot(climbs.points.gradient, moves[sets]) / roots
            changes = ((target - roots) / slopes).clip(-distances / 2, distances / 2)
        changes[~(slopes > 0)] = np.nan
        # The next start lies on the line from the estimate through this point.
        travelled = climbs.points.coef + climbs.steps - origin
        starts = origin + travelled * (1 + changes / distances)[:, None]
        for at in np.flatnonzero(np.abs(changes) < _LAST_CHANGE).tolist():
            point = climbs.points.one(at)
            ends[int(sets[at])] = replace(point, coef=starts[at], value=top - target**2 / 2)
        going = np.abs(changes) >= _LAST_CHANGE
        sets, distances, starts = sets[going], (distances + changes)[going], starts[going]
        if not len(sets):
            break
    return ends


def _bracketed_end(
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
        points[distance] = objective_of(fit.model.penalty).climb(likelihood, start, fixed)
        found = _root_deviance(fit, points[distance]) - target
        if found < 0:
            inside[distance] = points[distance].coef
        return found

    distance = _first_root(excess, shortfall, first)
    return None if np.isnan(distance) else points[min(points, key=lambda d: abs(d - distance))]


def _one_sided(fit: Fit, likelihood: Likelihood, contrast: Array, target: float) -> list[float]:
    """Bound a coefficient that separation leaves free, on the side where the data do.

    If holding it at 0 leaves the same cells separated, it is free on both sides.
    Otherwise every separating direction moves it the same way.
    """
    limit = fit.solution.limit
    assert limit is not None
    unit = contrast / np.linalg.norm(contrast)
    origin, way_up = likelihood.null_start(), _towards(fit, unit)
    origin = origin - (unit @ origin) * way_up
    held = maximum_likelihood(likelihood, origin, unit[:, None])[1]
    predictor, family = likelihood.predictor, likelihood.family

    def differing(block: Block) -> int:
        ours, theirs = (
            family.settled(block, predictor.change(block.x, each.direction))
            for each in (limit, cast(Limit, held))
        )
        return int((ours != theirs).sum())

    if held is not None and not likelihood.rows.sum(differing):
        return [-np.inf, np.inf]
    outward = way_up * np.sign(unit @ limit.direction)

    def excess(position: float) -> float:
        found = objective_of(fit.model.penalty).climb(
            likelihood, origin + position * outward, unit[:, None]
        )
        return _root_deviance(fit, found) - target

    at_zero = excess(0)
    way = 1 if at_zero > 0 else -1
    distance = _first_root(lambda d: -way * excess(way * d), -abs(at_zero), 0.5)
    end = way * distance * (contrast @ outward)
    return [end, np.inf] if contrast @ outward > 0 else [-np.inf, end]


def _first_root(function: Callable[[float], float], at_zero: float, first: float) -> float:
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
