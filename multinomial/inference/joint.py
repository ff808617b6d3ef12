"""Joint tests of k estimates b with covariance V, for each way that V can be estimated."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

import numpy as np
from scipy import linalg

from multinomial.inference.distributions import Test
from multinomial.numerics import Array

# A variance below this share of the model-based one is rounding error.
VANISHING = 1e-10
# HTZ's degrees of freedom stand while they are within this factor of those that allow for
# correlation within clusters. Chosen by simulation: at 1, the test is too conservative.
_LEEWAY = 1.5
# `_df_cap` leaves F at least this many denominator df. Fewer lose power and gain no accuracy.
_LEAST_DF = 5
CAPPED = "capped HTZ"
CAPPED_NOTE = (
    "Capped HTZ is HTZ, with fewer degrees of freedom wherever a few large, correlated clusters "
    "dominate."
)


class Style(Enum):
    """A variance's default joint test, by its name."""

    CHI_SQUARED = "Wald"
    ADJUSTED = "adjusted Wald"
    RAO_SCOTT = "Rao–Scott"
    HOTELLING = "HTZ"


@dataclass(frozen=True)
class JointEstimate:
    """b, V, the degrees of freedom d of V, and the model-based covariance if b has one.

    `df_by_size` is what d would be if each cluster's variance were multiplied by its size.
    """

    values: Array
    covariance: Array
    df: float
    model: Array | None
    df_by_size: float = np.inf


def joint_test_of(estimate: JointEstimate, style: Style, wald: bool) -> Test:
    if style == Style.RAO_SCOTT:
        if not wald and estimate.model is not None:
            return _rao_scott(estimate)
        style = Style.ADJUSTED
    name, k, d = style.value, len(estimate.values), estimate.df
    statistic = quadratic_form(estimate.values, estimate.covariance, estimate.model)
    if style == Style.CHI_SQUARED:
        return Test(name, statistic, k)
    # One value keeps the degrees of freedom of its t test.
    if not wald and k > 1 and np.isfinite(statistic) and (cap := _df_cap(estimate)) < d:
        name, d = CAPPED, cap
    # Hotelling's T²: W (d - k + 1) / (d k) is F on k and d - k + 1.
    if not d - k + 1 > 0:
        return Test(name, np.nan, k, np.nan)
    return Test(name, statistic * (1 - (k - 1) / d) / k, k, d - k + 1)


def common_name(names: Iterable[str]) -> str:
    """Name some tests of one fit. They are alike, except that some may be capped."""
    return max(names, key=len, default="")


def _df_cap(estimate: JointEstimate) -> float:
    """Allow for large clusters that dominate V because their rows are correlated.

    HTZ's d assumes independent rows. The share w of V that is beyond
    the model-based covariance comes from correlation, and grows with a cluster's size. The
    relative error of V is d^-1/2, so the two parts' errors are added with weights 1 - w and w.
    """
    if estimate.model is None or not estimate.df_by_size < estimate.df:
        return np.inf
    effect = linalg.eigh(estimate.covariance, estimate.model, eigvals_only=True).mean()
    share = max(1 - 1 / effect, 0)
    error = (1 - share) * estimate.df**-0.5 + share * estimate.df_by_size**-0.5
    return max(_LEEWAY / error**2, len(estimate.values) - 1 + _LEAST_DF)


def _rao_scott(estimate: JointEstimate) -> Test:
    """Rao and Scott's (1984) second-order correction, which needs no inverse of V.

    With V0 the model-based covariance and λ the eigenvalues of V0^-1 V, b' V0^-1 b / Σλ is F on
    ν = (Σλ)² / Σλ² and ν d.
    """
    name, model = Style.RAO_SCOTT.value, estimate.model
    assert model is not None
    if not np.isfinite(estimate.covariance).all():
        return Test(name, np.nan, len(model), np.nan)
    effects = linalg.eigh(estimate.covariance, model, eigvals_only=True)
    if effects.sum() <= VANISHING:
        return Test(name, np.nan, len(model), np.nan)
    df = float(effects.sum() ** 2 / (effects @ effects))
    return Test(name, quadratic_form(estimate.values, model) / effects.sum(), df, df * estimate.df)


def quadratic_form(values: Array, covariance: Array, model: Array | None = None) -> float:
    """Return b' V^-1 b, or NaN if V is singular.

    Too few clusters leave V near 0 in some direction, beside the model-based covariance.
    """
    if not np.isfinite(covariance).all():
        return np.nan
    variances, axes = linalg.eigh(covariance)
    least = 0 if model is None else VANISHING * np.einsum("ij,ij->j", axes, model @ axes)
    if variances[0] <= 1e-15 * variances[-1] or (variances <= least).any():
        return np.nan
    return float((axes.T @ values) ** 2 @ (1 / variances))
