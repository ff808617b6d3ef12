"""Each group's random effects, in order of size."""

from typing import TYPE_CHECKING, Any

import numpy as np

from multinomial.errors import MultinomialError
from multinomial.inference.analysis import HasAnalysis, analysis_of
from multinomial.inference.variance_components import random_effects
from multinomial.output.entries import effect_titles
from multinomial.output.language import Language, say
from multinomial.output.names import Labels, LevelLabels, Names
from multinomial.output.plots import canvas, words

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_NAMED = 40


@words.public_plot
def caterpillar(
    fit: HasAnalysis,
    *,
    alpha: float = 0.05,
    labels: Labels = None,
    level_labels: LevelLabels = None,
    language: Language = "en",
    ax: Any = None,
) -> "Figure":
    """Plot the groups' random effects and their intervals, with a panel for each effect.

    Parameters
    ----------
    fit : results
        A fit whose formula has `(1 | id)` or `(1 + x | id)`. Up to 40 groups are named.
    alpha, labels, level_labels, language
        As for `table`.
    ax : Axes or list of Axes, optional
        One for each equation's intercept or slope.

    Returns
    -------
    Figure
    """
    analysis = analysis_of(fit, "caterpillar")
    analysis.fit.require("plot.caterpillar")
    frame, names = random_effects(analysis, alpha), Names.of([analysis.spec], labels, level_labels)
    titles = effect_titles(analysis, names, "term" in frame)
    count, group = len(frame) // len(titles), str(analysis.spec.formula.group)
    named, (down, across) = count <= _MOST_NAMED, canvas.grid_shape(len(titles), 3)
    if ax is None:
        height = down * (1 + 0.15 * count if named else 3.5)
        panels = canvas.new_axes(len(titles), across, (canvas.PAGE_INCHES, height))
    elif len(panels := canvas.given_axes(ax, len(titles))) != len(titles):
        raise MultinomialError(f"ax needs {len(titles)} axes, one for each effect.")
    for place, (axes, title) in enumerate(zip(panels, titles, strict=True)):
        rows, ranks = frame[place :: len(titles)].sort_values("estimate"), np.arange(count)
        style = {"color": canvas.colour(0), "rasterized": count > 5000}
        axes.axvline(0, color=canvas.GREY, linewidth=0.8)
        axes.hlines(
            ranks,
            rows["conf_low"],
            rows["conf_high"],
            linewidth=1 if named else 0.4,
            alpha=1 if named else 0.35,
            **style,
        )
        axes.plot(rows["estimate"], ranks, "o", markersize=3.5 if named else 1.2, **style)
        axes.yaxis.set_tick_params(labelleft=True)
        texts = [names.level(group, label) for label in rows["group"]] if named else []
        axes.set_yticks(ranks if named else [], texts, **canvas.as_typed(*texts))
        side = say(f"{names.column(group)}, by rank") * (place % across == 0)
        canvas.dress(axes, canvas.folded(say(title), 76 / across), y=side)
    scale = ", log-odds" * analysis.fit.supports("odds ratios")
    label = words.with_level(
        say(f"Random {'effect' if 'term' in frame else 'intercept'}{scale}"), alpha
    )
    canvas.label_below(panels, label, ax is None, across)
    return canvas.figure_of(panels[0])
