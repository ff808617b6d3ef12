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


class Style(Enum):
    """A variance's default joint test, by its name."""

    CHI_SQUARED = "Wald"
    ADJUSTED = "adjusted Wald"
    RAO_SCOTT = "Rao–Scott"
    CORRECTED_RAO_SCOTT = "corrected Rao–Scott"
    HOTELLING = "HTZ"


@dataclass(frozen=True)
class JointEstimate:
    """b, V, the degrees of freedom d of V, and the model-based covariance if b has one.

    For the corrected Rao–Scott test, `df_each` is what each dimension adds to F's denominator.
    """

    values: Array
    covariance: Array
    df: float
    model: Array | None
    df_each: float = np.inf


def is_rao_scott(style: Style, wald: bool) -> bool:
    return style == Style.CORRECTED_RAO_SCOTT or (style == Style.RAO_SCOTT and not wald)


def joint_test_of(estimate: JointEstimate, style: Style, wald: bool) -> Test:
    if is_rao_scott(style, wald) and estimate.model is not None:
        return _rao_scott(estimate, style)
    style = Style.ADJUSTED if is_rao_scott(style, False) else style
    name, k, d = style.value, len(estimate.values), estimate.df
    statistic = quadratic_form(estimate.values, estimate.covariance, estimate.model)
    if style == Style.CHI_SQUARED:
        return Test(name, statistic, k)
    # Hotelling's T²: W (d - k + 1) / (d k) is F on k and d - k + 1.
    if not d - k + 1 > 0:
        return Test(name, np.nan, k, np.nan)
    return Test(name, statistic * (1 - (k - 1) / d) / k, k, d - k + 1)


def common_name(names: Iterable[str]) -> str:
    """Name some tests of one fit."""
    return " or ".join(dict.fromkeys(part for name in names for part in name.split(" or ") if part))


def _rao_scott(estimate: JointEstimate, style: Style) -> Test:
    """Rao and Scott's (1984) second-order correction, which needs no inverse of V.

    With V0 the model-based covariance and λ the eigenvalues of V0^-1 V, b' V0^-1 b / Σλ is F on
    ν = (Σλ)² / Σλ² and ν d. The noise in V spreads the λ, which makes ν too small. The corrected
    test undoes that, as Huynh and Feldt (1976) do.
    """
    name, model = style.value, estimate.model
    assert model is not None
    if not np.isfinite(estimate.covariance).all():
        return Test(name, np.nan, len(model), np.nan)
    effects = linalg.eigh(estimate.covariance, model, eigvals_only=True)
    if effects.sum() <= VANISHING:
        return Test(name, np.nan, len(model), np.nan)
    df = float(effects.sum() ** 2 / (effects @ effects))
    statistic, d = quadratic_form(estimate.values, model) / effects.sum(), estimate.df
    if style == Style.RAO_SCOTT:
        return Test(name, statistic, df, df * d)
    df = min(df + (df**2 + df - 2) / (d - df), len(model)) if d > df else len(model)
    return Test(name, statistic, df, df * min(estimate.df_each, d))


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
