"""New long data as a sample of cases to average over. They may have new alternatives."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from multinomial.data.cases import CaseRecipe, arranged
from multinomial.data.new import Reader
from multinomial.data.prediction_rows import offered_rows
from multinomial.data.sample import Sample, Specification, class_number
from multinomial.data.selection import Dropped, Selection
from multinomial.data.sources.memory import LocalSource
from multinomial.data.survey import CASE, Groups
from multinomial.errors import MultinomialError, counted, quoted
from multinomial.formula.contrasts import Coding
from multinomial.formula.design import Variable
from multinomial.formula.frames import is_dask
from multinomial.formula.nodes import Column
from multinomial.formula.reading import read_identifiers, read_like
from multinomial.formula.values import ColumnValues, Factor, is_missing, marked, numbers, scattered
from multinomial.numerics import Array

_ALTERNATIVE, _FIRST = "(alternative)", "(first of its case)"


def new_cases(spec: Specification, data: Any, named_by: str, added: dict[Any, int]) -> Sample:
    """The column `named_by` has the alternatives. Those `added` follow the fitted ones, and the
    formula sees each as the fitted one with its number."""
    if is_dask(data):
        raise MultinomialError("data must be in memory: pass data.compute() or a part of it.")
    recipe, source = cast(CaseRecipe, spec.recipe), LocalSource(data)
    rows = np.flatnonzero(offered_rows(recipe, source))
    if not len(rows):
        raise MultinomialError("The new data have no rows on offer.")
    frame = source.frame.iloc[rows]
    cases, names = (_labels(source, name, rows) for name in (spec.outside[CASE], named_by))
    if recipe.alternative is not None:
        names = _among(names, spec.classes, added)
        fitted = pd.Index([*spec.classes, *spec.labels[list(added.values())]], tupleize_cols=False)
        frame = frame.rename(columns=str).assign(**{named_by: fitted[names.codes]})
    if len(names.levels) < 2:
        raise MultinomialError(f"The new data need two alternatives or more in {named_by!r}.")
    columns = Reader.of(spec).table(frame).columns
    weights = recipe.selection.weights
    if isinstance(weights, Column) and weights.name in source.places.keys() - spec.outside.keys():
        own = source.series(weights.name).iloc[rows]
        columns[weights.name] = read_like(own, np.empty(0), weights.name)
    else:
        weights = None
    for name, column in columns.items():
        if count := int(is_missing(column).sum()):
            raise MultinomialError(
                f"{name} is missing in {counted(count, 'row')} of the new data. Fill it in, or "
                "leave those cases out."
            )
    columns |= {CASE: cases, _ALTERNATIVE: names}
    alternative = Variable(named_by, Column(_ALTERNATIVE), Coding(()), names.levels)
    places = arranged(ColumnValues(columns, len(rows)), alternative, np.arange(len(rows)))[1]
    # Nothing was chosen, so any one row of a case carries its weight.
    columns[_FIRST] = marked(places.max(axis=0), len(rows))
    sizes = np.ones(len(rows)) if weights is None else numbers(columns[weights.name])
    by_case = sizes[places.max(axis=0)]
    is_even = ((sizes[places] == by_case) | (places < 0)).all()
    if not (is_even and by_case.min() >= 0 and 0 < by_case.sum() < np.inf):
        raise MultinomialError(
            "The new data's weights must be finite, not negative, not all 0, and the same in all "
            "rows of a case."
        )
    for name, column in columns.items():
        source.keep_as(name, scattered(column, rows, len(source.frame)))
    recipe = replace(
        recipe,
        outcome=replace(alternative, node=Column(_FIRST)),
        alternative=alternative,
        chosen=Variable(_FIRST, Column(_FIRST), Coding(()), (False, True)),
        selection=Selection({}, None, None, weights, recipe.selection.weights_name),
        groups=Groups(inner=(CASE,)),
        weight_scale=1.0,
    )
    return replace(
        Sample.of(spec, source, rows),
        recipe=recipe,
        dropped=Dropped(len(source.frame), unavailable=len(source.frame) - len(rows)),
        class_totals=np.bincount(places.argmax(axis=0), minlength=len(places)),
        copies=1,
    )


def _labels(source: LocalSource, name: str, rows: Array) -> Factor:
    if name not in source.places:
        raise MultinomialError(f"The new data have no column {name!r}.")
    found = read_identifiers(source.series(name).iloc[rows], name)
    if is_missing(found).any():
        raise MultinomialError("The new data have rows with no case or no alternative.")
    present, codes = np.unique(found.codes, return_inverse=True)
    return Factor(codes, tuple(found.levels[code] for code in present))


def _among(names: Factor, fitted: tuple[Any, ...], added: dict[Any, int]) -> Factor:
    known, found = (*fitted, *added), []
    for label in names.levels:
        try:
            found.append(class_number(label, known))
        except MultinomialError:
            raise MultinomialError(
                f"The alternative {label!r} is not among the fitted {quoted(fitted)}. If it is "
                f"new, say which of those it is like, as in like={{{label!r}: {fitted[0]!r}}}."
            ) from None
    for at in set(range(len(fitted), len(known))) - set(found):
        raise MultinomialError(f"like has {known[at]!r}, but the new data have no row for it.")
    return names.recoded(found, known)
