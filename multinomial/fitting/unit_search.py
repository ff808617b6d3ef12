"""Newton's method on the likelihood of a mixing's units, which need not be concave."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from multinomial import progress
from multinomial.models.family import Family
from multinomial.models.mixing import Mixing
from multinomial.models.units import Batch, Part
from multinomial.numerics import Array
from multinomial.numerics.blocks import LocalBlocks
from multinomial.numerics.newton import Quadratic

CONVERGED, _LONGEST_STEP = 1e-7, 0.9


class Height(NamedTuple):
    """The objective and its derivatives. If they are simulated, `noise` is the variance of the
    first's error, and the last two are those of `Derivatives`."""

    value: float
    noise: float
    gradient: Any = 0.0
    information: Any = 0.0
    score_noise: Any = 0.0
    information_errors: Any = 0.0


@dataclass(frozen=True)
class Peak:
    """Where a search ended. The derivatives in `height` are along the `free` directions of θ."""

    mixing: Any
    theta: Array
    height: Height
    free: Array
    converged: bool
    # Whether the last step was so short that the information before it still holds.
    is_precise: bool = False

    @property
    def value(self) -> float:
        return self.height.value

    @property
    def root(self) -> Array:
        """R, with R R' the covariance of θ. Directions with no information get no variance, such
        as the rotations of singular loadings, which leave the likelihood unchanged."""
        sizes, axes = linalg.eigh(self.height.information)
        kept = sizes > 1e-9 * sizes[-1]
        return self.free @ axes[:, kept] / np.sqrt(sizes[kept])


def parts_of(
    batches: list[Batch], family: Family, mixing: Mixing, theta: Array
) -> LocalBlocks[Any]:
    def part(batch: Batch) -> Part:
        progress.advance()
        with np.errstate(all="ignore"):  # a trial step may leave the model's range
            return mixing.part(batch, family, theta)

    return LocalBlocks(batches, part)


@dataclass(frozen=True)
class UnitSearch:
    """The predictor's parameters may move along the columns of `moving`, and have a `penalty`."""

    batches: list[Batch]
    family: Family
    moving: Array
    penalty: Quadratic | None = None

    @property
    def n_units(self) -> int:
        return sum(len(batch.numbers) for batch in self.batches)

    def free(self, mixing: Mixing) -> Array:
        return linalg.block_diag(self.moving, np.eye(mixing.size))

    def height(self, mixing: Mixing, theta: Array, derivatives: bool = True) -> Height:
        def sums(part: Part) -> tuple[Any, ...]:
            with np.errstate(all="ignore"):
                found = part.derivatives() if derivatives else ()
                return part.value, part.noise, *found

        value, noise, *found = parts_of(self.batches, self.family, mixing, theta).sum(sums)
        if not np.isfinite(value) or not all(np.isfinite(each).all() for each in found):
            return Height(-np.inf, 0)
        own = slice(len(self.moving))
        cost, pull = (0, 0) if self.penalty is None else self.penalty.at(theta[own])
        if not derivatives:
            return Height(value - cost, noise)
        (gradient,), (information,), *errors = found
        if self.penalty is not None:
            gradient[own] -= pull
            information[own, own] += self.penalty.matrix
        free = self.free(mixing)
        matrices = (free.T @ e @ free if np.ndim(e) else e for e in (information, *errors))
        return Height(value - cost, noise, gradient @ free, *matrices)

    def climb(
        self, mixing: Mixing, theta: Array, enough: float = CONVERGED, slack: float = 1e-9
    ) -> Peak:
        """Take Newton steps until the decrement is `enough`. Each curvature counts by its size,
        whatever its sign.

        The gradient is the integral's and not its approximation's, so a step may lose `slack`, and
        any noise of the draws.
        """
        mixing, theta = mixing.canonical(theta)
        here, free = self.height(mixing, theta), self.free(mixing)
        for _ in range(100 * np.isfinite(here.value)):
            sizes, axes = linalg.eigh(here.information)
            step = axes @ (here.gradient @ axes / np.abs(sizes).clip(1e-10 * sizes[-1]))
            move, decrement = free @ step, here.gradient @ step
            move /= max(1, np.abs(move / (np.abs(theta) / 4).clip(1)).max() / _LONGEST_STEP)
            is_precise = decrement < 1e-4 or (decrement < 0.1 and np.abs(move).max() < 0.008)
            top = here._replace(value=here.value + decrement / 2)
            peak, least = (
                Peak(mixing, theta + move, top, free, True, is_precise),
                here.value - slack,
            )
            least -= 3 * here.noise**0.5
            if decrement < enough:
                if sizes[0] > -1e-2:
                    return peak
                # A saddle: loadings of 0, say, have no gradient even when larger ones are better.
                move, least = free @ axes[:, 0] / 2, here.value + 1e-6
            for length in 0.5 ** np.arange(4 if enough > 1e-3 else 12):
                moved = mixing.canonical(theta + length * move)
                if (trial := self.height(*moved)).value >= least:
                    break
            else:
                if decrement < enough:
                    return peak
                break
            (mixing, theta), here = moved, trial
            if mixing.runs_off(theta):
                break
        return Peak(mixing, theta, here, free, False)
