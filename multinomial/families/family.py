"""What a model of classes must provide: probabilities, and their derivatives."""

from collections.abc import Callable
from typing import ClassVar, Protocol

from multinomial.numerics import Array

# A linear map applied along the rows, such as a weighted sum of products with the columns.
OverRows = Callable[[Array], Array]


class Family(Protocol):
    """The distribution of n rows' classes at K x n linear predictors `eta`.

    Fitting, every kind of standard error, predictions and margins need only these methods.
    """

    name: ClassVar[str]
    # Whether eta[k] is the log-odds of passing the threshold below class k, and not class k's own.
    has_thresholds: ClassVar[bool]
    # Whether some eta imply a negative probability. Those rows' `probabilities` are NaN.
    can_cross: ClassVar[bool]

    def __init__(self, eta: Array) -> None: ...

    @staticmethod
    def linear_at(shares: Array) -> Array:
        """Return the K - 1 values of `eta[1:]` that give these probabilities."""

    @classmethod
    def contests(cls, counts: Array) -> tuple[Array, Array, Array | bool]:
        """List the differences eta[winner] - eta[k] that raise a row's likelihood as they grow.

        Return J winners, their J rows, and a K x J mask of the k that each is set against.
        """

    @property
    def probabilities(self) -> Array:
        """K x n, with columns that sum to 1."""

    @property
    def predicted(self) -> Array:
        """The probabilities that `predict` reports."""

    def log_likelihoods(self, counts: Array, totals: Array) -> Array:
        """Return each row's log-likelihood, for K x n counts and their sums."""

    def scores(self, counts: Array, totals: Array) -> Array:
        """Return the (K-1) x n derivatives of that in `eta[1:]`."""

    def pair_weights(self, counts: Array, totals: Array, first: Array, second: Array) -> Array:
        """Return w_kl for some pairs k < l.

        A row's information about `eta` is the sum over pairs of w_kl (e_k - e_l)(e_k - e_l)'.
        """

    def slopes(self, direction: Array) -> Array:
        """Return the K x n derivatives of the probabilities as `eta` moves in a direction."""

    def jacobian(self, over_rows: OverRows, along: Array | None = None) -> Array:
        """Return `over_rows` of dp_k / d eta_l, as K x K x anything.

        With `along`, it is the derivative of that as `eta` moves in this direction.
        """
