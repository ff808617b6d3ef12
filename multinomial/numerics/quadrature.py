"""Points and weights for averaging over a standard normal vector."""

from functools import cache

import numpy as np
from scipy import special

from multinomial.numerics import Array


@cache
def hermite_grid(n_points: int, dimensions: int) -> tuple[Array, Array]:
    """Return a Gauss-Hermite product grid, as J x q points and J weights that sum to 1.

    Its corners are cut off. They hold a share of the weight that falls as the points increase.
    """
    points, weights = special.roots_hermitenorm(n_points)
    weights, dropped = weights / weights.sum(), 10.0 ** -min(1 + 0.6 * n_points, 60)
    grid, products = np.empty((1, 0)), np.ones(1)
    for _ in range(dimensions):
        grid = np.column_stack([grid.repeat(n_points, axis=0), np.tile(points, len(grid))])
        products = np.outer(products, weights).ravel()
        ascending = np.sort(products)
        least = ascending[np.searchsorted(ascending.cumsum(), dropped / dimensions)]
        kept = products >= least * (1 - 1e-9)  # equal weights go together, to keep the symmetry
        grid, products = grid[kept], products[kept]
    return grid, products / products.sum()


@cache
def averaging_grid(dimensions: int) -> tuple[Array, Array]:
    """Return a grid for the mean of a probability, which needs no adapting to a group."""
    if dimensions <= 2:
        # The trapezoid rule converges faster than Gauss's when the normal is wide.
        axis = np.linspace(-6, 6, 81 if dimensions == 1 else 31)
        grid = np.stack(np.meshgrid(*[axis] * dimensions), axis=-1).reshape(-1, dimensions)
        grid = grid[(grid**2).sum(axis=1) <= 36.01]
        weights = np.exp(-(grid**2).sum(axis=1) / 2)
        return grid, weights / weights.sum()
    from scipy.stats import qmc

    half = special.ndtri(qmc.Sobol(dimensions, seed=0).random_base2(11))
    # Mirrored and whitened, the points have exactly the normal's first three moments.
    half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
    return np.vstack([half, -half]), np.full(2 * len(half), 0.5 / len(half))
