"""Plots of predictions against the observed classes: as a matrix, and in bins."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from wcwidth import width

from multinomial.data.sample import Specification
from multinomial.effects.predictions import pred_table
from multinomial.errors import MultinomialError, check_whole
from multinomial.inference.analysis import HasAnalysis, analysis_of
from multinomial.inference.distributions import critical_value
from multinomial.numerics import Array
from multinomial.output.language import Language, say
from multinomial.output.names import Labels, LevelLabels, Names, outcome_name
from multinomial.output.numbers import count_text, statistic_text
from multinomial.output.plots import canvas, words
from multinomial.output.plots.curves import Curve, Risks, draw_calibration
from multinomial.validation.calibration import class_slope, smooth_curve
from multinomial.validation.evaluation import evaluate_fit, scored_rows
from multinomial.validation.scored import Scored

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def prediction_axis(what: str, sample: Specification, names: Names, data: Any) -> str:
    """Name the axis of predictions, and say if they are of the rows that the model has seen."""
    outcome = names.labels.get(outcome_name(sample))
    text = f"{say(what)}: {outcome}" if outcome else say(what)
    return f"{text}\n{say('(in-sample, so optimistic)')}" if data is None else text


@words.public_plot
def confusion(
    fit: HasAnalysis,
    data: Any = None,
    *,
    percent: bool = False,
    labels: Labels = None,
    level_labels: LevelLabels = None,
    language: Language = "en",
    ax: Any = None,
) -> "Figure":
    """Plot the observed classes against the predicted ones, shaded by each row's shares.

    Parameters
    ----------
    fit : results
    data : data frame, optional
        Test rows, as for `fit.evaluate`; the fitted rows by default.
    percent : bool
        Write each row's percentages in place of its counts.
    labels, level_labels, language
        As for `table`.
    ax : Axes, optional

    Returns
    -------
    Figure
    """
    analysis = analysis_of(fit, "confusion")
    analysis.fit.require("pred_table", "plot.confusion")
    sample = analysis.spec
    names = Names.of([sample], labels, level_labels)
    counts = (
        pred_table(analysis) if data is None else evaluate_fit(analysis, data).confusion
    ).to_numpy(float)
    totals = counts.sum(axis=1, keepdims=True)
    shares = counts / np.where(totals > 0, totals, np.nan)
    cells = [
        [
            "–" if np.isnan(value) else f"{value:.1%}" if percent else count_text(value)
            for value in row
        ]
        for row in (shares if percent else counts)
    ]
    x = prediction_axis("Predicted class", sample, names, data)
    weighted = sample.recipe.groups.sampling_weights and data is None
    y = say("Observed class (weighted)" if weighted else "Observed class")
    return draw_matrix(shares, cells, names.classes(sample), x, y, ax)


@words.public_plot
def calibration(
    fit: HasAnalysis,
    data: Any = None,
    *,
    bins: int = 10,
    smooth: bool = False,
    alpha: float = 0.05,
    labels: Labels = None,
    level_labels: LevelLabels = None,
    language: Language = "en",
    ax: Any = None,
) -> "Figure":
    """Plot each class's observed share against its mean predicted probability, in bins.

    Each panel has its own range, a histogram of the class's probabilities, and its calibration
    slope, which is `class_slope` in `fit.evaluate().tidy()`. The bars are Wilson intervals. A
    clustered or survey fit has none, because they would take its rows to be independent.

    Parameters
    ----------
    fit : results
    data : data frame, optional
        Test rows, as for `fit.evaluate`; the fitted rows by default.
    bins : int
        The number of bins of about equal weight. Equal probabilities share a bin.
    smooth : bool
        Add a spline curve with a pointwise band, in place of the bars. The band follows weights
        and clusters.
    alpha, labels, level_labels, language
        As for `table`.
    ax : Axes or list of Axes, optional
        One to hold all the classes, or one for each.

    Returns
    -------
    Figure
    """
    analysis = analysis_of(fit, "calibration")
    sample = analysis.spec
    names = Names.of([sample], labels, level_labels)
    check_whole("bins", bins, 2)
    independent = not (sample.recipe.groups.clustered or sample.recipe.groups.survey)
    if not independent and not smooth and alpha != 0.05:
        raise MultinomialError("A clustered or survey fit has no bars here, so it takes no alpha.")
    z = critical_value(alpha) if independent and not smooth else np.nan
    if data is None:
        analysis.sample.require_local("Calibration on the fitted rows")
    rows = scored_rows(analysis, data)
    counts, probs = rows.counts, rows.probs
    totals = counts.sum(axis=0)
    classes = [
        Risks(
            Curve(label, "", *_binned(probs[k], counts[k], totals, bins, z)),
            Curve(label, "", *smooth_curve(rows, k, alpha)) if smooth else None,
            _slope(rows, k),
            probs[k],
            totals,
        )
        for k, label in enumerate(names.classes(sample))
    ]
    x = [prediction_axis("Predicted probability", sample, names, data)]
    if smooth and rows.withheld:
        x.append(say(f"(no band: {rows.withheld})"))
    if any(each.line and np.isnan(each.line.estimate).all() for each in classes):
        x.append(say("(a missing curve is not estimable)"))
    y = words.with_level(say("Observed share"), alpha, not rows.withheld if smooth else independent)
    return draw_calibration(classes, "\n".join(x), y, ax)


def _slope(rows: Scored, k: int) -> str:
    """Write a class's calibration slope. With imputed data, it is the copies' mean."""
    slopes = [class_slope(copy.counts, copy.probs, k)[0] for copy in rows.copies]
    text = statistic_text(float(np.mean(slopes)))
    return say(f"slope {text.replace('-', '−')}" if text else "slope not estimable")


def _binned(probs: Array, hits: Array, totals: Array, bins: int, z: float) -> list[Array]:
    """Return each bin's mean probability, its observed share p and Wilson's interval.

    The interval is (p + z²/2n ± z sqrt(p(1 - p)/n + z²/4n²)) / (1 + z²/n).
    """
    rows = pd.DataFrame({"expected": probs * totals, "hits": hits, "n": totals})
    tied = rows[totals > 0].groupby(probs[totals > 0].round(12)).sum()
    # Rows with equal probability go together, to the bin that holds the middle of their weight.
    middles = (tied["n"].cumsum() - tied["n"] / 2) / tied["n"].sum()
    expected, observed, n = tied.groupby((middles * bins).astype(int)).sum().to_numpy().T
    share = observed / n
    centre = share + z**2 / (2 * n)
    reach = z * np.sqrt(share * (1 - share) / n + (z / (2 * n)) ** 2)
    return [expected / n, share, *((centre + sign * reach) / (1 + z**2 / n) for sign in (-1, 1))]


def draw_matrix(
    shares: np.ndarray, cells: list[list[str]], labels: list[str], x: str, y: str, ax: Any
) -> Any:
    """Shade by each row's shares, so that a rare class shows as well as a common one."""
    names = [canvas.folded(label, 24) for label in labels]
    longest = max(width(line) for name in names for line in name.split("\n"))
    digits = max(len(cell) for row in cells for cell in row)
    side = max(2.8, len(labels) * max(0.55, 0.085 * digits))
    if ax is None:
        margin = 0.6 + 0.07 * longest
        (axes,) = canvas.new_axes(1, 1, (side + margin, side + margin))
    else:
        (axes,) = canvas.given_axes(ax, 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), share in np.ndenumerate(shares):
        colour = "white" if share > 0.6 else "black"
        look = {"ha": "center", "va": "center", "color": colour, "fontsize": canvas.FONT_POINTS}
        axes.text(column, row, cells[row][column], **look)
    canvas.dress(axes, x=canvas.folded(x, 14 * side), y=y)
    canvas.category_ticks(axes, labels, 14 * side)
    axes.set_yticks(range(len(labels)), names, **canvas.as_typed(*names))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if ax is None:
        canvas.make_room([axes], 1, side)
    return canvas.figure_of(axes)
