"""Predictions for the fitted rows or for new ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from multinomial.data.new import Reader, RowFunction, by_row
from multinomial.data.recipe import Chunk
from multinomial.data.sample import Sample
from multinomial.errors import MultinomialError, check_choice, counted, warn
from multinomial.estimators.fit import Fit
from multinomial.families.likelihood import softmax
from multinomial.formula.frames import is_dask
from multinomial.inference.coefficients import critical_value
from multinomial.nnet.optimiser import saturated
from multinomial.numerics import Array
from multinomial.numerics.columns import Columns
from multinomial.numerics.covariance import Covariance
from multinomial.numerics.solution import Solution
from multinomial.separation.estimability import VANISHED, Determinacy


@dataclass(frozen=True)
class Predictor:
    """What it takes to predict. It holds no data, so it can travel."""

    estimate: Solution
    baseline: int
    saturates: bool

    @classmethod
    def of(cls, fitted: Fit) -> "Predictor":
        return cls(fitted.estimate, fitted.baseline, fitted.saturates)

    def linear(self, x: Columns, offset: Array | None) -> Array:
        linear = x.times(self.estimate.finite_coef)
        if offset is not None:
            linear += offset
        return linear - linear[self.baseline]

    def probabilities(self, x: Columns, offset: Array | None) -> Array:
        return (saturated if self.saturates else softmax)(self.linear(x, offset))


def for_rows(sample: Sample, data: Any, function: RowFunction, what: str) -> tuple[Array, pd.Index]:
    """Apply a function to the rows of `data`, or to the fitted rows if it is None."""
    recipe = sample.recipe
    if data is None:

        def fitted_rows(chunk: Chunk) -> Array:
            return function(recipe.design.matrix(chunk.table), recipe.offset.values(chunk.table))

        return sample.by_row(fitted_rows, what), sample.index
    if is_dask(data):
        raise MultinomialError(f"{what} needs data in memory: pass data.compute() or a part of it.")
    reader = Reader.of(sample)
    frame = reader.frame(data)
    return by_row(recipe, reader.table(frame), function), frame.index


def checked_rows(
    sample: Sample, estimates: list[Solution], data: Any, function: RowFunction, what: str
) -> tuple[Array, pd.Index]:
    """As `for_rows`, with a warning of new rows that break a collinearity of the fit."""
    aliased = [each for each in estimates if data is not None and each.basis.aliases.size]
    strays: list[int] = []

    def checked(x: Columns, offset: Array | None) -> Array:
        if aliased:
            outside = [estimate.outside_span(x.to_array()) for estimate in aliased]
            strays.append(int(np.any(outside, axis=0).sum()))
        return function(x, offset)

    found = for_rows(sample, data, checked, what)
    if sum(strays):
        warn(
            f"The fitted data don't determine the prediction for {counted(sum(strays), 'row')}: "
            "columns that were collinear in the fit are not so there."
        )
    return found


def likeliest(scores: Array) -> Array:
    """Return each row's best class, the first of any that tie within rounding; -1 for NaN."""
    best = (scores >= scores.max(axis=0) - 1e-9).argmax(axis=0)
    return np.where(np.isnan(scores).any(axis=0), -1, best)


def labelled(values: Array, index: pd.Index, labels: pd.Index, which: str, name: str) -> Any:
    if which != "class":
        return pd.DataFrame(values.T, index, labels)
    return pd.Series(pd.Categorical.from_codes(likeliest(values), labels), index, name=name)


def predict(fitted: Fit, data: Any, which: str) -> Any:
    check_choice("value of which", which, ["probs", "class", "linear"])
    predictor, sample = Predictor.of(fitted), fitted.sample
    function = predictor.linear if which == "linear" else predictor.probabilities
    if is_dask(data) or (data is None and not sample.is_local):
        return _predict_lazily(fitted, data, function, which)
    values, index = checked_rows(sample, [fitted.estimate], data, function, "predict")
    return labelled(values, index, fitted.labels, which, sample.recipe.outcome.text)


def _predict_lazily(fitted: Fit, data: Any, function: RowFunction, which: str) -> Any:
    sample, labels = fitted.sample, fitted.labels
    recipe, reader = sample.recipe, Reader.of(sample)
    read_fitted = None
    if data is None:
        source: Any = sample.source
        data, read_fitted = source.frame, source.reader(recipe.columns)

    def partition(frame: pd.DataFrame) -> Any:
        if read_fitted is not None:
            rows = recipe.selection.apply(read_fitted(frame))[0]
            frame = frame if rows is None else frame.iloc[rows]
        values = by_row(recipe, reader.table(frame), function)
        return labelled(values, frame.index, labels, which, recipe.outcome.text)

    return data.map_partitions(partition, meta=partition(data._meta))


def predict_interval(fitted: Fit, data: Any, alpha: float) -> pd.DataFrame:
    """Delta-method intervals on the logit of each probability."""
    fitted.require_inference("predict_interval")
    reach, predictor = critical_value(alpha), Predictor.of(fitted)
    determinacy = None if data is None else Determinacy.of(fitted)

    def intervals(x: Columns, offset: Array | None) -> Array:
        linear = predictor.linear(x, offset)
        # A logit's gradient is 1 for its class, less each rival's share of the rest.
        own = np.eye(len(linear), dtype=bool)[:, :, None]
        rivals = np.where(own, -np.inf, linear[:, None])
        shares = softmax(rivals)
        logits, gradients = linear - rivals.max(axis=0) + np.log(shares.max(axis=0)), own - shares

        def variances(covariance: Covariance) -> Array:
            spread = covariance.of_linear_predictors(x.to_array()).transpose(2, 0, 1)
            by_row = gradients.transpose(2, 0, 1)
            return (spread @ by_row * by_row).sum(axis=1).T.clip(0)

        errors = fitted.std_errors(variances)
        probs, rest = special.expit(logits), special.expit(-logits)
        if fitted.estimate.limit is not None:
            errors[probs * rest < VANISHED] = np.nan
        if determinacy is not None and not determinacy.always:
            errors[:, ~determinacy.rows(x)] = np.nan
        ends = [special.expit(logits + sign * reach * errors) for sign in (-1, 1)]
        return np.array([probs, probs * rest * errors, *ends])

    values, index = for_rows(fitted.sample, data, intervals, "predict_interval")
    names = ("estimate", "std_error", "conf_low", "conf_high")
    columns = {name: own.T.ravel() for name, own in zip(names, values, strict=True)}
    outcomes = fitted.labels[np.tile(np.arange(fitted.n_classes), len(index))]
    return pd.DataFrame({"outcome": outcomes, **columns}, index.repeat(fitted.n_classes))


def confusion(counts: Array, scores: Array) -> Array:
    """Cross K x n observed counts with the predicted classes."""
    return counts @ (likeliest(scores)[:, None] == np.arange(len(counts)))


def confusion_frame(table: Array, labels: pd.Index) -> pd.DataFrame:
    whole = (table % 1 == 0).all()
    observed, predicted = labels.rename("observed"), labels.rename("predicted")
    return pd.DataFrame(table.astype(int) if whole else table, observed, predicted)


def pred_table(fitted: Fit) -> pd.DataFrame:
    predictor = Predictor.of(fitted)
    table = fitted.sample.blocks().sum(
        lambda block: confusion(block.counts, predictor.probabilities(block.x, block.offset))
    )
    return confusion_frame(table, fitted.labels)
