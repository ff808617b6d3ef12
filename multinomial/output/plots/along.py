"""Probabilities and effects along a predictor."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
import pandas as pd

from multinomial.data.cases import CaseRecipe
from multinomial.data.recipe import Chunk
from multinomial.data.sample import Sample
from multinomial.data.tallies import Tallies
from multinomial.effects.doses import fitted_quantiles
from multinomial.effects.grid import check_predictors, is_profiles, values_by_row
from multinomial.effects.margins import ROWS_CHANGE, Margins, marginal_effects, margins
from multinomial.effects.markets import ALTERNATIVE, Market
from multinomial.effects.variables import names_list
from multinomial.errors import MultinomialError, check_choice, listing, unknown
from multinomial.formula.labels import label_text
from multinomial.formula.values import Factor, Logical, as_factor, numbers
from multinomial.inference.analysis import Analysis, HasAnalysis, analysis_of
from multinomial.inference.intervals import meaning_column
from multinomial.numerics import Array
from multinomial.output.language import Language, say
from multinomial.output.measures import MEASURES
from multinomial.output.names import Labels, LevelLabels, Names, outcome_name, variable_names
from multinomial.output.plots import words
from multinomial.output.plots.curves import Curve, Scale, draw_curves

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GRID_POINTS, _MOST_CURVES = 50, 8
_SEPARATED = "the data don't say where separated classes meet"
_ENDS = ["estimate", "conf_low", "conf_high"]


@words.public_plot
def probabilities(
    fit: HasAnalysis,
    variable: str,
    by: str | Mapping[str, Sequence[Any]] | None = None,
    *,
    values: Sequence[Any] | None = None,
    at: Mapping[str, Any] | None = None,
    alternative: Any = None,
    at_means: bool = False,
    outcomes: Any = None,
    measure: Literal["difference", "ratio", "odds ratio"] | None = None,
    reference: Any = None,
    predictors: Literal["sampled", "fixed"] | None = None,
    alpha: float = 0.05,
    labels: Labels = None,
    level_labels: LevelLabels = None,
    language: Language = "en",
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
        A column within whose groups to average. A dict is the same as `at`.
    values : list, optional
        The values of `variable`; by default its 1st to its 99th percentile, or its levels.
    at : dict, optional
        Values to set for everyone. Several, such as {"income": [20, 80]}, give a curve each.
    alternative : label or list, optional
        In a choice model, whose attribute `variable` is. The curves are then the shares.
    at_means, outcomes, predictors
        As for `fit.margins`.
    measure : {"difference", "ratio", "odds ratio"}, optional
        Compare each probability with that at `reference`.
    reference : optional
        A value of `variable`; by default its median, or its first level.
    alpha, labels, level_labels, language
        As for `table`.
    ax : Axes or list of Axes, optional
        One to hold all the outcomes, or one for each.

    Returns
    -------
    Figure
    """
    analysis = analysis_of(fit, "probabilities")
    analysis.fit.require("plot.probabilities")
    check_choice("measure", measure, [None, "difference", "ratio", "odds ratio"])
    if measure is None and reference is not None:
        raise MultinomialError('reference is what to compare with: add measure="difference".')
    if isinstance(by, Mapping) and len(by) == 1 and variable not in by:
        by, at = None, _settings(at, by)
    elif not isinstance(by, str | None):
        raise MultinomialError('by must be one other column, or a dict such as {"age": [30, 60]}.')
    given = labels, level_labels, outcomes, alternative
    path = _Path.of(analysis, variable, values, at, by, *given)
    if measure is not None:
        path = path.against(reference)
    options: dict[str, Any] = {"at_means": at_means, "outcomes": outcomes, "predictors": predictors}
    options["alternative"] = alternative
    options |= {"compare": "reference", "measure": measure} if measure else {}
    return path.draw(lambda grid: margins(analysis, grid, by, **options), alpha, ax)


def effect_along(
    analysis: Analysis,
    variable: str,
    along: str,
    at: Any,
    by: Any,
    options: dict[str, Any],
    alpha: float,
    labels: Labels,
    level_labels: LevelLabels,
    ax: Any,
) -> "Figure":
    """Plot the effect of one variable. `options` are those of `marginal_effects`."""
    analysis.fit.require("marginal_effects")
    given = labels, level_labels, options.get("outcomes"), options.get("alternative")
    path = _Path.of(analysis, along, None, at, by, *given)
    return path.draw(
        lambda grid: marginal_effects(analysis, variable, grid, by, **options), alpha, ax, variable
    )


def moderator_in(analysis: Analysis, at: Any) -> str | None:
    """Return the name in `at` that has several values: first a number, then that with the most."""
    if not isinstance(at, Mapping) or is_profiles(at):
        return None
    lists = _lists(analysis.sample, _settings(at))
    sizes = {
        name: (not isinstance(analysis.sample.templates[name], Factor | Logical), len(values))
        for name, values in lists.items()
        if len(values) > 1
    }
    return max(sizes, key=sizes.__getitem__, default=None)


def _settings(at: Any, more: Mapping[str, Any] | None = None) -> dict[str, Any]:
    if not isinstance(at, Mapping | None) or is_profiles(at):
        raise MultinomialError('For a curve, at must be a dict such as {"age": [30, 60]}.')
    if twice := (at or {}).keys() & (more or {}).keys():
        raise MultinomialError(f"{twice.pop()!r} is in both at and by.")
    return {str(name): given for name, given in {**(at or {}), **(more or {})}.items()}


def _lists(sample: Sample, at: dict[str, Any]) -> dict[str, list[Any]]:
    """Return the values of each name in `at`, unless it has one for each row."""
    check_predictors(sample, at)
    return {
        name: list(given) if np.ndim(given) else [given]
        for name, given in at.items()
        if not callable(given) and values_by_row(sample, name, given) is None
    }


@dataclass(frozen=True)
class _Path:
    """The points of the x axis, and the settings of the other predictors that make each curve."""

    analysis: Analysis
    names: Names
    variable: str
    points: list[Any]
    is_factor: bool
    at: dict[str, Any]
    lists: dict[str, list[Any]]
    by: list[str]
    # The rows whose values of the variable are set.
    sample: Sample
    # If the points are compared with one value, that value.
    reference: tuple[Any, ...] = ()

    @classmethod
    def of(
        cls,
        analysis: Analysis,
        variable: str,
        values: Any,
        at: Any,
        by: Any,
        labels: Labels,
        level_labels: LevelLabels,
        outcomes: Any,
        alternative: Any,
    ) -> "_Path":
        sample, at, by = analysis.sample, _settings(at), names_list(by)
        names = words.naming_sums(Names.of([sample], labels, level_labels, by), sample, outcomes)
        names.classes(sample)
        if not isinstance(variable, str) or variable not in sample.recipe.predictors:
            raise unknown("predictor", variable, sample.recipe.predictors)
        check_predictors(sample, [variable])
        if variable in (market := Market.of(analysis, alternative)).attributes:
            sample = _rows_of_alternatives(sample, variable, market)
        if variable in at and values is not None:
            raise MultinomialError(f"{variable!r} has values in both at and values.")
        values, levels = at.pop(variable, values), _levels(analysis.sample, variable)
        if values is not None and (np.ndim(values) != 1 or len(set(values)) < 2):
            raise MultinomialError(f"The values of {variable!r} must be a list of two or more.")
        points = (levels or _grid(sample, variable)) if values is None else [*dict.fromkeys(values)]
        if values is None and not levels and (points[0], points[-1]) == (0, 1):
            is_binary = _distinct(sample, variable) == [0, 1]
            points, levels = ([0, 1], [0, 1]) if is_binary else (points, None)
        lists = _lists(analysis.sample, at)
        return cls(analysis, names, variable, points, bool(levels), at, lists, by, sample)

    def against(self, reference: Any) -> "_Path":
        if reference is None and self.is_factor:
            reference = self.points[0]
        elif reference is None:
            reference = fitted_quantiles(
                self.sample, self.variable, [0.5], "give reference="
            ).item()
        elif np.ndim(reference):
            raise MultinomialError(f"reference must be one value of {self.variable!r}.")
        return replace(self, reference=(reference,))

    def draw(
        self, ask: Callable[[dict[str, Any]], Margins], alpha: float, ax: Any, effect_of: str = ""
    ) -> "Figure":
        analysis, names = self.analysis, self.names
        if alpha != 0.05:
            analysis.fit.require("tests", "An interval")
        varied = [name for name, values in self.lists.items() if len(values) > 1]
        self._check_count(math.prod(len(self.lists[name]) for name in varied), varied)
        skipped = set(map(label_text, self.reference))
        points = [point for point in self.points if label_text(point) not in skipped]
        frames = []
        for setting in product(*(self.lists[name] for name in varied)):
            own = dict(zip(varied, setting, strict=True))
            found = ask(self.at | own | {self.variable: [*self.reference, *points]})
            frame, request = found.frame(analysis, alpha), found.request
            groups = frame[request.names[: len(self.by)]].to_numpy(object)
            keys = [self._key(dict(zip(self.by, row, strict=True)) | own) for row in groups]
            contrast = self._contrasts(frame, effect_of) if effect_of else ""
            kept = frame[["outcome", *_ENDS, "status"]]
            frames.append(kept.assign(group=keys, contrast=contrast))
        frame, notes = (
            pd.concat(frames, ignore_index=True),
            self._notes([each for each in found.notes if each != ROWS_CHANGE]),
        )

        measure, contrasts = MEASURES[found.name], frame["contrast"].unique()
        y, apart = words.axis_name(measure), [*self.by, *varied]
        if not found.has_tests:
            y = say(f"Predicted {found.name}")
        y = words.with_level(y, alpha, analysis.has_errors)
        if len(contrasts) > 1:
            frame["group"] = (frame["contrast"] + ", " + frame["group"]).str.removesuffix(", ")
            apart.insert(0, effect_of)
        if effect_of:
            named = len(contrasts) == 1 and found.name != "elasticity"
            y = names.column(effect_of) + f": {contrasts[0]}" * named + f"\n{y}"
        self._check_count(frame["group"].nunique(), apart)
        if reason := self._why_missing(frame, effect_of):
            notes.insert(0, say(f"(gaps: {reason})"))
        null = None if found.name == "mean" else float(measure.is_ratio)
        return draw_curves(
            self._curves(frame, points, null, apart),
            [names.level(self.variable, point) for point in self._all_points(points)]
            if self.is_factor
            else None,
            Scale(null, measure.is_ratio, found.name == "probability"),
            "\n".join([names.column(self.variable), *notes, *words.cautions(frame["status"])]),
            y,
            ", ".join(map(names.column, apart)) or names.outcome(analysis.spec),
            ax,
        )

    def _all_points(self, points: list[Any]) -> list[Any]:
        """Return the points to draw: the reference joins them, unless it lies beyond them."""
        if self.is_factor:
            return self.points if len(points) < len(self.points) else [*self.reference, *points]
        x = np.array(self.points, float)
        inside = [each for each in self.reference if x.min() <= float(each) <= x.max()]
        return sorted([*points, *inside], key=float)

    def _curves(
        self, frame: pd.DataFrame, points: list[Any], null: float | None, apart: list[str]
    ) -> list[Curve]:
        shown, spec = self._all_points(points), self.analysis.spec
        outcome = spec.recipe.classes_column or outcome_name(spec)
        x = np.arange(len(shown)) if self.is_factor else np.array(shown, float)
        places = pd.Index(points, dtype=object).get_indexer(pd.Index(shown, dtype=object))
        curves = []
        for label, own in frame.groupby("outcome", sort=False, observed=True):
            for group, rows in own.groupby("group", sort=False):
                if len(rows) != len(points):
                    raise MultinomialError(f"Two groups of {listing(apart)} have the same label.")
                # The reference has no row, so its place is -1.
                ends = np.vstack([rows[_ENDS].to_numpy(float), np.full(3, null, float)])[places]
                curves.append(Curve(self.names.level(outcome, label), str(group), x, *ends.T))
        return curves

    def _value(self, name: str, value: Any) -> str:
        is_fraction = isinstance(value, float) and value % 1
        return self.names.level(name, float(f"{value:.6g}") if is_fraction else value)

    def _key(self, setting: dict[str, Any]) -> str:
        return ", ".join(self._value(name, value) for name, value in setting.items())

    def _contrasts(self, frame: pd.DataFrame, variable: str) -> list[str]:
        sides = (frame[meaning_column(frame, name)] for name in ("level", "reference"))
        found = [
            say("per unit" if contrast == "slope" else contrast)
            if pd.isna(level)
            else say(" vs ".join(self.names.level(variable, side) for side in (level, reference)))
            for contrast, level, reference in zip(frame["contrast"], *sides, strict=True)
        ]
        if (column := self.analysis.spec.recipe.classes_column) and ALTERNATIVE in frame:
            whose = (self.names.level(column, each) for each in frame[ALTERNATIVE])
            return [say(", ").join(each) for each in zip(whose, found, strict=True)]
        return found

    def _notes(self, said: list[str]) -> list[str]:
        fixed = [
            f"{self.names.column(name)} = {self._value(name, values[0])}"
            for name, values in self.lists.items()
            if len(values) == 1
        ]
        against = [f"Reference: {self._value(self.variable, each)}" for each in self.reference]
        return words.as_notes([*against, *[f"At {', '.join(fixed)}."] * bool(fixed), *said])

    def _check_count(self, count: int, apart: list[str]) -> None:
        if count > _MOST_CURVES:
            raise MultinomialError(
                f"{listing(apart)} would make {count} curves in a panel, and at most "
                f"{_MOST_CURVES} can be told apart. Choose some values, as in "
                f"at={{{apart[-1]!r}: [...]}}."
            )

    def _why_missing(self, frame: pd.DataFrame, effect_of: str) -> str:
        statuses = frame["status"][frame["estimate"].isna()]
        if statuses.empty:
            return ""
        if (statuses == "curves cross").any():
            reason = "the thresholds' curves cross"
        elif any(each.fit.is_separated for each in self.analysis.copies):
            reason = _SEPARATED
        else:
            reason = "collinear predictors can't be set apart"
        if len(statuses) == len(frame):
            helps = reason == _SEPARATED and self.analysis.fit.supports('method="firth"')
            advice = ' For a curve, fit with method="firth".' * helps
            raise MultinomialError(
                f"With {self.variable} set to any of these values in every row, the "
                f"{'effects' if effect_of else 'probabilities'} are not estimable: "
                f"{reason}.{advice}"
            )
        return reason


def _rows_of_alternatives(sample: Sample, name: str, market: Market) -> Sample:
    """Keep the long rows of the alternatives whose attribute changes, if they are in memory."""
    if not market.changed:
        raise MultinomialError(
            f"{name!r} varies by alternative. Say whose is to change, as in "
            f"alternative={sample.classes[0]!r}."
        )
    if not sample.is_local:
        return sample
    table, recipe = sample.table("A plot"), cast(CaseRecipe, sample.recipe)
    assert recipe.alternative is not None
    own = np.flatnonzero(np.isin(recipe.alternative.values(table), market.changed))
    return replace(sample, rows=own if sample.rows is None else sample.rows[own])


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
    """Span the 1st to the 99th percentile or, if those are equal or unknown, the whole range."""

    def extremes(chunk: Chunk) -> Array:
        x = numbers(chunk.table.columns[name])
        return np.array([np.fmax.reduce(-x), np.fmax.reduce(x)])

    low, high = fitted_quantiles(sample, name, [0.01, 0.99], "") if sample.is_local else (0, 0)
    if not low < high:
        low, high = sample.chunks().sum(extremes, lambda a, b: np.fmax(a, b)) * [-1, 1]
    return np.linspace(low, high, _GRID_POINTS).tolist()
