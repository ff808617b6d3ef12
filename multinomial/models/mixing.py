"""How rows make independent units: each by itself, or with something random that some share."""

from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from multinomial.models.family import Family
from multinomial.models.parameters import Parameters
from multinomial.models.predictor import Predictor
from multinomial.models.reporting import Figures
from multinomial.models.units import Batch, Part
from multinomial.numerics import Array
from multinomial.text import Note


class Slopes(NamedTuple):
    """The derivatives of K x n probabilities: K x K x n in the linear predictors, and K x F x n in
    some other numbers, whose own in θ are the F rows of `to_theta`."""

    in_linear: Array
    in_others: Array
    to_theta: Array


class Mixture(Protocol):
    """Some rows' probabilities, averaged over whatever is random."""

    @property
    def probabilities(self) -> Array: ...

    def slopes(self) -> Slopes: ...


class Boundary(NamedTuple):
    """How a smaller model lies on a larger one's boundary. If it has no random effects at all,
    `variances` has their structure, their number and that of their parameters."""

    applies: bool = False
    variances: tuple[str, int, int] | None = None


class Mixing:
    """Independent rows. Another mixing's `size` parameters come last in θ, which it gets whole."""

    size = n_estimated = 0
    # How many sets of the predictor's parameters there are.
    n_copies = 1
    depends_on_baseline = False

    def own(self, theta: Array) -> Array:
        return theta[len(theta) - self.size :]

    # The likelihood.

    def columns(self, x: Any, n_rows: int) -> Array:
        """Return what it reads of some rows of the design, with the rows last."""
        return np.empty((0, n_rows))

    def width(self, n_classes: int) -> int:
        """Count the numbers that a `part` holds for each row."""
        return n_classes * self.size

    def part(self, batch: Batch, family: Family, theta: Array) -> Part:
        raise NotImplementedError

    def canonical(self, theta: Array) -> tuple[Self, Array]:
        """Return the same distribution in the form in which a search should go on."""
        return self, theta

    def runs_off(self, theta: Array) -> bool:
        """Say whether a search has gone so far that there is no maximum."""
        return False

    # Predictions.

    def mixture(
        self, predictor: Predictor, family: Family, x: Any, linear: Array, theta: Array
    ) -> Mixture:
        raise NotImplementedError

    def known_part(self, x: Any, linear: Array) -> Array:
        """Add to linear predictors whatever isn't averaged over."""
        return linear

    # What is reported.

    def parameters(self, plain: Parameters) -> Parameters:
        return plain

    def figures(self, predictor: Predictor, theta: Array) -> Figures | None:
        """Return the parameters that follow the predictor's own, if it reports any."""
        return None

    def tastes(self, part: Any, estimates: Array, names: list[str]) -> tuple[Array, Array]:
        """Return some units' posterior means and variances of the predictor's parameters, given
        each copy's `estimates` of those. One that doesn't vary has NaN."""
        raise NotImplementedError

    def undetermined(self, gradient: Array) -> Array | bool:
        """Mark the functions of θ that it leaves with no finite estimate."""
        return False

    @property
    def separation(self) -> str:
        """Say why, if there are any such."""
        return ""

    def notes(self, parameters: Parameters, theta: Array) -> list[Note]:
        return []

    # Comparisons.

    def why_apart(self, smaller: "Mixing") -> str:
        """Say why a smaller model's mixing can't be tested within this one, or return ""."""
        return "not nested" * bool(smaller.size)

    def boundary(self, smaller: "Mixing", parameters: Parameters) -> Boundary:
        return Boundary()
