"""A logarithmic axis for ratios, with ticks at round numbers."""

from typing import Any

import numpy as np


def ratio_limits(ratios: Any, margin: float) -> tuple[float, float]:
    """Return limits that hold 1 and the ratios, with a margin that is a share of their range."""
    logs = np.log(np.clip(np.append(ratios, 1), 1e-100, 1e100))
    low, high = np.nanmin(logs), np.nanmax(logs)
    room = margin * (high - low or 1)
    return float(np.exp(low - room)), float(np.exp(high + room))


def mark_ratios(axis: Any, low: float, high: float, most: int) -> None:
    """Put the densest round ticks that fit between two ratios on a logarithmic axis."""
    from matplotlib import ticker

    powers = np.arange(-100.0, 101)
    rungs = ([1, 1.5, 2, 3, 5, 7], [1, 2, 5], [1, 3])
    ladders = [np.outer(10**powers, each).ravel() for each in rungs]
    ladders += [10 ** powers[powers % stride == 0] for stride in (1, 2, 3, 5, 10, 30, 100)]
    if high / low < 3:
        even = ticker.MaxNLocator(most - 1, steps=[1, 2, 5, 10]).tick_values(low, high)
        ladders.insert(0, np.array(even))
    inside = (ladder[(ladder >= low) & (ladder <= high)] for ladder in ladders)
    ticks = next(found for found in inside if len(found) <= most)
    axis.set_ticks(ticks, [f"{tick:.5g}" for tick in ticks])
    axis.set_minor_locator(ticker.NullLocator())
