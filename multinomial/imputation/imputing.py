"""`mn.impute`: from a formula and a frame to the chains' problem, and back to completed frames."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from multinomial import limits, progress
from multinomial.data.build import build_sample, compile_variables, read_formula
from multinomial.data.options import DataOptions
from multinomial.data.outcome import compile_outcome, is_counts
from multinomial.data.recipe import Chunk
from multinomial.data.sources.imputed import is_imputed
from multinomial.data.subsets import compile_subset
from multinomial.errors import MultinomialError, check_whole
from multinomial.formula.compiler import Compiler
from multinomial.formula.frames import is_dask, only_place
from multinomial.formula.labels import label_text
from multinomial.formula.nodes import columns_of
from multinomial.formula.source import Source, tables
from multinomial.formula.tree import text_of
from multinomial.formula.values import Value, as_factor, is_missing, is_time, numbers, take
from multinomial.imputation.chain import Chains, Problem
from multinomial.imputation.columns import CodedColumn
from multinomial.models.structures import Structure, ordinal_formula
from multinomial.numerics import Array
from multinomial.numerics.threads import one_blas_thread


class Imputed(NamedTuple):
    """The completed frames, what was missing, and each chain's course."""

    frames: list[pd.DataFrame]
    missing: pd.DataFrame
    trace: pd.DataFrame


def _whole(source: Source, name: str) -> Value:
    return tables(source, [name]).sum(lambda table: table).columns[name]


def _wanted_rows(compiler: Compiler, subset: Any) -> Array:
    if (node := compile_subset(compiler, subset)) is None:
        return np.ones(len(compiler.source.frame), bool)
    truth = compiler.summaries.summarise(node, numbers)
    if np.isnan(truth).any():
        raise MultinomialError(
            "subset depends on values that are missing. Impute all the rows, with its columns in "
            "the formula or in auxiliary, and then give the subset to the fit."
        )
    return truth


def _problem(
    formula: str,
    data: Any,
    auxiliary: list[str],
    options: DataOptions,
    structure_keywords: Mapping[str, Any],
    scope: Mapping[str, Any],
) -> Problem:
    source, parsed = read_formula(formula, data, scope, options)
    if structure_keywords:
        parsed = ordinal_formula(parsed, structure_keywords.get("nominal"))
    compiler = Compiler(source, scope)
    outcome, nodes = (
        compile_outcome(compiler, parsed.response),
        compile_variables(compiler, parsed, {}),
    )
    if is_counts(compiler.summaries.template(outcome)):
        raise MultinomialError("impute needs one row for each observation, not rows of counts.")
    predictors = [name for name in columns_of(*nodes.values()) if name not in columns_of(outcome)]
    for name in (*columns_of(*nodes.values()), *auxiliary):
        if name not in source.places:
            if name in auxiliary:
                raise compiler.unknown_column(name)
            raise MultinomialError(f"To impute, {name} must be a column of the data.")
        if name in columns_of(outcome):
            raise MultinomialError(f"{name!r} gives the outcome, so it can't predict it too.")
    auxiliary = [name for name in dict.fromkeys(auxiliary) if name not in predictors]
    for name in auxiliary:
        compiler.column(name, True)  # checks its labels
    wanted = _wanted_rows(compiler, options.subset)
    if not wanted.any():
        raise MultinomialError("There are no rows to impute. Check the data, and any subset.")
    unknown_class = compiler.summaries.summarise(outcome, is_missing)
    if not (wanted.astype(bool) & ~unknown_class).any():
        raise MultinomialError(f"The outcome {text_of(parsed.response)} has no observed value.")

    # With any usual value in the gaps, the sample has every row, level and class.
    filled, places = source.forked(), np.arange(len(wanted))
    known_row = np.flatnonzero(wanted.astype(bool) & ~unknown_class)[0]
    for name in columns_of(outcome):
        filled.keep_as(name, take(_whole(source, name), np.where(unknown_class, known_row, places)))
    for name in predictors:
        whole, inside = _whole(source, name), np.flatnonzero(wanted)
        column = CodedColumn.of(name, take(whole, inside))
        usual = inside[column.donors[int(np.median(column.codes[column.codes >= 0]))]]
        filled.keep_as(name, take(whole, np.where(is_missing(whole), usual, places)))
    known = nodes | {text_of(parsed.response): outcome}
    sample = build_sample(
        filled, parsed, scope, replace(options, subset=wanted.astype(bool)), known=known
    )
    structure = Structure().changed(structure_keywords, sample, 0)
    sample = structure.prepared(sample)
    rows = places if sample.rows is None else sample.rows

    def coded(name: str) -> CodedColumn:
        readers = (sample.design.variables[text] for text in sample.design.readers.get(name, ()))
        as_levels = max((len(each.levels or ()) for each in readers), default=0)
        return CodedColumn.of(name, take(_whole(source, name), rows), as_levels)

    def of_chunk(chunk: Chunk) -> Array:
        groups = [each for each in (chunk.units.clusters, chunk.units.strata) if each is not None]
        return np.array([chunk.counts.argmax(axis=0), chunk.totals, *groups])

    classes, weights, *groups = sample.by_row(of_chunk, "impute")
    return Problem(
        sample,
        structure,
        [coded(name) for name in predictors],
        [coded(name) for name in auxiliary],
        np.where(unknown_class[rows], -1, classes.astype(int)),
        weights,
        [each.astype(int) for each in groups],
    )


def _check_size(problem: Problem) -> None:
    width = 1 + sum(len(each.features) for each in (*problem.predictors, *problem.auxiliary))
    sizes = {e.name: width * (1 if e.is_number else len(e.donors) - 1) for e in problem.incomplete}
    sizes["the outcome"] = (len(problem.sample.classes) - 1) * len(problem.sample.design.names)
    for name, size in sizes.items():
        if size > limits.IMPUTATION_COEFFICIENTS:
            raise MultinomialError(
                f"The model of {name} would have {size:,} coefficients, and the limit for imputing "
                f"is {limits.IMPUTATION_COEFFICIENTS:,}. Use fewer variables or levels."
            )


def _statistic(column: CodedColumn, codes: Array) -> tuple[str, float]:
    """Sum up some imputed values by their mean or, for a factor, its commonest level's share."""
    if column.is_number and is_time(column.value):
        return "standardised mean", float(column.features[0, codes].mean())
    if column.is_number:
        return "mean", float(numbers(column.values(codes)).mean())
    commonest = np.bincount(column.codes[column.codes >= 0]).argmax()
    factor = as_factor(column.values(np.array([commonest])))
    return f"share of {label_text(factor.levels[factor.codes[0]])}", float(
        np.mean(codes == commonest)
    )


def _missing_frame(problem: Problem) -> pd.DataFrame:
    rows = [(problem.sample.recipe.outcome.text, int((problem.classes < 0).sum()), "not imputed")]
    for each in (*problem.predictors, *problem.auxiliary):
        method = "transformed linear model" if each.is_number else "multinomial logit"
        rows.append((each.name, len(each.missing), method if len(each.missing) else ""))
    frame = pd.DataFrame(rows, columns=["variable", "missing", "method"]).set_index("variable")
    frame.insert(0, "observed", len(problem.classes) - frame["missing"])
    frame.insert(2, "share", frame["missing"] / len(problem.classes))
    return frame


def _completed(problem: Problem, codes: Mapping[str, Array]) -> pd.DataFrame:
    """Fill each gap with its donor's own value, so that the column keeps its type."""
    source, frame = problem.sample.source, problem.sample.source.frame.copy()
    places = np.arange(len(frame))
    rows = places if problem.sample.rows is None else problem.sample.rows
    for column in problem.incomplete:
        taken, at = places.copy(), only_place(source.places, column.name)
        taken[rows[column.missing]] = rows[column.donors[codes[column.name]]]
        frame.isetitem(at, frame.iloc[:, at].take(taken).set_axis(frame.index))
    return frame


def impute_frames(
    formula: str,
    data: Any,
    m: int,
    auxiliary: list[str],
    rounds: int | None,
    seed: int,
    options: DataOptions,
    structure_keywords: Mapping[str, Any],
    scope: Mapping[str, Any],
) -> Imputed:
    check_whole("m", m, 2, limits.IMPUTATIONS)
    check_whole("rounds", 1 if rounds is None else rounds, 1, limits.IMPUTATIONS)
    check_whole("seed", seed, 0)
    if data is None or is_dask(data) or is_imputed(data, None):
        raise MultinomialError("impute needs one data frame, in memory.")
    if options.weights is not None and options.weights is not False:
        raise MultinomialError(
            "A row that stands for several people would give them all one imputed value. Repeat "
            "each row by its weight or, for a survey, use sampling_weights=."
        )
    problem = _problem(formula, data, auxiliary, options, structure_keywords, scope)
    _check_size(problem)
    for column in problem.incomplete if problem.sample.recipe.groups.clustered else ():
        column.check_varies_within(problem.groups[0])
    rounds = rounds or problem.rounds_needed
    chains, frames, trace = Chains(problem, seed), [], []
    with progress.task("Imputing", unit="round", total=m * rounds), one_blas_thread():
        for copy in range(1, m + 1):
            course = chains.run(rounds if problem.incomplete else 0) or [{}]
            frames.append(_completed(problem, course[-1]))
            trace += [
                (each.name, copy, number, *_statistic(each, codes[each.name]))
                for number, codes in enumerate(course, 1)
                for each in problem.incomplete
            ]
    columns = ["variable", "copy", "round", "statistic", "value"]
    return Imputed(frames, _missing_frame(problem), pd.DataFrame(trace, columns=columns))
