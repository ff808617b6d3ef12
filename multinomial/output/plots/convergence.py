"""The course of an imputation's chains."""

from typing import Any

import pandas as pd

from multinomial.errors import MultinomialError
from multinomial.output.language import say
from multinomial.output.names import Names
from multinomial.output.plots import canvas


def draw_chains(trace: pd.DataFrame, names: Names, ax: Any) -> Any:
    """Give each imputed variable a panel, and each copy a line."""
    from matplotlib.ticker import MaxNLocator

    if trace.empty:
        raise MultinomialError("Nothing was imputed, so there is no chain to plot.")
    panels = list(trace.groupby(["variable", "statistic"], sort=False))
    down, across = canvas.grid_shape(len(panels), 3)
    size = max(2.5 * across, 4), 0.4 + 2 * down
    found = (
        canvas.new_axes(len(panels), across, size)
        if ax is None
        else canvas.given_axes(ax, len(panels))
    )
    if len(found) < len(panels):
        raise MultinomialError(
            f"ax needs one Axes for each of the {len(panels)} imputed variables."
        )
    for axes, ((name, statistic), rows) in zip(found, panels, strict=True):
        for copy, own in rows.groupby("copy"):
            look = {"color": canvas.colour(copy - 1), "linewidth": 0.8, "alpha": 0.7}
            axes.plot(own["round"], own["value"], marker="." * (len(own) == 1), **look)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        label = say(statistic[0].upper() + statistic[1:] + ", imputed rows")
        canvas.dress(
            axes, canvas.folded(names.column(name), 28), say("Round"), canvas.folded(label, 26)
        )
    return canvas.figure_of(found[0])
