"""The links of an ordinal model, as in R's `clm`: P(y <= k) = F(threshold_k - x'b).

Here eta = x'b - threshold, and a row passes the threshold with probability s = 1 - F(-eta).
Everything is on the log scale, which keeps its digits in both tails.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from multinomial.numerics import Array


class Link(NamedTuple):
    """`tails` gives log s and log(1 - s). From eta and those, `density` gives log s' and s'' / s'.
    `inverse` gives eta from s and 1 - s. `variance` is that of F, the latent error's."""

    name: str
    title: str
    tails: Callable[[Array], tuple[Array, Array]]
    density: Callable[[Array, Array, Array], tuple[Array, Array]]
    inverse: Callable[[Array, Array], Array]
    variance: float

    def __reduce__(self) -> tuple[Any, ...]:
        return link_named, (self.name,)


def _logistic_tails(eta: Array) -> tuple[Array, Array]:
    shared = np.log1p(np.exp(-np.abs(eta)))
    return eta.clip(max=0) - shared, -eta.clip(0) - shared


def _extreme_tails(z: Array) -> tuple[Array, Array]:
    """Return the logs of exp(-e^z) and of 1 less that. Past ±300 both are as good as settled."""
    rate = np.exp(z.clip(-300, 300))
    with np.errstate(divide="ignore"):
        return -rate, np.where(rate > 1, np.log1p(-np.exp(-rate)), np.log(-np.expm1(-rate)))


LINKS = {
    link.name: link
    for link in (
        Link(
            "logit",
            "logit",
            _logistic_tails,
            lambda eta, passing, stopping: (passing + stopping, -np.tanh(eta / 2)),
            lambda passing, stopping: np.log(passing / stopping),
            np.pi**2 / 3,
        ),
        Link(
            "probit",
            "probit",
            lambda eta: (special.log_ndtr(eta), special.log_ndtr(-eta)),
            lambda eta, passing, stopping: (-(eta**2 + np.log(2 * np.pi)) / 2, -eta),
            lambda passing, stopping: special.ndtri(passing),
            1.0,
        ),
        Link(
            "cloglog",
            "complementary log-log",
            lambda eta: _extreme_tails(-eta),
            lambda eta, passing, stopping: (passing + np.log(-passing), -passing - 1),
            lambda passing, stopping: -np.log(-np.log(passing)),
            np.pi**2 / 6,
        ),
        Link(
            "loglog",
            "log-log",
            lambda eta: _extreme_tails(eta)[::-1],
            lambda eta, passing, stopping: (stopping + np.log(-stopping), 1 + stopping),
            lambda passing, stopping: np.log(-np.log(stopping)),
            np.pi**2 / 6,
        ),
    )
}
LOGIT = LINKS["logit"]


def link_named(name: str) -> Link:
    return LINKS[name]
