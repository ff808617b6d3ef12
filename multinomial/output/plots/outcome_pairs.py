"""Long's odds-ratio plot, in which the distance between two outcomes is their odds ratio."""

from dataclasses import dataclass
from itertools import combinations
from string import ascii_uppercase
from typing import TYPE_CHECKING, Any

import numpy as np

from multinomial.data.recipe import Chunk
from multinomial.errors import MultinomialError, check_choice
from multinomial.inference.analysis import Analysis, HasAnalysis, analysis_of
from multinomial.inference.coefficients import coefficient_frame
from multinomial.numerics import Array
from multinomial.output.entries import ShownModel, chosen_groups
from multinomial.output.language import Language, say
from multinomial.output.names import Labels, LevelLabels, Names, Variables, variable_names
from multinomial.output.plots import canvas, words
from multinomial.output.plots.canvas import mark_ratios, ratio_limits
from multinomial.output.terms import term_group

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Each outcome has a lane of its own within a row, so that no marker hides another.
_LANE_INCHES, _MARKER_POINTS = 0.2, 10
# A line keeps this share of the axis's width away from the markers that it passes.
_CLEARANCE = 0.022


@dataclass(frozen=True)
class OddsRatioRow:
    """A design column's K odds ratios, and the K x K p-values of the pairs of outcomes."""

    label: str
    ratios: Array
    p_values: Array

    def pairs(self) -> list[tuple[int, int]]:
        """List the pairs of outcomes that both have an odds ratio."""
        return list(combinations(np.flatnonzero(~np.isnan(self.ratios)).tolist(), 2))


@words.public_plot
def odds_ratios(
    fit: HasAnalysis,
    *,
    change: str | None = None,
    alpha: float = 0.05,
    labels: Labels = None,
    level_labels: LevelLabels = None,
    order: Variables = None,
    keep: Variables = None,
    drop: Variables = None,
    language: Language = "en",
    ax: Any = None,
) -> "Figure":
    """Plot every outcome's odds ratio on one row for each predictor, as Stata's `mlogitplot`.

    A line joins two outcomes that the predictor does not tell apart.

    Parameters
    ----------
    fit : results
    change : {"sd"}, optional
        Show numbers per weighted standard deviation, and not per unit. Factors, 0/1 numbers,
        splines and interactions stay as they are.
    alpha : float
        Outcomes are joined if their p-value, which is not adjusted, is at least this.
    labels, level_labels, language, order, keep, drop
        As for `table`.
    ax : Axes, optional

    Returns
    -------
    Figure
    """
    analysis = analysis_of(fit, "odds_ratios")
    analysis.fit.require("plot.odds_ratios", "The odds-ratio plot")
    check_choice("change", change, [None, "sd"])
    analysis.fit.require("tests", "The odds-ratio plot")
    spec, baseline = analysis.spec, analysis.fit.baseline
    names = Names.of([spec], labels, level_labels)
    classes = names.classes(spec)
    if len(classes) > len(ascii_uppercase):
        raise MultinomialError("The odds-ratio plot has letters for 26 outcomes at most.")
    slopes, p_values = _all_pairs(analysis, alpha)
    spreads = _spreads(analysis) if change else {}
    rows = [
        OddsRatioRow(
            say(f"{label}, per SD") if column in spreads else label,
            np.exp(np.clip(slopes[baseline, :, column] * spreads.get(column, 1), -200, 200)),
            p_values[:, :, column],
        )
        for label, column in _columns(analysis, names, order, keep, drop)
    ]
    below = say(f"Odds ratio against {classes[baseline]}")
    below += "\n" + say(f"Joined outcomes do not differ (p ≥ {alpha:g})")
    if any(np.isnan(row.p_values[pair]) for row in rows for pair in row.pairs()):
        below += f"; {say('dotted pairs have no test')}"
    return _draw(rows, classes, names.outcome(spec), below, alpha, ax)


def _all_pairs(analysis: Analysis, alpha: float) -> tuple[Array, Array]:
    """Return the coefficients and their p-values, by baseline, outcome and column."""
    n_classes, width = analysis.fit.n_classes, len(analysis.spec.design.names)
    slopes, p_values = np.zeros((2, n_classes, n_classes, width))
    for baseline in range(n_classes):
        frame, others = (
            coefficient_frame(analysis, alpha, baseline),
            np.arange(n_classes) != baseline,
        )
        slopes[baseline, others] = frame["estimate"].to_numpy().reshape(-1, width)
        p_values[baseline, others] = frame["p_value"].to_numpy().reshape(-1, width)
    return slopes, p_values


def _columns(
    analysis: Analysis, names: Names, order: Any, keep: Any, drop: Any
) -> list[tuple[str, int]]:
    """Return the label and the place of each design column to show."""
    spec, plain = analysis.spec, variable_names(analysis.spec)
    terms = [term_group(spec, term, plain, names) for term in spec.design.terms]
    places = {group.key: own for group, own in terms}
    model = ShownModel("", [analysis], False, groups={group.key: group for group, _ in terms})
    columns = []
    for group in chosen_groups([model], order, keep, drop, intercept=False):
        own = places[group.key]
        against = "".join(f" vs {group.rows[row]}" for row, at in own.items() if at is None)
        for row, at in own.items():
            if at is not None:
                level = f": {group.rows[row]}{against}" if group.rows[row] else ""
                columns.append((group.label + level, at))
    return columns


def _spreads(analysis: Analysis) -> dict[int, float]:
    """Return the weighted standard deviation of each number that is a term of one column."""
    design, sample = analysis.spec.design, analysis.sample
    places = [
        term.start
        for term in design.terms
        if len(term.variables) == 1
        and term.stop - term.start == 1
        and design.variables[term.variables[0]].levels is None
    ]
    texts = [term.variables[0] for term in design.terms if term.start in places]

    def columns(chunk: Chunk) -> Array:
        found = [design.variables[text].values(chunk.table)[0] for text in texts]
        return np.reshape(found, (len(texts), chunk.table.n_rows))

    def first_pass(chunk: Chunk) -> tuple[Array, Array]:
        x = columns(chunk)
        return x @ chunk.totals, ((x != 0) & (x != 1)).sum(axis=1)

    sums, not_binary = sample.chunks().sum(first_pass)
    means = sums[:, None] / sample.nobs
    squares = sample.chunks().sum(lambda chunk: (columns(chunk) - means) ** 2 @ chunk.totals)
    spreads = np.sqrt(squares / (sample.nobs - 1))
    return {at: sd for at, sd, wanted in zip(places, spreads, not_binary, strict=True) if wanted}


def _letters(classes: list[str]) -> list[str]:
    """Use the classes' initials if they differ, and otherwise A, B, C and so on."""
    initials = [label[:1].upper()[:1] for label in classes]
    usable = len(set(initials)) == len(classes) and all(
        c.isascii() and c.isalnum() for c in initials
    )
    return initials if usable else list(ascii_uppercase[: len(classes)])


def _folded(label: str) -> str:
    """Fold a long label, first between a factor and its level."""
    parts = label.split(": ", 1) if len(label) > 34 else [label]
    return ":\n".join(canvas.folded(part, 34) for part in parts)


def _draw(
    rows: list[OddsRatioRow], classes: list[str], outcome: str, below: str, alpha: float, ax: Any
) -> "Figure":
    texts, letters = [_folded(row.label) for row in rows], _letters(classes)
    most_lines = max(text.count("\n") + 1 for text in texts)
    inches = len(rows) * _LANE_INCHES * (max(len(classes), most_lines) + 0.3)
    size = (canvas.PAGE_INCHES, inches + 1.5)
    (axes,) = canvas.new_axes(1, 1, size) if ax is None else canvas.given_axes(ax, 1)
    limits = ratio_limits([row.ratios for row in rows], 0.06)
    axes.set_xscale("log")
    axes.axvline(1, color="0.8", linewidth=0.7, zorder=1)  # faint, so that it joins nothing
    for place, row in enumerate(rows):
        _draw_row(axes, place, row, letters, alpha, limits)
    axes.set(xlim=limits, ylim=(len(rows) - 0.5, -0.5))
    mark_ratios(axes.xaxis, *limits, 9)
    axes.set_yticks(range(len(rows)), texts, **canvas.as_typed(*texts))
    canvas.dress(axes, x=below)
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)
    key = {
        (label if label == letter else f"{letter}: {label}"): _marks(axes, [], [], place)
        for place, (letter, label) in enumerate(zip(letters, classes, strict=True))
    }
    canvas.legend(axes, key, outcome, ax is None)
    if ax is None:
        canvas.make_room([axes], 1, inches)
    return canvas.figure_of(axes)


def _marks(axes: Any, x: Any, y: Any, outcome: int) -> Any:
    look = {"color": canvas.colour(outcome), "markersize": _MARKER_POINTS, "markeredgewidth": 0}
    return axes.plot(x, y, "o", zorder=3, **look)[0]


def _link(points: Array, first: int, second: int) -> Array:
    """Return a path between two of some 2 x K points, which bends round any point in its way."""
    along = np.linspace(0, 1, 12 * (second - first) + 1)
    path = np.outer(points[:, first], 1 - along) + np.outer(points[:, second], along)
    gaps = points[0, first + 1 : second] - path[0, 12:-1:12]
    if len(near := gaps[np.abs(gaps) < _CLEARANCE]):
        side = -1 if near.mean() > 0 else 1
        path[0] += side * _CLEARANCE * np.sqrt(second - first) * np.sin(np.pi * along)
    return path


def _draw_row(
    axes: Any,
    place: int,
    row: OddsRatioRow,
    letters: list[str],
    alpha: float,
    limits: tuple[float, float],
) -> None:
    count, ratios, span = len(letters), row.ratios, np.log(limits[1] / limits[0])
    lanes = place + (np.arange(count) - (count - 1) / 2) / (count + 0.3)
    if place % 2 == 0:
        axes.axhspan(place - 0.5, place + 0.5, color="0.95", linewidth=0, zorder=0)
    for first, second in row.pairs():
        if not (p_value := row.p_values[first, second]) < alpha:
            x, y = _link(np.array([np.log(ratios) / span, lanes]), first, second)
            style = ":" if np.isnan(p_value) else "-"
            axes.plot(np.exp(x * span), y, style, color="0.15", linewidth=1, zorder=2)
    # Remarks go on the side that is further from the line at 1.
    edge, side = (0.01, "left") if limits[0] * limits[1] < 1 else (0.99, "right")
    for k, letter in enumerate(letters):
        small = canvas.as_typed(say("not estimable")) | {"fontsize": 7.5, "va": "center_baseline"}
        if np.isnan(ratios[k]):
            where = {"transform": axes.get_yaxis_transform(), "ha": side, "style": "italic"}
            text = f"{letter}: {say('not estimable')}"
            axes.text(edge, lanes[k], text, color="0.3", **where, **small)
        else:
            _marks(axes, [ratios[k]], [lanes[k]], k)
            look = {"color": "white", "weight": "bold", "ha": "center", "zorder": 4}
            axes.text(ratios[k], lanes[k], letter, **look, **small)
