"""The one place where a quantity and its variance become a test and an interval."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from multinomial.errors import MultinomialError
from multinomial.inference.analysis import Analysis, Estimand, Spread
from multinomial.inference.distributions import critical_value, two_sided_p
from multinomial.models.status import STATUS_NAMES, Status
from multinomial.numerics import Array


def estimate(
    analysis: Analysis, of: Estimand, alpha: float, null: Any = 0, method: str = "wald"
) -> dict[str, Array]:
    """Return the columns of a long frame, from `estimate` to `status`."""
    return columns_from(analysis.variance.spread(analysis, of), alpha, null, method)


def columns_from(
    spread: Spread, alpha: float, null: Any = 0, method: str = "wald"
) -> dict[str, Array]:
    quantity, status = spread.quantity, spread.quantity.status
    values = np.where(status >= Status.SEPARATED, np.nan, quantity.values)
    errors = np.where(status <= Status.FEW_CLUSTERS, np.sqrt(spread.variances), np.nan)
    df = np.where(np.isnan(errors), np.nan, spread.df)
    errors[status == Status.FIXED] = 0
    usable = np.where(errors == 0, np.nan, errors)
    statistic = (values - null) / usable
    reach = critical_value(alpha, df) * usable
    low, high = values - reach, values + reach
    if quantity.scale == "probability":
        inside = values.clip(1e-300, 1 - 1e-16)
        reach = reach / (inside * (1 - inside))
        low, high = special.expit([special.logit(inside) - reach, special.logit(inside) + reach])
    if method == "percentile":
        has_draws = np.isin(status, [Status.OK, Status.FEW_CLUSTERS, Status.UNSTABLE])
        low, high = np.where(has_draws, _percentiles(spread, alpha), np.nan)
    if quantity.scale == "logit":
        errors = errors * special.expit(values) * special.expit(-values)
        values, low, high = special.expit([values, low, high])
    unbounded = status == Status.SEPARATED
    return {
        "estimate": values,
        "std_error": np.where(unbounded, np.inf, errors),
        "statistic": statistic,
        "df": df,
        "p_value": two_sided_p(statistic, df),
        "conf_low": np.where(unbounded, -np.inf, low),
        "conf_high": np.where(unbounded, np.inf, high),
        **spread.more,
        "status": STATUS_NAMES[status],
    }


def _percentiles(spread: Spread, alpha: float) -> Array:
    """Return the ends of the bootstrap's draws. One that is unknown counts against both ends.

    With finite degrees of freedom, the tails are as far out as t's, and not the normal's.
    """
    if spread.draws is None:
        raise MultinomialError(
            'Percentile intervals need cov_type="bootstrap", and no imputations.'
        )
    tail, draws = special.ndtr(-critical_value(alpha, spread.df)), spread.draws
    rank = max(int(tail * (len(draws) + 1) + 1e-9), 1) - 1
    lowest, highest = (
        np.sort(np.where(np.isnan(draws), -np.inf, sign * draws), axis=0)[rank] for sign in (1, -1)
    )
    return np.array([lowest, -highest])


def exponentiated(figures: Any) -> Any:
    """Turn a frame or columns of logarithms into ratios. `std_error` stays on the log scale."""
    found = figures.copy()
    with np.errstate(over="ignore"):
        for name in ("estimate", "conf_low", "conf_high"):
            found[name] = np.exp(found[name])
    return found


def for_users(frame: pd.DataFrame) -> pd.DataFrame:
    """Keep the `status` column only if it has something to say."""
    return frame.drop(columns="status") if (frame["status"] == "ok").all() else frame


def with_meaning(frame: pd.DataFrame, **columns: Any) -> pd.DataFrame:
    """Add columns that say what the estimates are. One whose name the data took gets a suffix."""
    return frame.assign(**{name + ".1" * (name in frame): own for name, own in columns.items()})


def meaning_column(frame: pd.DataFrame, name: str) -> str:
    """Find the column that `with_meaning` made."""
    return f"{name}.1" if f"{name}.1" in frame else name
