"""Points and weights for averaging over a standard normal vector."""

from functools import cache, lru_cache

import numpy as np
from scipy import special

from multinomial.numerics import Array

# A logistic with this scale is about as wide as the standard normal.
_LOGISTIC_SCALE = 0.6


@cache
def hermite_grid(n_points: int, dimensions: int, finely: bool = False) -> tuple[Array, Array]:
    """Return a Gauss-Hermite product grid, as J x q points and J weights that sum to 1.

    Its corners are cut off. They hold a share of the weight that falls as the points increase,
    and is far less if they are cut `finely`.
    """
    points, weights = special.roots_hermitenorm(n_points)
    weights, dropped = weights / weights.sum(), 10.0 ** -min(1 + 8 * finely + 0.6 * n_points, 100)
    grid, products = np.empty((1, 0)), np.ones(1)
    for _ in range(dimensions):
        grid = np.column_stack([grid.repeat(n_points, axis=0), np.tile(points, len(grid))])
        products = np.outer(products, weights).ravel()
        ascending = np.sort(products)
        least = ascending[np.searchsorted(ascending.cumsum(), dropped / dimensions)]
        kept = products >= least * (1 - 1e-9)  # equal weights go together, to keep the symmetry
        grid, products = grid[kept], products[kept]
    return grid, products / products.sum()


@lru_cache(4)
def draws(count: int, dimensions: int, seed: int) -> tuple[Array, Array, Array]:
    """Return B x q x `count` sets of points for a normal's mean, the logarithms of their weights
    over its density, and some q x q rotations for them.

    The points are logistic, since tails heavier than any normal's keep the weights bounded. The
    sets are consecutive runs of one scrambled Sobol sequence, so their errors cancel. Each point is
    followed by its mirror image.
    """
    from scipy.stats import qmc  # slow to import

    generator, n_sets = np.random.default_rng([seed, count]), min(max(2**19 // count, 8), 64)
    uniform = qmc.Sobol(dimensions, rng=generator).random(n_sets * count // 2).clip(1e-12)
    uniform = uniform.reshape(n_sets, -1, dimensions).mT
    below, above = np.log(uniform, dtype=np.float32), np.log(1 - uniform, dtype=np.float32)
    half = _LOGISTIC_SCALE * (below - above)
    points = np.stack([half, -half], axis=-1).reshape(n_sets, dimensions, count)
    constant = dimensions * np.log(_LOGISTIC_SCALE / np.sqrt(2 * np.pi)) - np.log(count)
    logs = (float(constant) - (below + above).sum(axis=1)).repeat(2, axis=1)
    # Their number is prime, so each meets every set.
    turns, upper = np.linalg.qr(generator.normal(size=(61, dimensions, dimensions)))
    return points, logs, turns * np.sign(np.einsum("bii->bi", upper))[:, None]


def averaging_grid(spreads: Array, most_power: int) -> tuple[Array, Array]:
    """Return J x q points and their weights for the mean of a probability, which suit every row.

    Along an axis that `spreads` log-odds by s, the trapezoid rule with steps of h errs by about
    exp(-2π² / (s h)). So s h stays under 1.2, and h under 2/3 for the normal's own sake. Over two
    dimensions there are quasi-random points: at most 2 to the `most_power`.
    """
    steps = np.ceil(np.hypot(1.5, spreads / 1.2)).astype(int)
    if len(steps) <= 2:
        return _trapezoid(tuple(steps))
    return _quasi_random(len(steps), min(max(9 + steps.max(), 12), most_power))


@lru_cache(16)
def _trapezoid(steps_per_unit: tuple[int, ...]) -> tuple[Array, Array]:
    """The trapezoid rule converges faster than Gauss's when the normal is wide."""
    axes = [np.linspace(-6, 6, 12 * steps + 1) for steps in steps_per_unit]
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))
    grid = grid[(grid**2).sum(axis=1) <= 36.01]
    weights = np.exp(-(grid**2).sum(axis=1) / 2)
    return grid, weights / weights.sum()


@lru_cache(16)
def _quasi_random(dimensions: int, power: int) -> tuple[Array, Array]:
    from scipy.stats import qmc

    half = special.ndtri(qmc.Sobol(dimensions, seed=0).random_base2(power - 1))
    # Mirrored and whitened, the points have exactly the normal's first three moments.
    half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
    return np.vstack([half, -half]), np.full(2 * len(half), 0.5 / len(half))
