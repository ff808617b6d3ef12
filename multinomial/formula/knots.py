"""Where Harrell puts the knots of a restricted cubic spline (Regression Modeling Strategies)."""

import numpy as np

from multinomial.errors import MultinomialError
from multinomial.numerics import Array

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
