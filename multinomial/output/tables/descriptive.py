"""Table 1: the rows of a fit or a frame, described by group."""

from dataclasses import replace
from typing import Any, Literal

from multinomial.data.build import source_for
from multinomial.data.cohorts import everyone, frame_sample, with_rows_left_out
from multinomial.data.options import DataOptions
from multinomial.data.sample import FITTED, Sample
from multinomial.data.tallies import Tallies
from multinomial.describe.choosing import errors_for
from multinomial.errors import MultinomialError, counted, listing, quoted, unknown
from multinomial.formula.callers import caller_scope
from multinomial.inference.analysis import Analysis, analysis_of
from multinomial.inference.progress_bars import shows_progress
from multinomial.keywords import takes_synonyms
from multinomial.output.language import Language, joined, say, speaking
from multinomial.output.names import Labels, LevelLabels, Names, Variables, names_of, outcome_name
from multinomial.output.notes import data_notes, in_brief
from multinomial.output.numbers import count_text
from multinomial.output.tables.characteristics import Kind, characteristic, grouping, variable_lines
from multinomial.output.tables.comparisons import (
    ComparisonColumn,
    Described,
    p_value_column,
    smd_column,
)
from multinomial.output.tables.estimates import checked_grid
from multinomial.output.tables.styles import check_digits
from multinomial.output.writers.grid import Row
from multinomial.output.writers.table import Table

_ONLY_FOR_MODELS = ("baseline", "contrasts", "missing")


@shows_progress
@takes_synonyms(DataOptions)
def table_one(
    fit_or_data: Any = None,
    variables: Variables = None,
    *,
    by: str | bool | None = None,
    p_values: bool = False,
    cov_type: Literal["BRL", "linearized", "CR2"] | None = None,
    smd: bool = False,
    overall: bool = True,
    median: Variables = None,
    categorical: Variables = None,
    continuous: Variables = None,
    labels: Labels = None,
    level_labels: LevelLabels = None,
    digits: int = 1,
    caption: str | None = None,
    notes: Variables | bool = None,
    language: Language = "en",
    fit: Any = None,
    **design: Any,
) -> Table:
    """Describe a fit's rows or a frame's, overall and by group: the "Table 1" of a paper.

    A number has its mean and standard deviation, and a factor or a 0/1 number its counts and
    column percentages. With sampling weights, the counts are respondents and the rest is weighted.

    Parameters
    ----------
    fit_or_data : MultinomialResults or data frame
        A fit, or any data that `multinom` takes, including imputed copies.
    variables : str or list of str, optional
        Columns of the data, in order. By default a model's predictors, or all of a frame's
        columns but those of the design.
    by : str or False, optional
        The column that gives the groups: by default a fit's outcome, and none for a frame.
        False gives no groups. "(fitted)" compares a fit's rows with those that it left out for
        missing values.
    p_values : bool
        Whether to test each variable for a difference between the groups. The test suits the
        summary shown and the design, and a note names it.
    cov_type : {"BRL", "linearized", "CR2"}, optional
        The errors behind a design's p-values. By default a fit's own, and otherwise "BRL".
    smd : bool
        Whether to show absolute standardised mean differences, averaged over pairs of groups.
    overall : bool
        Whether a column for all rows together comes before the groups.
    median : str or list of str, optional
        Numeric columns to describe by their median and quartiles.
    categorical : str or list of str, optional
        Numeric columns to describe as factors.
    continuous : str or list of str, optional
        0/1 columns to describe by their mean and standard deviation.
    labels, level_labels, caption, notes, language
        As for `table`.
    digits : int
        Decimals of means, standard deviations and quartiles. A small number gets more.
    fit : MultinomialResults, optional
        Another name for `fit_or_data`.
    **design
        For a frame, as for `multinom`: `weights`, `sampling_weights`, `cluster`, `strata`, `fpc`,
        `lone_cluster`, `subset`, `imputations`, `replicate_weights` and its options.

    Returns
    -------
    Table

    Examples
    --------
    >>> import multinomial as mn
    >>> voters = mn.datasets.load("election")
    >>> table = mn.table_one(voters, ["age", "education"], by="vote", p_values=True)
    >>> table.to_frame().shape
    (5, 4)
    """
    if (fit is None) == (fit_or_data is None):
        raise MultinomialError("table_one needs one fit or one data frame, as its first argument.")
    check_digits(digits, 0)
    for option, value in (("p_values", p_values), ("smd", smd), ("overall", overall)):
        if value not in (True, False):
            raise MultinomialError(f"{option} must be True or False, not {value!r}.")
    if not isinstance(by, str | int | None) or by is True:
        raise MultinomialError("by must be the name of one column, or False for no groups.")
    given = fit_or_data if fit is None else fit
    is_fit = isinstance(getattr(given, "_analysis", None), Analysis)
    sample, chosen = (_of_fit if is_fit else _of_frame)(given, variables, by, design)
    kinds = _asked_kinds(chosen, median, categorical, continuous)

    with speaking(language):
        # From here on, "" stands for no groups.
        by = (
            (outcome_name(sample) if is_fit else "")
            if by is None
            else ""
            if by is False
            else str(by)
        )
        names = Names.of([sample], labels, level_labels, [*chosen, by])
        tallies, heading, groups = _grouped(sample, by, chosen[0], names)
        if (p_values or smd) and len(groups) < 2:
            why = f"{by} has only {quoted(groups)}" if groups else "name a column in by="
            raise MultinomialError(f"p_values and smd compare two groups or more: {why}.")

        described: Described = []
        for name in chosen:
            own = replace(tallies, carried=(name,))
            described.append((characteristic(own, name, kinds.get(name)), own))
        errors = errors_for(sample.recipe.groups, cov_type, given.cov_type if is_fit else None)
        comparisons = [p_value_column(described, by, names, errors)] if p_values else []
        comparisons += [smd_column(described, by, names, len(groups))] if smd else []

        *sizes, total = map(count_text, tallies.sizes())
        above = (heading,) if heading else ()
        columns = [
            (say("Overall") + f"\n(N = {total})",),
            *(
                (*above, f"{group}\n(n = {size})")
                for group, size in zip(groups, sizes, strict=False)
            ),
            *((say(each.heading),) for each in comparisons),
        ]
        rows = _rows(described, comparisons, len(groups), names, digits)
        if groups and not overall:
            columns, rows = columns[1:], [replace(row, cells=row.cells[1:]) for row in rows]
        own_notes = [_note(sample, tallies, heading), *(each.note for each in comparisons)]
        return Table(checked_grid(say("Characteristic"), columns, rows, caption, own_notes, notes))


def _of_fit(fit: Any, variables: Variables, by: Any, design: Any) -> tuple[Sample, list[str]]:
    if design:
        raise MultinomialError(
            f"A fit has its own rows and design, so leave out {listing(design)}, or pass the data."
        )
    analysis = analysis_of(fit, "table_one")
    analysis.fit.require("table_one")
    sample = analysis.sample
    known = [*sample.design.columns, *sample.source.places]
    return sample, _chosen(variables, sample.design.columns, by, known)


def _of_frame(data: Any, variables: Variables, by: Any, design: Any) -> tuple[Sample, list[str]]:
    if unused := [name for name in _ONLY_FOR_MODELS if name in design]:
        raise MultinomialError(f"table_one fits no model, so it takes no {listing(unused)}.")
    options = DataOptions(**design)
    source = source_for(data, options.imputations)
    if by == FITTED:
        raise MultinomialError(f'by="{FITTED}" needs a fit, not a data frame.')
    chosen = _chosen(variables, options.other_columns(source), by, list(source.places))
    return frame_sample(source, chosen[0], caller_scope(), options), chosen


def _chosen(variables: Variables, default: list[str], by: Any, known: list[str]) -> list[str]:
    chosen = [name for name in default if name != str(by)]
    chosen = chosen if variables is None else names_of(variables, "variables")
    if not chosen:
        raise MultinomialError("There is no variable to describe. Name some in variables=.")
    for name in chosen:
        if name not in known:
            raise unknown("column", name, dict.fromkeys(known))
    return chosen


def _asked_kinds(
    chosen: list[str], median: Variables, categorical: Variables, continuous: Variables
) -> dict[str, Kind]:
    kinds = dict.fromkeys(names_of(continuous, "continuous"), Kind.MEAN)
    kinds |= dict.fromkeys(names_of(median, "median"), Kind.MEDIAN)
    for name in names_of(categorical, "categorical"):
        if name in kinds:
            raise MultinomialError(f"{name} is in categorical=, so it has no median or mean.")
        kinds[name] = Kind.COUNT
    for name in kinds:
        if name not in chosen:
            raise unknown("variable of the table", name, chosen)
    return kinds


def _grouped(sample: Sample, by: str, column: str, names: Names) -> tuple[Tallies, str, list[str]]:
    """Return the tallies by group, the heading over the groups, and their labels."""
    if not by:
        return Tallies(sample, by=everyone(column)), "", []
    if by == FITTED:
        widened = with_rows_left_out(sample)
        return Tallies(widened), say("Analysis"), [say(each) for each in widened.classes]
    if by == outcome_name(sample):
        return Tallies(sample), names.outcome(sample), names.classes(sample)
    if by not in sample.source.places and by not in sample.design.columns:
        raise unknown("column in by", by, sample.source.places)
    variable = grouping(sample, by)
    groups = [names.level(by, level) for level in variable.levels or ()]
    if len(set(groups)) < len(groups):
        raise MultinomialError(f"Two groups have the same label: {quoted(groups)}.")
    return Tallies(sample, by=variable), names.column(by), groups


def _rows(
    described: Described,
    comparisons: list[ComparisonColumn],
    n_groups: int,
    names: Names,
    digits: int,
) -> list[Row]:
    rows = []
    for at, (each, tallies) in enumerate(described):
        for place, (label, cells) in enumerate(variable_lines(tallies, each, names, digits)):
            compared = ["" if place else column.cells[at] for column in comparisons]
            rows.append(Row(label, (cells[-1], *cells[:n_groups], *compared), place > 0))
    return rows


def _note(sample: Sample, tallies: Tallies, heading: str) -> str:
    """Say which rows are not in the table, and what was done with the others."""
    shown, notes = tallies.sample, in_brief(data_notes(tallies.sample))
    if shown is not sample:
        notes.insert(0, "Rows were left out of the model for missing values.")
        if unplaced := sample.dropped.missing - (shown.dropped.kept - sample.dropped.kept):
            notes.insert(
                1,
                f"Not shown, for want of a weight, cluster or stratum: {counted(unplaced, 'row')}.",
            )
    if tallies.by and (ungrouped := Tallies(sample).sizes()[-1] - tallies.sizes()[-1]):
        count = counted(ungrouped, "observation")
        notes.insert(0, f"Not shown, because {heading} is missing: {count}.")
    if sample.recipe.groups.sampling_weights:
        notes.append("Counts are unweighted; all other figures are weighted.")
    if sample.copies > 1:
        notes.append(f"Figures are averaged over {sample.copies} imputations, and counts rounded.")
    return joined([say(note) for note in notes])
