"""Each column of a spline as a sum of powers, which start at its knots."""

import math
from collections.abc import Iterator

import numpy as np

from multinomial.numerics import Array

# A weight, the point that a power is measured from, the power, and whether it is 0 below there.
Power = tuple[float, float, int, bool]


def b_spline_powers(knots: Array, weights: Array, degree: int, natural: bool) -> Iterator[Power]:
    """Write one combination of B-splines as its first piece, plus what changes at each knot.

    Where the m-th derivative jumps by d at t, the change is d / m! times max(x - t, 0)^m.
    """
    from scipy.interpolate import BSpline

    spline, points = BSpline(knots, weights, degree), np.unique(knots)
    orders = range(degree + 1)
    # Each piece's coefficients, in powers of the distance from its start.
    pieces = np.array([spline(points, nu=m) / math.factorial(m) for m in orders]).T
    first, starts = pieces[0].copy(), points if natural else points[:-1]
    if natural:  # straight beyond both ends
        first[2:] = pieces[-1, 2:] = 0
    found = [(first[m], points[0], m, False) for m in orders]
    before, origin = first, points[0]
    for point, piece in zip(starts, pieces, strict=False):
        moved = [
            sum(math.comb(k, m) * before[k] * (point - origin) ** (k - m) for k in orders[m:])
            for m in orders
        ]
        # At a knot that is given r times, only the last r derivatives can jump.
        repeats = np.count_nonzero(knots == point) if points[0] < point < points[-1] else 1
        found += [(piece[m] - moved[m], point, m, True) for m in orders[-int(repeats) :]]
        before, origin = piece, point
    # A column is at most 1 within the knots, so anything far smaller is rounding error.
    return (each for each in found if abs(each[0]) * np.ptp(points) ** each[2] > 1e-12)


def restricted_cubic_powers(knots: Array, at: int) -> list[Power]:
    """Write the cubic of one knot, as `formula.bases.restricted_cubics` defines it."""
    t, (a, b) = knots[at], knots[-2:]
    weights = np.array([1, -(b - t) / (b - a), (a - t) / (b - a)]) / (b - knots[0]) ** 2
    return [(weight, point, 3, True) for weight, point in zip(weights, (t, a, b), strict=True)]
