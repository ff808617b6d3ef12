"""Formula functions that rescale a number or expand it into a basis."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg

from multinomial import limits
from multinomial.errors import MultinomialError
from multinomial.formula.nodes import (
    DataSummaries,
    Node,
    apply,
    columns_of,
    is_given,
    number_settings,
    operation,
    setting,
    whole_setting,
)
from multinomial.formula.values import Matrix, Value, numbers
from multinomial.numerics import Array


def _numbered(columns: Array) -> Matrix:
    return Matrix(columns, tuple(str(place + 1) for place in range(len(columns))))


@operation
def scaled(value: Value, centre: float, spread: float) -> Array:
    return (numbers(value) - centre) / spread


def scale(
    summaries: DataSummaries, x: Node, center: Any = True, scale: Any = True, ddof: Any = 1
) -> Node:
    centre, spread = setting(center, "center"), setting(scale, "scale")
    if not isinstance(centre, int | float) or not isinstance(spread, int | float):
        raise MultinomialError("center and scale must be TRUE, FALSE or numbers")
    if isinstance(centre, bool):
        centre = summaries.mean(x) if centre else 0.0
    if isinstance(spread, bool):
        lost = whole_setting(ddof, "ddof", 0, 1)
        spread = summaries.spread(x, centre, lost) if spread else 1.0
    if spread == 0:
        raise MultinomialError("it is constant, so it can't be scaled")
    return apply(scaled, x, state=(centre, spread))


def center(summaries: DataSummaries, x: Node) -> Node:
    return scale(summaries, x, scale=False)


def standardize(
    summaries: DataSummaries, x: Node, center: Any = True, rescale: Any = True, ddof: Any = 0
) -> Node:
    """patsy's version, which divides by n where R's `scale` divides by n - 1."""
    spread = summaries.spread(x, summaries.mean(x), whole_setting(ddof, "ddof", 0, 1))
    return scale(summaries, x, center, spread if setting(rescale, "rescale") else False)


@operation
def raw_powers(value: Value, degree: int) -> Matrix:
    return _numbered(numbers(value) ** np.arange(1, degree + 1)[:, None])


def _monic_polynomials(x: Array, centres: Sequence[float], norms: Sequence[float]) -> list[Array]:
    """Apply the recurrence p[k+1] = (x - a[k]) p[k] - n[k] / n[k-1] p[k-1], from p[0] = 1."""
    found = [np.zeros(len(x)), np.ones(len(x))]
    for k, centre in enumerate(centres):
        found.append((x - centre) * found[-1] - norms[k] / norms[k - 1] * found[-2])
    return found[1:]


@operation
def polynomials(value: Value, centres: Sequence[float], norms: Sequence[float]) -> Matrix:
    columns = _monic_polynomials(numbers(value), centres[:-1], norms)[1:]
    return _numbered(np.array(columns) / np.sqrt(norms[1:])[:, None])


def poly(summaries: DataSummaries, x: Node, degree: Any = 1, raw: Any = False) -> Node:
    degree = whole_setting(degree, "degree", 1, 20)
    if setting(raw, "raw"):
        return apply(raw_powers, x, state=(degree,))
    few = summaries.total(
        x, lambda v: np.unique(v)[: degree + 1], lambda a, b: np.union1d(a, b)[: degree + 1]
    )
    if len(few) <= degree:
        raise MultinomialError("degree must be less than the number of distinct values")
    # For orthogonal polynomials, n[k] = sum(p[k]^2) and a[k] = sum(x p[k]^2) / n[k].
    centres: list[float] = []
    norms: list[float] = []

    def moments(values: Array) -> tuple[float, float]:
        newer = _monic_polynomials(values, centres, norms)[-1]
        return float(values @ newer**2), float(newer @ newer)

    for _ in range(degree + 1):
        weighted, norm = summaries.total(x, moments)
        if not 0 < norm < np.inf:
            raise MultinomialError("its powers are out of range; rescale it")
        centres.append(weighted / norm)
        norms.append(norm)
    # Each imputation's columns have about unit length, and not those of all of them together.
    norms = [norm / summaries.source.copies for norm in norms]
    return apply(polynomials, x, state=(tuple(centres), tuple(norms)))


@operation
def spline_columns(
    value: Value, knots: Array, weights: Array, degree: int, straight_beyond: Array | None
) -> Matrix:
    """Evaluate combinations of B-splines. A natural spline is linear beyond its boundary."""
    from scipy.interpolate import BSpline

    x, spline = numbers(value), BSpline(knots, weights, degree)
    if straight_beyond is None:
        return _numbered(spline(x).T)
    inside = x.clip(*straight_beyond)
    return _numbered(spline(inside).T + (x - inside) * spline(inside, nu=1).T)


def _b_splines(
    summaries: DataSummaries, x: Node, df: Any, knots: Any, boundary: Any, degree: int, fixed: int
) -> tuple[Any, Array]:
    """Return the B-spline basis and its boundary knots. It has `df - fixed` inner knots."""
    from scipy.interpolate import BSpline

    given = is_given(boundary)
    ends = np.sort(number_settings(boundary, "Boundary.knots") if given else summaries.extremes(x))
    inner = np.sort(number_settings(knots, "knots")) if is_given(knots) else np.empty(0)
    if is_given(df) and not is_given(knots):
        count = whole_setting(df, "df", fixed, limits.BASIS_COLUMNS) - fixed
        if count and len(ends) == 2:
            values = summaries.sorted_values(x, "give knots= instead of df=")
            values = values[(ends[0] <= values) & (values <= ends[1])]
            inner = np.quantile(values, np.linspace(0, 1, count + 2)[1:-1]) if len(values) else ends
    usable = len(ends) == 2 and np.isfinite(ends).all() and ends[0] < ends[1]
    if not usable or len(inner) > limits.BASIS_COLUMNS:
        raise MultinomialError(
            f"it needs two distinct boundary knots and at most {limits.BASIS_COLUMNS} others"
        )
    if not ((ends[0] < inner) & (inner < ends[1])).all():
        raise MultinomialError(
            f"its knots must lie strictly between {ends[0]:g} and {ends[1]:g}; with many "
            "tied values, lower df or give knots="
        )
    padded = np.concatenate([[ends[0]] * (degree + 1), inner, [ends[1]] * (degree + 1)])
    return BSpline(padded, np.eye(len(inner) + degree + 1), degree), ends


def bs(
    summaries: DataSummaries,
    x: Node,
    df: Any = None,
    knots: Any = None,
    degree: Any = 3,
    intercept: Any = False,
    boundary_knots: Any = None,
    include_intercept: Any = False,
) -> Node:
    degree = whole_setting(degree, "degree", 1, 20)
    whole = bool(setting(intercept, "intercept") or setting(include_intercept, "intercept"))
    spline, _ = _b_splines(summaries, x, df, knots, boundary_knots, degree, degree + whole)
    return apply(spline_columns, x, state=(spline.t, spline.c[:, 1 - whole :], degree, None))


def ns(
    summaries: DataSummaries,
    x: Node,
    df: Any = None,
    knots: Any = None,
    intercept: Any = False,
    boundary_knots: Any = None,
) -> Node:
    """Natural splines: the cubic ones that have no curvature at the boundary."""
    whole = bool(setting(intercept, "intercept"))
    spline, ends = _b_splines(summaries, x, df, knots, boundary_knots, 3, 1 + whole)
    curvature = spline(ends, nu=2)[:, 1 - whole :]
    straight = linalg.qr(curvature.T)[0][:, 2:]
    return apply(spline_columns, x, state=(spline.t, spline.c[:, 1 - whole :] @ straight, 3, ends))


@operation
def restricted_cubics(value: Value, knots: Array, name: str) -> Matrix:
    """Evaluate x and, for all but the last two knots t, a cubic that is linear beyond them.

    With c(t) = max(x - t, 0)^3 and the last two knots a < b, that cubic is
    c(t) - c(a) (b - t) / (b - a) + c(b) (a - t) / (b - a). Dividing by the square of the knots'
    range gives it the unit of x.
    """
    x, t, (a, b) = numbers(value), knots[:-2, None], knots[-2:]
    cubes = np.maximum(x - knots[:, None], 0) ** 3
    cubics = cubes[:-2] - (cubes[-2] * (b - t) - cubes[-1] * (a - t)) / (b - a)
    suffixes = tuple(name + "'" * place for place in range(len(knots) - 1))
    return Matrix(np.vstack([x, cubics / (b - knots[0]) ** 2]), suffixes)


def rcs(summaries: DataSummaries, x: Node, parms: Any = None, *, knots: Any = None) -> Node:
    """Restricted cubic splines, as in rms. `parms` is the number of knots, or the knots."""
    if is_given(parms) and is_given(knots):
        raise MultinomialError("its knots are given twice")
    given = knots if is_given(knots) else parms if is_given(parms) else 5
    places = number_settings(given, "knots")
    if len(places) == 1:
        count = whole_setting(given, "the number of knots", 3, limits.BASIS_COLUMNS)
        values = summaries.sorted_values(x, "give the knots, as in rcs(x, c(20, 40, 60))")
        # Thin stacked imputations to the size of one, which the rule for small samples needs.
        copies = summaries.source.copies
        places = harrell_knots(values[copies // 2 :: copies], count)
        if len(places) < 3:
            raise MultinomialError(
                "its values are too few or too tied for three distinct knots; give the knots, "
                "or use factor()"
            )
    places = np.unique(places)
    if not 3 <= len(places) <= limits.BASIS_COLUMNS or not np.isfinite(places).all():
        raise MultinomialError(f"it needs from 3 to {limits.BASIS_COLUMNS} distinct, finite knots")
    return apply(restricted_cubics, x, state=(places, next(iter(columns_of(x)), "")))


# A value is heavily tied if it has this share of the rows.
_TIED = 0.05
_SMALL_SAMPLE = 100


def harrell_knots(x: Array, count: int) -> Array:
    """Place up to `count` knots among sorted values. Ties may leave fewer."""
    if len(x) < 6:
        raise MultinomialError("it needs six values or more to place its knots")
    distinct, sizes = np.unique(x, return_counts=True)
    if len(distinct) <= count + 2:
        return distinct[1:-1]
    # A heap at either end, such as the non-smokers' 0, gets a knot at the value next to it.
    # The other knots are placed among the values beyond that one.
    tied = sizes / len(x) >= _TIED
    low, high = (bool(tied[end] and not tied[1:-1].any()) for end in (0, -1))
    first, last = [distinct[1]] * low, [distinct[-2]] * high
    x = x[(x > max(first, default=-np.inf)) & (x < min(last, default=np.inf))]
    tail = 0.1 if count == 3 else 0.05 if count <= 6 else 0.025
    free = count - low - high
    shares = np.linspace(tail if free > 2 else 0.5, 1 - tail, free)
    knots = np.array([*first, *np.quantile(x, shares), *last])
    if 5 <= len(x) < _SMALL_SAMPLE:
        # The outer quantiles would rest on too few rows, so take the fifth from each end.
        knots[0], knots[-1] = knots[0] if low else x[4], knots[-1] if high else x[-5]
    knots = np.sort(knots)
    return knots[np.diff(knots, prepend=-np.inf) > 1e-12 * np.ptp(knots)]
