"""Points and weights for averaging over a standard normal vector."""

from functools import cache, lru_cache

import numpy as np
from scipy import special

from multinomial.numerics import Array


@cache
def hermite_grid(n_points: int, dimensions: int) -> tuple[Array, Array]:
    """Return a Gauss-Hermite product grid, as J x q points and J weights that sum to 1.

    Its corners are cut off. They hold a share of the weight that falls as the points increase.
    """
    points, weights = special.roots_hermitenorm(n_points)
    weights, dropped = weights / weights.sum(), 10.0 ** -min(1 + 0.6 * n_points, 100)
    grid, products = np.empty((1, 0)), np.ones(1)
    for _ in range(dimensions):
        grid = np.column_stack([grid.repeat(n_points, axis=0), np.tile(points, len(grid))])
        products = np.outer(products, weights).ravel()
        ascending = np.sort(products)
        least = ascending[np.searchsorted(ascending.cumsum(), dropped / dimensions)]
        kept = products >= least * (1 - 1e-9)  # equal weights go together, to keep the symmetry
        grid, products = grid[kept], products[kept]
    return grid, products / products.sum()


def averaging_grid(loadings: Array) -> tuple[Array, Array]:
    """Return a grid for the mean of a probability at K x q loadings, which suits every row.

    Along an axis that moves log-odds by s, the trapezoid rule with steps of h errs by about
    exp(-2π² / (s h)). So s h stays under 1.2, and h under 2/3 for the normal's own sake.
    """
    return _grid(tuple(np.ceil(np.hypot(1.5, np.ptp(loadings, axis=0) / 1.2)).astype(int)))


@lru_cache(16)
def _grid(steps_per_unit: tuple[int, ...]) -> tuple[Array, Array]:
    dimensions = len(steps_per_unit)
    if dimensions <= 2:
        # The trapezoid rule converges faster than Gauss's when the normal is wide.
        axes = [np.linspace(-6, 6, 12 * steps + 1) for steps in steps_per_unit]
        grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, dimensions)
        grid = grid[(grid**2).sum(axis=1) <= 36.01]
        weights = np.exp(-(grid**2).sum(axis=1) / 2)
        return grid, weights / weights.sum()
    from scipy.stats import qmc

    power = int(np.clip(8 + max(steps_per_unit), 11, 16))
    half = special.ndtri(qmc.Sobol(dimensions, seed=0).random_base2(power))
    # Mirrored and whitened, the points have exactly the normal's first three moments.
    half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
    return np.vstack([half, -half]), np.full(2 * len(half), 0.5 / len(half))
