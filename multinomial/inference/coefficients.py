"""Coefficients with their z-tests and Wald intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from multinomial.errors import check_choice, check_fraction
from multinomial.estimators.fit import Fit
from multinomial.numerics import Array


def critical_value(alpha: float) -> float:
    check_fraction("alpha", alpha)
    return float(-special.ndtri(alpha / 2))


def wald_columns(
    estimate: Array, std_error: Array, alpha: float, null: Any = 0
) -> dict[str, Array]:
    """Return the standard columns. An infinite error gives an unbounded interval."""
    unbounded = np.isinf(std_error)
    usable = np.where(unbounded | (std_error == 0), np.nan, std_error)
    statistic, reach = (estimate - null) / usable, critical_value(alpha) * usable
    return {
        "estimate": np.where(unbounded, np.nan, estimate),
        "std_error": std_error,
        "statistic": statistic,
        "p_value": 2 * special.ndtr(-np.abs(statistic)),
        "conf_low": np.where(unbounded, -np.inf, estimate - reach),
        "conf_high": np.where(unbounded, np.inf, estimate + reach),
    }


@dataclass(frozen=True)
class Coefficients:
    """(K-1) x p arrays against one baseline.

    `values` and `errors` are what the fit reports, which for nnet are R's figures even
    where they mean nothing. `trusted_errors` are those that tests may use.
    """

    values: Array
    errors: Array
    estimable: Array
    trusted_errors: Array

    @classmethod
    def of(cls, fitted: Fit, baseline: int) -> "Coefficients":
        estimate = fitted.estimate
        others = [k for k in range(fitted.n_classes) if k != baseline]
        diverges, aliased = estimate.diverges(baseline)[others], fitted.unidentified_columns()
        values = estimate.coef[others] - estimate.coef[baseline]
        errors = np.full(values.shape, np.nan)
        if fitted.covariance is not None:
            errors = fitted.std_errors(lambda each: each.coefficient_variances(baseline))
        trusted = np.where(aliased | fitted.penalised, np.nan, np.where(diverges, np.inf, errors))
        if fitted.audit is None:
            values, errors = np.where(aliased | diverges, np.nan, values), trusted
        return cls(values, errors, ~diverges & ~aliased, trusted)

    def columns(self, alpha: float) -> dict[str, Array]:
        known = np.where(self.estimable, self.values, np.nan)
        return wald_columns(known, self.trusted_errors, alpha)


def coefficient_frame(fitted: Fit, baseline: int, alpha: float) -> pd.DataFrame:
    """Return a row for each coefficient, equation by equation."""
    names = fitted.sample.design.names
    columns = Coefficients.of(fitted, baseline).columns(alpha)
    return pd.DataFrame(
        {
            "outcome": fitted.labels.delete(baseline).repeat(len(names)),
            "term": names * (fitted.n_classes - 1),
            **{name: values.ravel() for name, values in columns.items()},
        }
    )


def exponentiated(frame: pd.DataFrame) -> pd.DataFrame:
    """Turn log-odds into odds ratios. As in broom, `std_error` stays on the log scale."""
    with np.errstate(over="ignore"):
        return frame.assign(**{n: np.exp(frame[n]) for n in ("estimate", "conf_low", "conf_high")})


def pairwise(fitted: Fit, adjust: str | None, alpha: float) -> pd.DataFrame:
    """Compare every pair of outcomes, adjusting p-values within each term."""
    check_choice("adjust", adjust, [None, "holm", "bonferroni"])
    frames = []
    for baseline in range(fitted.n_classes - 1):
        later = coefficient_frame(fitted, baseline, alpha).iloc[
            baseline * len(fitted.sample.design.names) :
        ]
        later.insert(1, "baseline", fitted.labels[[baseline]].repeat(len(later)))
        frames.append(later)
    frame = pd.concat(frames, ignore_index=True)
    if adjust is not None:
        by_term = frame.groupby("term")["p_value"]
        frame["p_value"] = by_term.transform(lambda p: _adjusted(p.to_numpy(), adjust))
    return frame


def _adjusted(p_values: Array, method: str) -> Array:
    count = np.count_nonzero(~np.isnan(p_values))
    if method == "bonferroni":
        return np.minimum(count * p_values, 1)
    order = np.argsort(p_values)[:count]
    adjusted = p_values.copy()
    adjusted[order] = np.maximum.accumulate(np.arange(count, 0, -1) * p_values[order])
    return np.minimum(adjusted, 1)
