"""A sample from `endog` and `exog`: each column of `exog` is a term of its own."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from multinomial.data.build import build_sample
from multinomial.data.options import DataOptions
from multinomial.data.sample import Sample
from multinomial.data.sources.memory import LocalSource
from multinomial.data.sparse import made_dense
from multinomial.errors import MultinomialError
from multinomial.formula.design import told_apart
from multinomial.formula.frames import as_frame, as_series, is_dask
from multinomial.formula.reading import read_column
from multinomial.formula.terms import Formula
from multinomial.formula.tree import Call, Expression, Name, text_of
from multinomial.formula.values import Factor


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
        frame.columns = pd.Index(told_apart([str(name) for name in frame.columns]))
    else:
        frame = _array_frame(exog, names)
    for name in frame.columns if names is None else ():
        if frame[name].dtype.kind not in "iuf":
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
        ones = np.flatnonzero((array == 1).all(axis=0))[:1]
        numbered = [f"x{number}" for number in range(1, array.shape[1] + 1 - len(ones))]
        names = (
            (*numbered[: ones[0]], "const", *numbered[ones[0] :]) if len(ones) else tuple(numbered)
        )
    if len(names) != array.shape[1]:
        raise MultinomialError(f"The new exog has {array.shape[1]} columns, not {len(names)}.")
    return pd.DataFrame(array, columns=list(names), copy=False)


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
        name = told_apart([*exog.columns, "y" if given is None else str(given)])[-1]
        return Name(name, True), {name: endog if isinstance(endog, pd.Series) else as_series(endog)}
    counts = pd.DataFrame(endog)
    # patsy and formulaic name an outcome's dummies "y[label]".
    labels = [re.sub(r"^[^\[]+\[(.*)\]$", r"\1", str(label)) for label in counts.columns]
    names = told_apart([*exog.columns, *labels])[exog.shape[1] :]
    columns = [counts.iloc[:, place] for place in range(len(names))]
    arguments = tuple((label, Name(name, True)) for label, name in zip(labels, names, strict=True))
    return Call("cbind", arguments), dict(zip(names, columns, strict=True))


def array_sample(
    endog: Any, exog: Any, options: DataOptions, may_have_intercept: bool = True
) -> Sample:
    """Build the sample. The first column of ones, wherever it is, is the intercept."""
    if options.imputations:
        raise MultinomialError("imputations needs a formula, so that the copies share one design.")
    frame = exog_frame(exog)
    response, scope = outcome_of_arrays(endog, frame)
    source = LocalSource(frame)
    names = options.other_columns(source)
    ones = (at for at, name in enumerate(names) if may_have_intercept and (frame[name] == 1).all())
    constant = next(ones, None)
    intercept = constant == 0
    variables: dict[str, Expression] = {
        text_of(Name(name, True)): Name(name, True) for name in names[intercept:]
    }
    formula = Formula(response, variables, tuple((text,) for text in variables), intercept)
    sample = build_sample(source, formula, scope, options)
    recipe = replace(sample.recipe, design=sample.design.renamed(names))
    if recipe.count_columns is not None and isinstance(endog, pd.DataFrame):
        own = {str(label): label for label in endog.columns.tolist()}
        classes = tuple(own.get(label, label) for label in sample.classes)
        recipe = replace(recipe, outcome=replace(recipe.outcome, levels=classes))
    return replace(sample, recipe=recipe, from_arrays=True, constant_column=constant)
