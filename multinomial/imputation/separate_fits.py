"""Pooling fits that were made one by one, once they prove to be the same model on the same rows."""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from multinomial.data.sample import DOMAIN, Rows
from multinomial.data.sources.imputed import ImputedSource
from multinomial.errors import MultinomialError
from multinomial.formula.callers import UserFunction
from multinomial.formula.nodes import Column, DataSummaries
from multinomial.formula.source import tables
from multinomial.formula.values import Logical, concatenated, numbers
from multinomial.inference.analysis import Analysis
from multinomial.inference.variances.rubin import pooled


def _equal(one: Any, other: Any) -> bool:
    """Compare two parts of a model, numbers to within rounding."""
    if isinstance(one, UserFunction) and isinstance(other, UserFunction):
        return one.name == other.name and replace(one, function=other.function).passes_trial
    if is_dataclass(one) and type(one) is type(other):
        return all(
            _equal(getattr(one, each.name), getattr(other, each.name)) for each in fields(one)
        )
    if isinstance(one, dict) and isinstance(other, dict):
        return _equal(list(one.items()), list(other.items()))
    if isinstance(one, tuple | list) and isinstance(other, tuple | list):
        return len(one) == len(other) and all(map(_equal, one, other))
    if np.asarray(one).dtype.kind == "f" == np.asarray(other).dtype.kind:
        return np.shape(one) == np.shape(other) and np.allclose(
            one, other, 1e-13, 0, equal_nan=True
        )
    return bool(np.array_equal(one, other))


def _check_alike(first: Analysis, other: Analysis, number: int) -> None:
    ours, theirs = first.sample, other.sample

    def refuse(what: str, advice: str = "") -> None:
        raise MultinomialError(
            f"Fits 1 and {number} differ in {what}, so they can't be pooled.{advice}"
        )

    if ours.formula.text != theirs.formula.text:
        refuse("their formulas")
    if not _equal(ours.rows, theirs.rows) or not ours.source.frame.index.equals(
        theirs.source.frame.index
    ):
        refuse("their rows", " If each copy has an index of its own, reset them.")
    if not _equal(
        (first.fit.settings, first.fit.baseline), (other.fit.settings, other.fit.baseline)
    ):
        refuse("their options or baseline")
    groups = [replace(each.recipe.groups, fpc=None) for each in (ours, theirs)]
    if not _equal(*groups) or not _equal(
        ours.recipe.selection.weights, theirs.recipe.selection.weights
    ):
        refuse("their weights, clusters or strata")
    parts = [
        {
            **each.design.variables,
            "the outcome": each.recipe.outcome,
            "the offsets": each.recipe.offset,
            **{f"column {n!r}": getattr(t, "levels", None) for n, t in each.templates.items()},
        }
        for each in (ours, theirs)
    ]
    for text, part in parts[0].items():
        if not _equal(part, parts[1].get(text)):
            refuse(
                f"the levels, knots or scaling of {text}",
                " Pass the list of frames to multinom, which gives them one design.",
            )


def pool_analyses(analyses: Sequence[Analysis]) -> Analysis:
    first = analyses[0]
    first.fit.require("pool")
    for number, analysis in enumerate(analyses, start=1):
        analysis.sample.require_local("pool")
        if analysis.spec.copies > 1:
            raise MultinomialError(f"Fit {number} is pooled already.")
        _check_alike(first, analysis, number)
    samples = [analysis.sample.on_fixed_rows() for analysis in analyses]
    source, spec = ImputedSource([sample.source.frame for sample in samples]), samples[0]
    source.places = spec.source.places
    source.origin = spec.source.origin and spec.source.origin.stacked(len(samples))
    for name in spec.recipe.columns:
        columns = (tables(each.source, [name]).sum(lambda t: t).columns[name] for each in samples)
        source.keep_as(name, reduce(concatenated, columns))
    if spec.domain is not None:
        marks = [
            DataSummaries(each.source).summarise(each.domain or spec.domain, numbers)
            for each in samples
        ]
        source.keep_as(DOMAIN, Logical(np.concatenate(marks)))
    size, rows = len(spec.source.frame), spec.rows
    rows = None if rows is None else (rows + size * np.arange(len(samples))[:, None]).ravel()
    totals = np.mean([sample.class_totals for sample in samples], axis=0)
    stacked = replace(
        spec,
        source=source,
        rows=rows,
        copies=len(samples),
        class_totals=totals,
        domain=spec.domain and Column(DOMAIN),
    )
    return pooled(analyses, Rows.of(stacked))
