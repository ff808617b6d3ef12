"""Plots of predictions: along a variable, against the observed classes, and in bins."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from wcwidth import width

from multinomial.data.recipe import Chunk
from multinomial.data.sample import Sample, Specification
from multinomial.data.tallies import Tallies
from multinomial.effects.margins import margins
from multinomial.effects.predictions import pred_table
from multinomial.errors import MultinomialError, check_whole, unknown
from multinomial.formula.values import Factor, Logical, as_factor, numbers
from multinomial.inference.analysis import Analysis, HasAnalysis, analysis_of
from multinomial.inference.distributions import critical_value
from multinomial.inference.progress_bars import shows_progress
from multinomial.numerics import Array
from multinomial.output.names import Labels, LevelLabels, Names, outcome_name, variable_names
from multinomial.output.numbers import count_text
from multinomial.output.plots import canvas
from multinomial.output.plots.curves import Curve, draw_calibration, draw_probabilities
from multinomial.output.plots.forests import with_level
from multinomial.validation.calibration import smooth_curve
from multinomial.validation.evaluation import evaluate_fit, scored_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GRID_POINTS, _MOST_GROUPS = 50, 8
_SEPARATED = "the data don't say where separated classes meet"


def _levels(sample: Sample, name: str) -> list[Any] | None:
    """Return the values of a column that the model reads as levels, or None for a number."""
    plain = variable_names(sample)
    template = sample.source.template(name)
    variables = sample.design.variables.items()
    own = next((v.levels for t, v in variables if plain[t] == name and v.levels), None)
    if not isinstance(template, Factor | Logical):
        readers = [sample.design.variables[t] for t in sample.design.readers.get(name, ())]
        as_levels = any(v.levels and type(v.levels[0]) in (int, float) for v in readers)
        return _distinct(sample, name) if own or as_levels else None
    levels = as_factor(template).levels
    tally = Tallies(sample).by_level(lambda rows: as_factor(rows.columns[name]).codes, len(levels))
    present = [level for level, size in zip(levels, tally[0, -1], strict=False) if size]
    return list(own) if own and set(own) == set(present) else present


def _distinct(sample: Sample, name: str) -> list[float]:
    def distinct(chunk: Chunk) -> Array:
        return np.unique(numbers(chunk.table.columns[name]))

    return sample.chunks().sum(distinct, np.union1d).tolist()


def _grid(sample: Sample, name: str) -> list[float]:
    def extremes(chunk: Chunk) -> Array:
        x = numbers(chunk.table.columns[name])
        return np.array([np.fmax.reduce(-x), np.fmax.reduce(x)])

    low, high = sample.chunks().sum(extremes, lambda a, b: np.fmax(a, b))
    return np.linspace(-low, high, _GRID_POINTS).tolist()


def _why_missing(analysis: Analysis, frame: pd.DataFrame) -> str:
    statuses = frame["status"][frame["estimate"].isna()]
    if statuses.empty:
        return ""
    if (statuses == "curves cross").any():
        return "the thresholds' curves cross"
    if any(each.fit.is_separated for each in analysis.copies):
        return _SEPARATED
    return "collinear predictors can't be set apart"


@shows_progress
def probabilities(
    fit: HasAnalysis,
    variable: str,
    by: str | Mapping[str, Sequence[Any]] | None = None,
    *,
    values: Sequence[Any] | None = None,
    alpha: float = 0.05,
    labels: Labels = None,
    level_labels: LevelLabels = None,
    ax: Any = None,
) -> "Figure":
    """Plot each class's average predicted probability along a variable, with its interval.

    The figures are those of `fit.margins`: the other predictors keep their own values.

    Parameters
    ----------
    fit : results
    variable : str
        A predictor. A number gives lines with bands, and a factor points with bars.
    by : str or dict, optional
        A column within whose groups to average, or one predictor and the values to set
        it to for everyone, such as {"income": [20, 80]}.
    values : list, optional
        The values of `variable`; by default its fitted range, or its levels.
    alpha, labels, level_labels
        As for `table`.
    ax : Axes or list of Axes, optional
        One to hold all the classes, or one for each.

    Returns
    -------
    Figure
    """
    analysis = analysis_of(fit, "probabilities")
    analysis.fit.require("plot.probabilities")
    sample = analysis.sample
    within = by if isinstance(by, str) else None
    names = Names.of([sample], labels, level_labels, [within] if within else [])
    if not isinstance(variable, str) or variable not in sample.recipe.predictors:
        raise unknown("predictor", variable, sample.recipe.predictors)
    if alpha != 0.05:
        analysis.fit.require("tests", "An interval")
    settings = dict(by) if isinstance(by, Mapping) else {}
    if not isinstance(by, str | None) and (len(settings) != 1 or variable in settings):
        raise MultinomialError('by must be one other column, or a dict such as {"age": [30, 60]}.')
    levels = _levels(sample, variable)
    if values is not None and (np.ndim(values) != 1 or len(values) < 2):
        raise MultinomialError("values must be a list of two or more.")
    points = (levels or _grid(sample, variable)) if values is None else list(values)
    frame = margins(analysis, {**settings, variable: points}, within).frame(analysis, alpha)
    reason = _why_missing(analysis, frame)
    if frame["estimate"].isna().all():
        advice = ' For a curve, fit with method="firth".' * (reason == _SEPARATED)
        raise MultinomialError(
            f"With {variable} set to any of these values in every row, the probabilities are not "
            f"estimable: {reason}.{advice}"
        )

    group = str(next(iter(settings))) if settings else within
    shape = (-1, len(points), len(sample.classes))
    # Take the group's column by position: margins renames one called "estimate", say.
    groups = frame.iloc[:: len(points) * len(sample.classes), 1].tolist()
    if len(groups) > _MOST_GROUPS:
        raise MultinomialError(
            f"{group} makes {len(groups)} groups, and at most {_MOST_GROUPS} can be told apart. "
            f"Choose some values, as in by={{{group!r}: [...]}}."
        )
    titles = [names.level(group, each) for each in groups] if group else [""]
    if len(set(titles)) < len(titles):
        raise MultinomialError(f"Two groups of {group} have the same label.")
    x = np.arange(len(points)) if levels else np.array(points, float)
    along = np.argsort(x)
    found = [frame[n].to_numpy().reshape(shape) for n in ("estimate", "conf_low", "conf_high")]
    curves = [
        Curve(outcome, title, x[along], *(each[g, along, k] for each in found))
        for k, outcome in enumerate(names.classes(sample))
        for g, title in enumerate(titles)
    ]
    return draw_probabilities(
        curves,
        [names.level(variable, point) for point in points] if levels else None,
        names.column(variable) + f"\n(gaps: {reason})" * bool(reason),
        with_level("Predicted probability", alpha, analysis.has_errors, frame["status"]),
        names.column(group) if group else names.outcome(sample),
        ax,
    )


def prediction_axis(what: str, sample: Specification, names: Names, data: Any) -> str:
    """Name the axis of predictions, and say if they are of the rows that the model has seen."""
    outcome = names.labels.get(outcome_name(sample))
    text = f"{what}: {outcome}" if outcome else what
    return f"{text}\n(in-sample, so optimistic)" if data is None else text


@shows_progress
def confusion(
    fit: HasAnalysis,
    data: Any = None,
    *,
    percent: bool = False,
    labels: Labels = None,
    level_labels: LevelLabels = None,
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
    labels, level_labels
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
    y = "Observed class" + " (weighted)" * (sample.recipe.groups.sampling_weights and data is None)
    return draw_matrix(shares, cells, names.classes(sample), x, y, ax)


@shows_progress
def calibration(
    fit: HasAnalysis,
    data: Any = None,
    *,
    bins: int = 10,
    smooth: bool = False,
    alpha: float = 0.05,
    labels: Labels = None,
    level_labels: LevelLabels = None,
    ax: Any = None,
) -> "Figure":
    """Plot each class's observed share against its mean predicted probability, in bins.

    The bars are Wilson intervals. A clustered or survey fit has none, because they would
    take its rows to be independent.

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
    alpha, labels, level_labels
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
    curves = [
        Curve(label, "", *_binned(probs[k], counts[k], counts.sum(axis=0), bins, z))
        for k, label in enumerate(names.classes(sample))
    ]
    x = prediction_axis("Predicted probability", sample, names, data)
    lines = [
        Curve(curve.outcome, "", *smooth_curve(rows, k, alpha))
        for k, curve in enumerate(curves if smooth else [])
    ]
    if smooth and rows.withheld:
        x += f"\n(no band: {rows.withheld})"
    x += "\n(a missing curve is not estimable)" * any(np.isnan(c.estimate).all() for c in lines)
    y = with_level("Observed share", alpha, not rows.withheld if smooth else independent)
    return draw_calibration(curves, lines, x, y, ax)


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
