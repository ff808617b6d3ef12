"""Reference distributions. Infinite degrees of freedom give the normal and chi-squared."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import special

from multinomial.errors import MultinomialError, check_fraction
from multinomial.numerics import Array

_MOST_POINTS, _MOST_FLOATS = 2**16, 2**22


def critical_value(alpha: float, df: Any = np.inf) -> Any:
    """Return the quantile of t that leaves alpha / 2 above it."""
    check_fraction("alpha", alpha)
    if alpha >= 0.8:
        raise MultinomialError(
            f"alpha={alpha:g} asks for a {1 - alpha:.0%} interval. For {alpha:.0%}, write "
            f"alpha={1 - alpha:.3g}."
        )
    return -np.where(np.isinf(df), special.ndtri(alpha / 2), special.stdtrit(df, alpha / 2))


def two_sided_p(statistic: Array, df: Any) -> Array:
    below = -np.abs(statistic)
    return 2 * np.where(np.isinf(df), special.ndtr(below), special.stdtr(df, below))


@cache
def _projected_shares(structure: str, size: int, n_free: int) -> tuple[Array, Array, int]:
    """Draw the share of a normal vector's squared length that its nearest allowed point has.

    The likelihood ratio is that share times an independent χ² (Self and Liang, 1987). The vector is
    a symmetric matrix, whose negative eigenvalues a covariance can't have, and `n_free` others.
    Also give each draw's rate: how fast that point's length grows with all the eigenvalues.
    """
    from scipy.stats import qmc  # slow to import

    # Sobol's points give about four digits, where random ones would give two.
    count = min(_MOST_POINTS, _MOST_FLOATS >> (size**2).bit_length())
    points = qmc.Sobol(size**2 + 1, scramble=False).random(count) + 0.5 / count
    draws = special.ndtri(points[:, 1:]).reshape(-1, size, size)
    free = special.chdtri(n_free, points[:, 0]) if n_free else np.zeros(count)
    is_diagonal = structure == "independent"
    values = (
        np.einsum("bii->bi", draws) if is_diagonal else np.linalg.eigvalsh((draws + draws.mT) / 2)
    )
    # With each draw's opposite, one variance gets its exact p-value.
    values, others = np.sort(np.vstack([values, -values])), np.tile(free, 2)
    allowed = values[:, -1:] if structure == "shared" else values
    squares = (allowed.clip(0) ** 2).sum(axis=1) + others
    shares = squares / ((values**2).sum(axis=1) + others)
    rates = allowed.clip(0).sum(axis=1) / np.sqrt(squares).clip(1e-300)
    return shares, rates, (size if is_diagonal else size * (size + 1) // 2) + n_free


@dataclass(frozen=True)
class Test:
    """A joint test: chi-squared on `df` or, if it has `df_denom`, F.

    The statistic is NaN where the data can't support it. If the hypothesis is `on_boundary`, the
    p-value is the mean of those on df - 1 and df, which is a bound (Kodde and Palm, 1986). If it is
    that there are no random intercepts, `variances` has their structure, their equations and their
    number of parameters, which give the true p-value. Few groups lower each variance by
    `shrinkage` standard errors.
    """

    name: str
    statistic: float
    df: float
    df_denom: float | None = None
    few_clusters: bool = False
    on_boundary: bool = False
    variances: tuple[str, int, int] | None = None
    shrinkage: float = 0.0

    @property
    def p_value(self) -> float:
        # A clearly negative ratio means that an optimiser fell short, as nnet's can.
        if not self.df > 0 or self.statistic < -1e-3:
            return np.nan
        statistic = max(self.statistic, 0)
        if self.variances is not None and statistic > 1e-6:
            structure, size, count = self.variances
            shares, rates, dimensions = _projected_shares(structure, size, round(self.df) - count)
            needed = (statistic**0.5 + self.shrinkage * rates) ** 2
            return float(special.chdtrc(dimensions, needed / shares.clip(1e-300)).mean())
        if self.on_boundary:
            fewer = special.chdtrc(self.df - 1, statistic) if self.df > 1 else 0
            return (
                float(fewer + special.chdtrc(self.df, statistic)) / 2 if statistic > 1e-6 else 1.0
            )
        if self.df_denom is None or self.df_denom == np.inf:
            chi_squared = statistic if self.df_denom is None else statistic * self.df
            return float(special.chdtrc(self.df, chi_squared))
        return float(special.fdtrc(self.df, self.df_denom, statistic))

    @property
    def row(self) -> dict[str, Any]:
        """The test as a row of a frame."""
        statistic = 0.0 if -1e-3 <= self.statistic < 0 else self.statistic
        row = {"statistic": statistic if self.df else np.nan, "df": self.df}
        row |= {} if self.df_denom is None else {"df_denom": self.df_denom}
        return (
            row
            | {"p_value": self.p_value}
            | ({"status": "few clusters"} if self.few_clusters else {})
        )

    @property
    def symbol(self) -> str:
        """Such as "χ²(4)" or "F(3.3, 110.2)"."""
        df = [f"{round(each, 1):,.10g}" for each in (self.df, self.df_denom) if each is not None]
        return f"{'χ²' if self.df_denom is None else 'F'}({', '.join(df)})"


NO_TEST = Test("", np.nan, np.nan)
