"""Predictions for the fitted rows or for new ones."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from multinomial import progress
from multinomial.data.new import DesignRows, Reader, RowFunction, warn_undefined
from multinomial.data.prediction_rows import PredictionRows, labelled, layout_of, likeliest
from multinomial.data.sample import Rows
from multinomial.effects.outcomes import Outcomes, variation
from multinomial.effects.ranges import warn_far_outside
from multinomial.errors import MultinomialError, check_choice, counted, warn
from multinomial.fitting.fit import Fit
from multinomial.fitting.lasso.kept import for_new_rows
from multinomial.fitting.separation.estimability import VANISHED
from multinomial.fitting.units import group_codes
from multinomial.formula.frames import as_frame, column_labels, is_dask, only_place
from multinomial.formula.reading import read_identifiers
from multinomial.inference.analysis import Analysis
from multinomial.inference.distributions import critical_value
from multinomial.inference.intervals import estimate
from multinomial.inference.quantities import Quantity
from multinomial.inference.statistics import estimability_of
from multinomial.inference.variance_components import group_effects, group_numbers
from multinomial.models.status import Status
from multinomial.numerics import Array
from multinomial.numerics.covariance import among_all

CROSSING = "The thresholds' curves cross, so some probabilities would be negative."
# Rows are taken in groups whose K x K x n derivatives hold about this many numbers.
_FLOATS_AT_ONCE = 2**20


@contextmanager
def watching_collinearity(fits: list[Fit], function: RowFunction) -> Iterator[RowFunction]:
    """Wrap a function of new rows, to warn of those that break a collinearity of the fits."""
    predictors = (fit.exact.model.predictor for fit in fits)
    aliased, n_outside = [each for each in predictors if each.aliased.any()], list[int]()

    def watched(x: Any, offset: Array | None) -> Array:
        n_outside.append(int(np.any([each.outside_span(x) for each in aliased], axis=0).sum()))
        return function(x, offset)

    yield watched if aliased else function
    if sum(n_outside):
        warn(
            f"The fitted data don't determine the prediction for {counted(sum(n_outside), 'row')}: "
            "columns that were collinear in the fit are not so there."
        )


def undetermined_rows(fit: Fit, x: Any) -> Any:
    """Mark the new rows that have no prediction, because they break a collinearity of the fit.

    A penalty on the coefficients' size settles such rows, and nnet's method keeps nnet's numbers.
    """
    predictor = fit.model.predictor
    is_plain = not fit.model.penalty.strength and not fit.approximate
    return is_plain and predictor.aliased.any() and predictor.outside_span(x)


def _predictor(fits: list[Fit], which: str, new: bool) -> RowFunction:
    """Return the function that averages some fits' predictions. It holds no rows."""

    def of_fit(fit: Fit, x: Any, offset: Array | None) -> Array:
        found = fit.at(x, offset).linear if which == "linear" else fit.at(x, offset).predicted
        if which != "linear" and np.isnan(found).any():
            warn(f"{CROSSING} Those rows' predictions are NaN.")
        return np.where(new and undetermined_rows(fit, x), np.nan, found)

    return lambda x, offset: np.mean([of_fit(fit, x, offset) for fit in fits], axis=0)


def predict(analysis: Analysis, data: Any, which: str) -> Any:
    check_choice("value of which", which, ["probs", "class", "linear"])
    if which == "linear":
        analysis.fit.require("linear predictors", 'which="linear"')
    fits = [copy.fit for copy in analysis.copies]
    if is_dask(data) or (data is None and not analysis.sample.is_local):
        analysis.fit.require("predictions on Dask")
        return _predict_lazily(analysis, data, _predictor(fits, which, data is not None), which)
    layouts = _layouts(analysis, data, "predict")
    first = layouts[analysis.copies[0].rows]
    if data is None:
        values = analysis.mean(
            lambda copy: layouts[copy.rows].apply(_predictor([copy.fit], which, False))
        )
        return first.wide(values, which)
    with watching_collinearity(fits, _predictor(fits, which, True)) as function:
        return first.wide(first.apply(function), which)


def new_rows(analysis: Analysis, data: Any, what: str) -> PredictionRows:
    """Lay out the columns of new data that a prediction needs or, for None, the fitted rows."""
    rows = analysis.rows if data is None else Rows(for_new_rows(analysis.fit), analysis.rows)
    return layout_of(rows, data, what)


def _layouts(analysis: Analysis, data: Any, what: str) -> dict[Rows, PredictionRows]:
    """Lay out the rows to predict for, for each imputed copy."""
    if data is None:
        if analysis.spec.dropped.kept_by_copy:
            analysis.sample.require_one_copy(what)
        return {copy.rows: layout_of(copy.rows, None, what) for copy in analysis.copies}
    layout = new_rows(analysis, data, what)
    warn_far_outside([analysis], layout.table)
    return {copy.rows: layout for copy in analysis.copies}


def _predict_lazily(analysis: Analysis, data: Any, function: RowFunction, which: str) -> Any:
    spec = analysis.spec if data is None else for_new_rows(analysis.fit)
    reader, recipe, read_fitted = Reader.of(spec), spec.recipe, None
    if data is None:
        source: Any = analysis.sample.source
        data, read_fitted = source.frame, source.reader(recipe.columns)

    def partition(frame: pd.DataFrame) -> Any:
        if read_fitted is not None:
            rows = recipe.selection.apply(read_fitted(frame))[0]
            frame = frame if rows is None else frame.iloc[rows]
        layout = PredictionRows(spec, reader.table(frame), frame.index)
        return layout.wide(layout.apply(function), which)

    return data.map_partitions(partition, meta=partition(data._meta))


def predict_interval(
    analysis: Analysis, data: Any, alpha: float, outcomes: Outcomes
) -> pd.DataFrame:
    """Estimate each row's probabilities, with intervals made on their logits."""
    critical_value(alpha)
    fit, layouts = analysis.fit, _layouts(analysis, data, "predict_interval")
    first = layouts[analysis.copies[0].rows]
    size = max(
        16,
        _FLOATS_AT_ONCE
        // (fit.n_classes * max(fit.n_classes, fit.model.predictor.width + fit.model.mixing.size)),
    )
    undefined: Counter[str] = Counter()
    parts = []
    with progress.task("Predicting", fit.settings.progress):
        for start in range(0, max(len(first.index), 1), size):
            designs = {
                key: each.design(slice(start, start + size)) for key, each in layouts.items()
            }
            undefined += designs[analysis.copies[0].rows].undefined
            columns = estimate(
                analysis,
                partial(_predicted, outcomes, designs=designs, new=data is not None),
                alpha,
            )
            # Averaged over imputations as `predict` does, so that they sum to 1.
            estimates = outcomes.weights @ analysis.mean(partial(_point_estimates, designs=designs))
            if not fit.approximate:
                estimates[(columns["status"] == "undetermined").reshape(estimates.shape)] = np.nan
            parts.append(
                {n: c.reshape(estimates.shape) for n, c in columns.items()}
                | {"estimate": estimates}
            )
            progress.advance()
    warn_undefined(undefined)
    names = [name for name in parts[0] if name not in ("statistic", "p_value")]
    found = {name: np.hstack([part[name] for part in parts]) for name in names}
    return first.long(found, outcomes.labels, outcomes.weights)


def _predicted(
    outcomes: Outcomes, analysis: Analysis, designs: dict[Any, DesignRows], new: bool
) -> Quantity:
    """Return the J n means, or the probabilities' logits, whose gradient is dp / (p (1 - p))."""
    fit, rows, weights = analysis.fit, designs[analysis.rows], outcomes.weights
    found = fit.at(rows.x, rows.offset)
    status = boundary_status(fit, variation(weights, found.probabilities))
    if new and not (estimability := estimability_of(analysis)).always:
        known = estimability.rows(rows.x, rows.offset)
        status = np.maximum(status, ~known * Status.UNDETERMINED)
    values, scales, scale = weights @ found.probabilities, np.ones(status.shape), "identity"
    if outcomes.are_probabilities:
        # 1 - p is summed from the other classes, since subtracting loses digits when p is near 1.
        rest = (1 - weights) @ found.probabilities
        scales, scale = 1 / (values * rest).clip(1e-300), "logit"
        values = np.log(values.clip(1e-300)) - np.log(rest.clip(1e-300))
    gradient = among_all(found.gradient(scales, weights), rows.complete, len(weights))
    status = rows.spread_out(status, Status.UNDETERMINED).ravel()
    return Quantity(rows.spread_out(values, np.nan).ravel(), gradient, status, scale)


def _point_estimates(analysis: Analysis, designs: dict[Any, DesignRows]) -> Array:
    rows = designs[analysis.rows]
    probabilities = analysis.fit.at(rows.x, rows.offset).probabilities
    return rows.spread_out(probabilities, np.nan)


def boundary_status(fit: Fit, p_times_rest: Array) -> Array:
    """Given p (1 - p), mark the p that separation has sent to 0 or 1, or that don't exist."""
    vanished = (p_times_rest < VANISHED) & (fit.solution.limit is not None)
    return np.where(
        np.isnan(p_times_rest), Status.CURVES_CROSS, np.where(vanished, Status.BOUNDARY, Status.OK)
    )


def confusion_counts(counts: Array, scores: Array) -> Array:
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
            lambda block: confusion_counts(block.counts, fit.at(block.x, block.offset).predicted)
        )

    return confusion_frame(analysis.mean(of_copy), analysis.spec.labels)


def predict_in_groups(analysis: Analysis, data: Any, which: str) -> Any:
    check_choice("value of which", which, ["probs", "class", "linear"])
    analysis.fit.require("own_group")
    name = str(analysis.spec.formula.group)
    if data is None:
        numbers = group_codes(analysis.copies[0].sample)[1]
    else:
        data = as_frame(data)
        if name not in (places := column_labels(data)):
            raise MultinomialError(f"own_group=True needs the column {name!r} in the new data.")
        groups = read_identifiers(data.iloc[:, only_place(places, name)], name)
        present = np.unique(groups.codes[groups.codes >= 0])
        found = np.full(len(groups.levels) + 1, -1)
        found[present] = group_numbers(analysis, [groups.levels[code] for code in present])
        numbers = found[groups.codes]

    def of_copy(copy: Analysis) -> Array:
        fit, layout = copy.fit, layout_of(copy.rows, data, "predict")
        linear = layout.apply(lambda x, offset: fit.at(x, offset).fixed_part)
        columns = layout.apply(lambda x, _: fit.model.mixing.columns(x, x.dense.shape[1]) + 0.0)
        own = np.where(numbers < 0, np.nan, group_effects(copy)[0][numbers].T)
        linear = linear + (columns * own).sum(axis=1)
        if which == "linear":
            return fit.parameters.linear_predictors(linear)
        return fit.model.family(linear).predicted

    index = analysis.copies[0].sample.index if data is None else data.index
    return labelled(analysis.mean(of_copy), index, analysis.spec, which)
