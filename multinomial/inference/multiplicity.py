"""Adjusting p-values and intervals for the number of comparisons."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from multinomial.errors import check_choice
from multinomial.inference.distributions import critical_value
from multinomial.numerics import Array

METHODS = {"holm": "Holm's", "bonferroni": "Bonferroni's", "tukey": "Tukey's"}


def check_method(adjust: str | None) -> None:
    check_choice("adjust", adjust, [None, *METHODS])


def adjusted(
    frame: pd.DataFrame, families: Sequence[Any], method: str | None, alpha: float
) -> pd.DataFrame:
    """Adjust a long frame within each family. `families` has a key for each row.

    Holm's steps give no intervals, so those are Bonferroni's.
    """
    if method is None:
        return frame
    p_values, codes = frame["p_value"].to_numpy(copy=True), pd.factorize(pd.Series(families))[0]
    df, critical = frame["df"].to_numpy(), np.empty(len(frame))
    for rows in pd.Series(codes).groupby(codes).indices.values():
        count = int(np.count_nonzero(~np.isnan(p_values[rows]))) or 1
        if method == "tukey" and len(rows) > 1:
            p_values[rows] = _tukey(frame.iloc[rows])
            critical[rows] = [_tukeys_value(alpha, len(rows), each) for each in df[rows]]
        else:
            p_values[rows] = _multiplied(p_values[rows], method == "holm")
            critical[rows] = critical_value(alpha / count, df[rows])
    widening = np.nan_to_num(critical / critical_value(alpha, df), nan=1) - 1
    ends = {
        name: frame[name] + widening * (frame[name] - frame["estimate"]).fillna(0)
        for name in ("conf_low", "conf_high")
    }
    return frame.assign(p_value=p_values, **ends)


@lru_cache(1000)
def _tukeys_value(alpha: float, n_pairs: int, df: float) -> float:
    from scipy import stats

    n_means = (1 + np.sqrt(1 + 8 * n_pairs)) / 2
    return (
        float(stats.studentized_range.isf(alpha, n_means, min(df, 1e6)) / np.sqrt(2))
        if df > 0
        else np.nan
    )


def _multiplied(p_values: Array, stepwise: bool) -> Array:
    """Multiply by the number of tests or, in Holm's steps, by the number not yet rejected."""
    count = np.count_nonzero(~np.isnan(p_values))
    if not stepwise:
        return np.minimum(count * p_values, 1)
    order, found = np.argsort(p_values)[:count], p_values.copy()
    found[order] = np.maximum.accumulate(np.arange(count, 0, -1) * p_values[order])
    return np.minimum(found, 1)


def _tukey(pairs: pd.DataFrame) -> Array:
    """Refer all k (k - 1) / 2 pairs to the studentised range of k means."""
    from scipy import stats

    n_means, plain = (1 + np.sqrt(1 + 8 * len(pairs))) / 2, pairs["p_value"].to_numpy()
    # SciPy takes a df of 100,000 or more as infinite.
    ranges, df = np.sqrt(2) * pairs["statistic"].abs(), pairs["df"].clip(upper=1e6)
    # The integral loses its digits far in the tail, where Bonferroni's bound is close.
    bound = np.minimum(len(pairs) * plain, 1)
    found = stats.studentized_range.sf(ranges, n_means, df)
    return np.where(bound < 1e-9, bound, np.clip(found, plain, bound))
