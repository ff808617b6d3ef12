"""The forms that `subset=` takes: a condition, truth values, positions or index labels."""

from typing import Any

import numpy as np
import pandas as pd

from multinomial.data.sources.memory import LocalSource
from multinomial.errors import MultinomialError, quoted
from multinomial.formula.compiler import Compiler, naming
from multinomial.formula.frames import as_series
from multinomial.formula.indexing import positions
from multinomial.formula.nodes import Column, Constant, Node, settings
from multinomial.formula.parser import parse_expression
from multinomial.numerics import Array


def compile_subset(compiler: Compiler, given: Any, name: str = "subset") -> Node | None:
    """Return the node that is true for the rows to use."""
    source = compiler.source
    if given is None or isinstance(given, Node):
        return given
    if isinstance(given, str | int) and str(given) in source.places:
        return Column(str(given))
    if isinstance(given, str):
        expression = parse_expression(given, name)
        with naming(name):
            node = compiler.node(expression)
            if not isinstance(node, Constant) or not isinstance(source, LocalSource):
                return compiler.variable(expression)
            n_rows = len(source.frame) // source.copies
            given = _marked(positions(settings(node, name), n_rows, "rows"), n_rows)
    elif isinstance(source, LocalSource):
        source.check_range(name, given)
        given = _truth_values(given, source.imputation(0).frame.index)
    source.adopt(f"({name})", given)
    return Column(f"({name})")


def _truth_values(given: Any, index: pd.Index) -> Any:
    if isinstance(given, set) or (isinstance(given, tuple) and np.ndim(given[:1]) == 2):
        given = sorted(given) if isinstance(given, set) else given[0]  # a set, or np.where's result
    if isinstance(given, slice):
        return _marked(np.arange(len(index))[given], len(index))
    if isinstance(given, pd.Index) and given.dtype != bool:
        return _by_label(given, index)
    if np.ndim(given) != 1:
        return given
    values = as_series(given)
    if values.dtype.kind not in "iu" or (len(values) == len(index) and values.max() <= 1):
        return given
    places = values.to_numpy(int)
    labelled = values.isin(index).all()
    if not values.between(0, len(index) - 1).all():
        raise MultinomialError(
            f"subset has row positions outside 0 to {len(index) - 1:,}. For index labels, pass "
            "a pandas Index."
        )
    marked = _marked(places, len(index))
    if labelled and (marked != index.isin(values)).any():
        raise MultinomialError(
            "subset could be row positions or labels of the index, which differ here. Fit to "
            "data.iloc[rows] or to data.loc[rows]."
        )
    return marked


def _by_label(labels: pd.Index, index: pd.Index) -> Array:
    if len(strays := labels[~labels.isin(index)]):
        raise MultinomialError(f"subset has labels that the index lacks: {quoted(strays)}.")
    if labels.has_duplicates or index[index.isin(labels)].has_duplicates:
        raise MultinomialError("subset's labels, or the index, have repeats. Use True or False.")
    return index.isin(labels)


def _marked(places: Array, n_rows: int) -> Array:
    counts = np.bincount(places, minlength=n_rows)
    if counts.max() > 1:
        raise MultinomialError(
            "subset must be True or False for each row, or list each row once. To repeat rows, "
            "fit to data.iloc[rows]."
        )
    return counts > 0
