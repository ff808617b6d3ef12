"""A sample from `endog` and `exog`.

Each column of `exog` is a term of its own, but a wide sparse matrix is one term, and stays sparse.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from multinomial.data.assembly import columns_described
from multinomial.data.build import build_sample
from multinomial.data.options import DataOptions
from multinomial.data.sample import Sample, Specification
from multinomial.data.sources.memory import LocalSource
from multinomial.data.sparse import by_rows, columns_of_ones, made_dense
from multinomial.errors import MultinomialError, unknown
from multinomial.formula.contrasts import Coding
from multinomial.formula.design import SPARSE_EXOG, SPARSE_FROM, Design, Variable, told_apart
from multinomial.formula.frames import as_frame, as_series, index_of, is_dask
from multinomial.formula.nodes import Column
from multinomial.formula.reading import read_column
from multinomial.formula.terms import Formula
from multinomial.formula.tree import Call, Expression, Name, text_of
from multinomial.formula.values import Factor, Matrix

Spec = TypeVar("Spec", bound=Specification)


def _unwrapped(values: Any) -> Any:
    """Return the frame or array inside a matrix of formulaic's, patsy's or SciPy's."""
    if is_dask(values):
        raise MultinomialError("For a Dask frame, use a formula: multinom(formula, data).")
    names = getattr(getattr(values, "design_info", None), "column_names", None)
    names = getattr(getattr(values, "model_spec", None), "column_names", names)
    values = made_dense(getattr(values, "__wrapped__", values))
    if hasattr(values, "schema"):
        return as_frame(values)
    if names is not None and not isinstance(values, pd.DataFrame):
        return pd.DataFrame(np.asarray(values), columns=list(names))
    return values


def exog_frame(exog: Any, names: tuple[str, ...] | None = None) -> pd.DataFrame:
    """Return `exog` as a frame of numbers. New data must have the fit's `names`."""
    exog = _unwrapped(exog)
    if isinstance(exog, pd.DataFrame | pd.Series):
        frame = pd.DataFrame(exog).copy(deep=False)
        frame.attrs = exog.attrs
        frame.columns = index_of(told_apart([str(name) for name in frame.columns.tolist()]))
    else:
        frame = _array_frame(exog, names)
    for name, dtype in frame.dtypes.items() if names is None else ():
        if dtype.kind not in "iuf":
            if isinstance(read_column(frame[name], name), Factor):
                raise MultinomialError(
                    f"Column {name!r} of exog is not numeric. Code it as dummies, or use a formula."
                )
            frame[name] = frame[name].to_numpy(float, na_value=np.nan)
    return frame


def _array_frame(exog: Any, names: tuple[str, ...] | None) -> pd.DataFrame:
    try:
        if np.iscomplexobj(exog):
            raise TypeError
        array: Any = np.ma.array(exog, dtype=float, order="F", copy=True).filled(np.nan)
    except (TypeError, ValueError):
        raise MultinomialError(
            "exog must be a table of numbers. For text, use a formula."
        ) from None
    if array.ndim == 1:
        array = array[None] if names is not None and len(names) > 1 else array[:, None]
    if array.ndim != 2 or not array.shape[1]:
        raise MultinomialError("exog must have a row per observation and at least one column.")
    if names is None:
        names = _numbered(array.shape[1], np.flatnonzero((array == 1).all(axis=0)))
    _check_width(array, names)
    return pd.DataFrame(array, columns=index_of(names), copy=False)


def _numbered(width: int, ones: Any) -> tuple[str, ...]:
    """Name columns as statsmodels does, given which are all 1."""
    names = [f"x{number}" for number in range(1, width + 1 - len(ones[:1]))]
    return (*names[: ones[0]], "const", *names[ones[0] :]) if len(ones) else tuple(names)


def _check_width(exog: Any, names: Sequence[str]) -> None:
    if len(names) != exog.shape[1]:
        raise MultinomialError(f"The new exog has {exog.shape[1]} columns, not {len(names)}.")


def not_ones(name: str) -> MultinomialError:
    return MultinomialError(
        f"Column {name!r} of the new exog must be all 1s, as in the fit. Are the columns in the "
        "same order?"
    )


def outline(index: pd.Index, names: Sequence[str]) -> pd.DataFrame:
    """Return a frame that has the labels of a sparse `exog`, and takes no memory."""
    zeros = np.broadcast_to(0.0, (len(index), len(names)))
    return pd.DataFrame(zeros, index, list(names), copy=False)


def _as_variable(rows: Any) -> Matrix:
    return Matrix(rows.T, tuple(map(str, range(rows.shape[1]))))


def read_like_sparse(exog: Any, spec: Specification) -> tuple[pd.Index, Matrix]:
    """Read new rows, sparse or not, for a fit to a sparse `exog`."""
    names, intercept = spec.design.names, int(spec.design.intercept)
    if sparse.issparse(exog):
        rows = by_rows(exog.reshape(1, -1) if exog.ndim == 1 else exog)
        index: pd.Index = pd.RangeIndex(rows.shape[0])
    else:
        frame = exog_frame(exog, names)
        for name in (name for name in names if name not in frame):
            raise unknown("column", name, frame.columns)
        rows, index = by_rows(_array_frame(frame[list(names)], names).to_numpy()), frame.index
    _check_width(rows, names)
    if intercept and 0 not in columns_of_ones(rows):
        raise not_ones(names[0])
    return index, _as_variable(rows[:, intercept:])


def outcome_of_arrays(endog: Any, exog: pd.DataFrame) -> tuple[Expression, dict[str, Any]]:
    """Return the outcome's expression, and the values that it names."""
    endog = _unwrapped(endog)
    if hasattr(endog, "to_pandas") or (isinstance(endog, list) and np.ndim(endog[:1]) == 1):
        endog = as_series(endog).set_axis(exog.index) if len(endog) == len(exog) else endog
    if np.ndim(endog) == 2 and np.shape(endog)[1] == 1:
        endog = pd.DataFrame(endog).iloc[:, 0].rename(getattr(endog, "columns", [None])[0])
    if np.ndim(endog) not in (1, 2) or len(endog) != len(exog):
        raise MultinomialError(
            f"endog must have one value, or one row of counts, for each of exog's {len(exog):,} "
            f"rows, but its shape is {np.shape(endog)}."
        )
    if np.ndim(endog) == 1:
        given = getattr(endog, "name", None)
        name = told_apart([*exog.columns.tolist(), "y" if given is None else str(given)])[-1]
        return Name(name, True), {name: endog if isinstance(endog, pd.Series) else as_series(endog)}
    counts = pd.DataFrame(endog)
    # patsy and formulaic name an outcome's dummies "y[label]".
    labels = [re.sub(r"^[^\[]+\[(.*)\]$", r"\1", str(label)) for label in counts.columns]
    names = told_apart([*exog.columns.tolist(), *labels])[exog.shape[1] :]
    columns = [counts.iloc[:, place] for place in range(len(names))]
    arguments = tuple((label, Name(name, True)) for label, name in zip(labels, names, strict=True))
    return Call("cbind", arguments), dict(zip(names, columns, strict=True))


def _formula(response: Expression, names: Sequence[str], intercept: bool) -> Formula:
    variables: dict[str, Expression] = {
        text_of(Name(name, True)): Name(name, True) for name in names[intercept:]
    }
    return Formula(response, variables, tuple((text,) for text in variables), intercept)


def array_sample(
    endog: Any,
    exog: Any,
    options: DataOptions,
    may_have_intercept: bool = True,
    names: Sequence[str] | None = None,
) -> Sample:
    """Build the sample. The first column of ones, wherever it is, is the intercept.

    `names` are for the columns of an array of floats, dense or sparse.
    """
    if options.imputations:
        raise MultinomialError("imputations needs a formula, so that the copies share one design.")
    if sparse.issparse(exog) and exog.ndim == 2 and exog.shape[1] >= SPARSE_FROM:
        rows = by_rows(exog)
        ones = columns_of_ones(rows)
        names = told_apart(names or _numbered(rows.shape[1], ones))
        constant = int(ones[0]) if may_have_intercept and len(ones) else None
        sample = _sparse_sample(endog, rows, names, constant == 0, options)
    else:
        if names is None:
            frame = exog_frame(exog)
        else:
            frame = pd.DataFrame(made_dense(exog), columns=index_of(told_apart(names)), copy=False)
        response, scope = outcome_of_arrays(endog, frame)
        source = LocalSource(frame)
        names = options.other_columns(source)
        ones = (j for j, name in enumerate(names) if (frame[name].to_numpy() == 1).all())
        constant = next(ones, None) if may_have_intercept else None
        sample = build_sample(source, _formula(response, names, constant == 0), scope, options)
    recipe = replace(sample.recipe, design=sample.design.renamed(names))
    if recipe.count_columns is not None and isinstance(endog, pd.DataFrame):
        own = {str(label): label for label in endog.columns.tolist()}
        classes = tuple(own.get(label, label) for label in sample.classes)
        recipe = replace(recipe, outcome=replace(recipe.outcome, levels=classes))
    return replace(sample, recipe=recipe, from_arrays=True, constant_column=constant)


def _sparse_sample(
    endog: Any, rows: Any, names: Sequence[str], intercept: bool, options: DataOptions
) -> Sample:
    index = pd.RangeIndex(rows.shape[0])
    response, scope = outcome_of_arrays(endog, outline(index, names))
    source = LocalSource(pd.DataFrame(index=index))
    source.keep_as(SPARSE_EXOG, _as_variable(rows[:, 1:] if intercept else rows))
    formula = Formula(response, {SPARSE_EXOG: Name(SPARSE_EXOG)}, ((SPARSE_EXOG,),), intercept)
    return build_sample(source, formula, scope, options, known={SPARSE_EXOG: Column(SPARSE_EXOG)})


def term_by_column(spec: Spec) -> Spec:
    """Give each column of a sparse `exog` a term of its own, as a dense one's has."""
    if not spec.is_sparse:
        return spec
    names, intercept = spec.design.names, spec.design.intercept
    formula = _formula(spec.formula.response, names, intercept)
    nodes = dict(zip(formula.variables, map(Column, names[intercept:]), strict=True))
    variables = {text: Variable(text, node, Coding(("",))) for text, node in nodes.items()}
    selection = spec.recipe.selection
    if SPARSE_EXOG in (required := dict(selection.required)):
        del required[SPARSE_EXOG]
        selection = replace(selection, required=required | nodes)
    design = Design.of(formula, variables).renamed(names)
    recipe = replace(spec.recipe, design=design, selection=selection)
    return replace(spec, formula=formula, recipe=recipe)


def dense_sample(sample: Sample) -> Sample:
    """Return the sample that a sparse `exog` would have given as an array."""
    whole: Any = sample.source
    dense = made_dense(whole.column(SPARSE_EXOG).values.T)
    names = list(sample.design.names[sample.design.intercept :])
    source = whole.with_frame(pd.DataFrame(dense, whole.frame.index, names, copy=False))
    sample = term_by_column(sample)
    described = columns_described(source, sample.recipe)
    described["outside"] = {name: sample.outside[name] for name in described["outside"]}
    return replace(sample, source=source, **described)
