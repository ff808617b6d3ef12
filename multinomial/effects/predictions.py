"""Predictions for the fitted rows or for new ones."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from multinomial import progress
from multinomial.data.new import (
    DesignRows,
    Reader,
    RowFunction,
    by_row,
    design_rows,
    warn_undefined,
)
from multinomial.data.recipe import Chunk
from multinomial.data.sample import Rows, Specification
from multinomial.effects.ranges import warn_far_outside
from multinomial.errors import MultinomialError, check_choice, counted, warn
from multinomial.estimators.fit import Fit
from multinomial.families.ordinal_parameters import threshold_names
from multinomial.formula.frames import is_dask
from multinomial.formula.values import ColumnValues
from multinomial.inference.analysis import Analysis
from multinomial.inference.distributions import critical_value
from multinomial.inference.intervals import estimate
from multinomial.inference.quantities import Quantity, Status
from multinomial.inference.statistics import estimability_of
from multinomial.numerics import Array
from multinomial.numerics.columns import Columns
from multinomial.numerics.covariance import Products
from multinomial.separation.estimability import VANISHED

CROSSING = "The thresholds' curves cross, so some probabilities would be negative."
# Rows are taken in groups whose K x K x n derivatives hold about this many numbers.
_FLOATS_AT_ONCE = 2**20


def for_rows(
    spec: Specification, rows: Rows, data: Any, function: RowFunction, what: str
) -> tuple[Array, pd.Index]:
    """Apply a function to the rows of `data`, or to the fitted rows if it is None."""
    recipe = spec.recipe
    if data is None:

        def of_chunk(chunk: Chunk) -> Array:
            return function(recipe.design.matrix(chunk.table), recipe.offset.values(chunk.table))

        return rows().by_row(of_chunk, what), rows().index
    table, index = _new_rows(spec, data, what)
    return by_row(recipe, table, function), index


def _new_rows(spec: Specification, data: Any, what: str) -> tuple[ColumnValues, pd.Index]:
    if is_dask(data):
        raise MultinomialError(f"{what} needs data in memory: pass data.compute() or a part of it.")
    reader = Reader.of(spec)
    frame = reader.frame(data)
    return reader.table(frame), frame.index


@contextmanager
def watching_collinearity(fits: list[Fit], function: RowFunction) -> Iterator[RowFunction]:
    """Wrap a function of new rows, to warn of those that break a collinearity of the fits."""
    aliased = [fit.solution for fit in fits if fit.solution.basis.aliases.size]
    n_outside: list[int] = []

    def watched(x: Columns, offset: Array | None) -> Array:
        outside = [solution.outside_span(x.to_array()) for solution in aliased]
        n_outside.append(int(np.any(outside, axis=0).sum()))
        return function(x, offset)

    yield watched if aliased else function
    if sum(n_outside):
        warn(
            f"The fitted data don't determine the prediction for {counted(sum(n_outside), 'row')}: "
            "columns that were collinear in the fit are not so there."
        )


def likeliest(scores: Array) -> Array:
    """Return each row's best class, the first of any that tie within rounding; -1 for NaN."""
    best = (scores >= scores.max(axis=0) - 1e-9).argmax(axis=0)
    return np.where(np.isnan(scores).any(axis=0), -1, best)


def labelled(values: Array, index: pd.Index, spec: Specification, which: str) -> Any:
    if which != "class":
        # An ordinal model's log-odds are one fewer than its classes.
        columns = spec.labels if len(values) == len(spec.classes) else threshold_names(spec.classes)
        return pd.DataFrame(values.T, index, columns)
    classes = pd.Categorical.from_codes(likeliest(values), spec.labels)
    return pd.Series(classes, index, name=spec.recipe.outcome.text)


def _predictor(fits: list[Fit], which: str) -> RowFunction:
    """Return the function that averages some fits' predictions. It holds no rows."""

    def of_fit(fit: Fit, x: Columns, offset: Array | None) -> Array:
        if which == "linear":
            return fit.parameters.log_odds(fit.linear(x, offset))
        found = fit.distribution(x, offset).predicted
        if fit.family.can_cross and np.isnan(found).any():
            warn(f"{CROSSING} Those rows' predictions are NaN.")
        return found

    return lambda x, offset: np.mean([of_fit(fit, x, offset) for fit in fits], axis=0)


def predict(analysis: Analysis, data: Any, which: str) -> Any:
    check_choice("value of which", which, ["probs", "class", "linear"])
    spec = analysis.spec
    fits = [copy.fit for copy in analysis.copies]
    if is_dask(data) or (data is None and not analysis.sample.is_local):
        return _predict_lazily(analysis, data, _predictor(fits, which), which)
    if data is not None:
        table, index = _new_rows(spec, data, "predict")
        warn_far_outside(analysis, table)
        with watching_collinearity(fits, _predictor(fits, which)) as function:
            return labelled(by_row(spec.recipe, table, function), index, spec, which)

    def of_copy(copy: Analysis) -> Array:
        function = _predictor([copy.fit], which)
        return for_rows(spec, copy.rows, None, function, "predict")[0]

    return labelled(analysis.mean(of_copy), analysis.copies[0].sample.index, spec, which)


def _predict_lazily(analysis: Analysis, data: Any, function: RowFunction, which: str) -> Any:
    spec, reader = analysis.spec, Reader.of(analysis.spec)
    recipe, read_fitted = spec.recipe, None
    if data is None:
        source: Any = analysis.sample.source
        data, read_fitted = source.frame, source.reader(recipe.columns)

    def partition(frame: pd.DataFrame) -> Any:
        if read_fitted is not None:
            rows = recipe.selection.apply(read_fitted(frame))[0]
            frame = frame if rows is None else frame.iloc[rows]
        return labelled(by_row(recipe, reader.table(frame), function), frame.index, spec, which)

    return data.map_partitions(partition, meta=partition(data._meta))


def predict_interval(analysis: Analysis, data: Any, alpha: float) -> pd.DataFrame:
    """Estimate each row's probabilities, with intervals made on their logits."""
    analysis.require_errors("predict_interval")
    critical_value(alpha)
    spec, n_classes = analysis.spec, analysis.fit.n_classes
    if data is None:
        tables = {copy.rows: copy.sample.table("predict_interval") for copy in analysis.copies}
        index = analysis.copies[0].sample.index
    else:
        table, index = _new_rows(spec, data, "predict_interval")
        warn_far_outside(analysis, table)
        tables = {copy.rows: table for copy in analysis.copies}
    size = max(16, _FLOATS_AT_ONCE // (n_classes * max(n_classes, len(spec.design.names))))
    undefined: Counter[str] = Counter()
    parts = []
    with progress.task("Predicting", analysis.fit.options.progress):
        for start in range(0, max(len(index), 1), size):
            rows = slice(start, start + size)
            designs = {key: design_rows(spec.recipe, t.take(rows)) for key, t in tables.items()}
            undefined += designs[analysis.copies[0].rows].undefined
            of = partial(_logits, designs=designs, new=data is not None)
            columns = estimate(analysis, of, alpha)
            # Averaged over imputations as `predict` does, so that they sum to 1.
            columns["estimate"] = analysis.mean(partial(_point_estimates, designs=designs))
            parts.append({n: c.reshape(n_classes, -1).T.ravel() for n, c in columns.items()})
            progress.advance()
    warn_undefined(undefined)
    names = [name for name in parts[0] if name not in ("statistic", "p_value")]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in names}
    outcomes = spec.labels[np.tile(np.arange(n_classes), len(index))]
    return pd.DataFrame({"outcome": outcomes, **columns}, index.repeat(n_classes))


def _logits(analysis: Analysis, designs: dict[Any, DesignRows], new: bool) -> Quantity:
    """Return the K n logits of the probabilities, whose gradient is dp / (p (1 - p))."""
    fit, rows = analysis.fit, designs[analysis.rows]
    family = fit.distribution(rows.x, rows.offset)
    probabilities = family.probabilities
    status = boundary_status(fit, probabilities * (1 - probabilities))
    if new and not (estimability := estimability_of(analysis)).always:
        status = np.maximum(status, ~estimability.rows(rows.x) * Status.BOUNDARY)
    # 1 - p is summed from the other classes, since subtracting loses digits when p is near 1.
    rest = (1 - np.eye(len(probabilities))) @ probabilities
    logits = np.log(probabilities.clip(1e-300)) - np.log(rest.clip(1e-300))
    jacobian = family.jacobian(lambda by_row: by_row) / (probabilities * rest).clip(1e-300)[:, None]
    gradient = Products(rows.spread_out(jacobian, 0), rows.spread_out(rows.x.to_array(), 0))
    status = rows.spread_out(status, Status.UNDETERMINED).ravel()
    return Quantity(rows.spread_out(logits, np.nan).ravel(), gradient, status, "logit")


def _point_estimates(analysis: Analysis, designs: dict[Any, DesignRows]) -> Array:
    rows = designs[analysis.rows]
    probabilities = analysis.fit.distribution(rows.x, rows.offset).probabilities
    return rows.spread_out(probabilities, np.nan).ravel()


def boundary_status(fit: Fit, doubt: Array) -> Array:
    """Given p (1 - p), mark the p that separation has sent to 0 or 1, or that don't exist."""
    vanished = (doubt < VANISHED) & (fit.solution.limit is not None)
    crossed = np.isnan(doubt) & fit.family.can_cross
    return np.where(crossed, Status.CURVES_CROSS, np.where(vanished, Status.BOUNDARY, Status.OK))


def confusion(counts: Array, scores: Array) -> Array:
    """Cross K x n observed counts with the predicted classes."""
    if np.isnan(scores).any():
        raise MultinomialError(f"{CROSSING} Those rows have no predicted class.")
    return counts @ (likeliest(scores)[:, None] == np.arange(len(counts)))


def confusion_frame(table: Array, labels: pd.Index) -> pd.DataFrame:
    whole = (table % 1 == 0).all()
    observed, predicted = labels.rename("observed"), labels.rename("predicted")
    return pd.DataFrame(table.astype(int) if whole else table, observed, predicted)


def pred_table(analysis: Analysis) -> pd.DataFrame:
    def of_copy(copy: Analysis) -> Array:
        fit = copy.fit
        return copy.sample.blocks().sum(
            lambda block: confusion(block.counts, fit.distribution(block.x, block.offset).predicted)
        )

    return confusion_frame(analysis.mean(of_copy), analysis.spec.labels)
