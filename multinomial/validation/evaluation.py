"""How well predictions match held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from multinomial import progress
from multinomial.data.new import Reader
from multinomial.data.sample import Rows, Specification
from multinomial.data.sources.imputed import copies_in
from multinomial.effects.predictions import confusion_counts, confusion_frame, predict
from multinomial.errors import MultinomialError, counted, warn
from multinomial.formula.frames import is_dask
from multinomial.formula.nodes import Column, columns_of, evaluate
from multinomial.formula.values import Matrix, numbers
from multinomial.inference.analysis import Analysis
from multinomial.inference.variances.rubin import rubin_rules
from multinomial.numerics import Array
from multinomial.text import printable
from multinomial.validation.calibration import brier, common_slope
from multinomial.validation.discrimination import Discrimination
from multinomial.validation.performance import metric_frame, with_intervals
from multinomial.validation.scored import Scored, independent_units, scored

_QUICK_AUC = 10**7


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Scores on test data. A score that doesn't apply to the model is None.

    Attributes
    ----------
    nobs : float
        The observations that were scored.
    accuracy : float
        The share classed rightly; for several labels, the share of labels that are right.
    log_loss : float
        The mean cross-entropy; for several labels, summed over the labels.
    confusion : DataFrame
        Observed classes in rows and predicted ones in columns. For several labels, a
        row of true and false positives and negatives for each.
    per_class : DataFrame
        Precision, recall, F1 and support. A ratio of 0 to 0 is 0, as in scikit-learn.
    hamming_loss, exact_match : float or None
        For several labels: the share of wrong labels, and of rows with none wrong.
    """

    nobs: float
    accuracy: float
    log_loss: float
    confusion: pd.DataFrame
    per_class: pd.DataFrame
    hamming_loss: float | None = None
    exact_match: float | None = None
    # One for each imputed copy of the test data.
    _rows: tuple[Scored, ...] = field(default=(), compare=False)
    # What a pickle keeps in place of the rows.
    _stored: pd.DataFrame | None = field(default=None, compare=False)

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return kept | {"_stored": self._scores}

    @cached_property
    def _scores(self) -> pd.DataFrame | None:
        if not self._rows:
            return self._stored
        with progress.task("Scoring", unit=None):
            return _pooled([metric_frame(rows, self.per_class.index) for rows in self._rows])

    def _score(self, term: str, compute: Callable[[Array, Array], tuple[float, Array]]) -> Any:
        if self._rows:
            with progress.task("Scoring", unit=None):
                return float(np.mean([compute(rows.counts, rows.probs)[0] for rows in self._rows]))
        stored = self._stored
        return None if stored is None else float(stored.set_index("term").at[term, "estimate"])

    @cached_property
    def auc(self) -> float | None:
        """Hand and Till's AUC: the mean over all pairs of the observed classes."""
        return self._score("auc", lambda *rows: Discrimination(*rows).auc())

    @cached_property
    def pdi(self) -> float | None:
        """The polytomous discrimination index, which is 1 / K for guesses."""
        return self._score("pdi", lambda *rows: Discrimination(*rows).pdi())

    @cached_property
    def brier(self) -> float | None:
        """The Brier score, summed over the classes, so from 0 to 2."""
        return self._score("brier", brier)

    @cached_property
    def calibration_slope(self) -> float | None:
        """The one slope of all the log-odds. Below 1, the predictions are too extreme."""
        return self._score("calibration_slope", common_slope)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """List the scores of discrimination and calibration, with intervals.

        Parameters
        ----------
        alpha : float
            Intervals have level 1 - alpha. They take the model as fixed, so on its fitted rows
            they are as optimistic as the scores.

        Returns
        -------
        DataFrame
            `term` is auc, pdi, brier or calibration_slope; auc_pair, for an `outcome` `versus`
            another; or auc_class, class_intercept or class_slope, for an `outcome` against the
            rest. `note` says why a figure is missing.
        """
        if self._scores is None:
            raise MultinomialError(
                "This evaluation has no AUC or calibration: it is of several labels, or was "
                "stored by release 0.1.0. Evaluate one of the members, or evaluate again."
            )
        return with_intervals(self._scores, alpha)

    def _headline(self) -> str:
        # The AUC takes K² n steps, which printing should not wait for on large data.
        quick = sum(rows.counts.size for rows in self._rows) * len(self.per_class) <= _QUICK_AUC
        scores = {
            "accuracy": self.accuracy,
            "log-loss": self.log_loss,
            "AUC": self.auc if quick else None,
            "Brier score": self.brier,
            "Hamming loss": self.hamming_loss,
            "exact match": self.exact_match,
        }
        shown = ", ".join(
            f"{name} {value:.4f}" for name, value in scores.items() if value is not None
        )
        copies = f", in {len(self._rows)} imputations" * (len(self._rows) > 1)
        return f"{counted(self.nobs, 'observation')}{copies}: {shown}"

    def __repr__(self) -> str:
        with pd.option_context("display.unicode.east_asian_width", True):
            tables = [self.confusion.to_string(), self.per_class.round(4).to_string()]
        return printable("\n\n".join([self._headline(), *tables]))

    def _repr_html_(self) -> str:
        tables = self.confusion.to_html() + self.per_class.round(4).to_html()
        return f"<p>{self._headline()}</p>{tables}"


def _pooled(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Pool the scores of imputed copies by Rubin's rules."""
    if len(frames) == 1:
        return frames[0]
    values, errors, df = (
        np.array([frame[name] for frame in frames]) for name in ("estimate", "std_error", "df")
    )
    variances, df, _ = rubin_rules(values, errors**2, df.min(axis=0))
    notes = [max(each) for each in zip(*(frame["note"] for frame in frames), strict=True)]
    return frames[0].assign(
        estimate=values.mean(axis=0), std_error=np.sqrt(variances), df=df, note=notes
    )


def observed_counts(spec: Specification, rows: Rows, data: Any) -> Array:
    """Return the K x n weighted counts of new data, or of the fitted rows; NaN if missing."""
    if data is None:
        return rows().by_row(lambda chunk: chunk.counts, "evaluate")
    if spec.from_arrays or is_dask(data):
        raise MultinomialError("evaluate needs a fit from a formula, and test data in memory.")
    recipe = spec.recipe
    weights = recipe.selection.weights
    # Weights given as values belong to the fitted rows; a named column should be in the test too.
    named = isinstance(weights, Column) and weights.name not in spec.outside
    reader = Reader.of(
        spec, tuple(columns_of(recipe.outcome.node, *[weights] * named if weights else []))
    )
    table = reader.table(reader.frame(data))
    if recipe.count_columns is None:
        codes = recipe.outcome.values(table)
        counts = np.where(codes < 0, np.nan, codes == np.arange(recipe.n_classes)[:, None])
    else:
        matrix: Matrix = evaluate(recipe.outcome.node, table)
        if np.nansum(matrix.values[~recipe.count_columns]):
            raise MultinomialError("The test data have counts in a class that the fit never saw.")
        counts = matrix.values[recipe.count_columns]
    counts = counts * numbers(evaluate(weights, table)) if weights and named else counts
    if (counts < 0).any():
        raise MultinomialError("The test data have negative counts or weights.")
    return counts


def complete_rows(*arrays: Array) -> Array:
    complete = ~np.isnan(np.vstack(arrays)).any(axis=0)
    if not complete.any():
        raise MultinomialError("The test data have no row without missing values.")
    if not complete.all():
        warn(
            f"Left out {counted(int((~complete).sum()), 'test row')} with missing values or "
            "no prediction."
        )
    return complete


def total_log_loss(counts: Array, probs: Array) -> float:
    # The floor is scikit-learn's, so that one confident miss doesn't give infinity.
    return float(-(counts * np.log(probs.clip(np.finfo(float).eps))).sum())


def _per_class(hits: Array, observed: Array, predicted: Array, labels: pd.Index) -> pd.DataFrame:
    def ratio(top: Array, bottom: Array) -> Array:
        return np.divide(top, bottom, out=np.zeros(len(top)), where=bottom > 0)

    columns = {
        "precision": ratio(hits, predicted),
        "recall": ratio(hits, observed),
        "f1": ratio(2 * hits, observed + predicted),
        "support": observed,
    }
    return pd.DataFrame(columns, labels.rename("outcome"))


# Gives the K x n probabilities of some test data, and the scores whose highest is the chosen class.
Predict = Callable[[Any], tuple[Array, Array]]


def _scored_copies(rows: Rows, data: Any, predictions: Predict) -> list[tuple[Scored, Array]]:
    """Return each imputed copy's complete rows, with its table of observed and chosen classes."""
    found = []
    for copy in copies_in(data, rows.spec):
        counts, (probs, scores) = observed_counts(rows.spec, rows, copy), predictions(copy)
        units = independent_units(rows.spec, rows, copy, counts.shape[1])
        kept = complete_rows(counts, probs)
        found.append(
            (scored(counts, probs, units), confusion_counts(counts[:, kept], scores[:, kept]))
        )
    return found


def evaluate_classes(rows: Rows, data: Any, predictions: Predict) -> Evaluation:
    """Score a model's predictions. With imputed test data, the counts are the copies' means."""
    copies, tables = zip(*_scored_copies(rows, data, predictions), strict=True)
    frame = confusion_frame(np.mean(tables, axis=0), rows.spec.labels)
    table, nobs = frame.to_numpy(), float(np.mean([copy.counts.sum() for copy in copies]))
    per_class = _per_class(table.diagonal(), table.sum(axis=1), table.sum(axis=0), rows.spec.labels)
    loss = float(np.mean([total_log_loss(copy.counts, copy.probs) for copy in copies])) / nobs
    return Evaluation(nobs, float(table.trace() / nobs), loss, frame, per_class, _rows=copies)


def _predictions(analysis: Analysis, data: Any) -> tuple[Array, Array]:
    probs = predict(analysis, data, "probs").to_numpy().T
    return probs, probs


def evaluate_fit(analysis: Analysis, data: Any) -> Evaluation:
    analysis.fit.require("evaluate")
    return evaluate_classes(analysis.rows, data, partial(_predictions, analysis))


def scored_rows(analysis: Analysis, data: Any) -> Scored:
    """Return the rows to plot. A person's M imputed copies are one unit, with 1 / M each."""
    analysis.fit.require("evaluate", "This plot")
    found = _scored_copies(analysis.rows, data, partial(_predictions, analysis))
    copies = [copy for copy, _ in found]
    if len(copies) == 1:
        return copies[0]
    if len({copy.counts.shape for copy in copies}) > 1:
        raise MultinomialError("The imputations of the test data differ in what is still missing.")
    first, share = copies[0], 1 / len(copies)
    units = np.arange(first.counts.shape[1]) if first.units is None else first.units
    return replace(
        first,
        counts=np.hstack([copy.counts * share for copy in copies]),
        probs=np.hstack([copy.probs for copy in copies]),
        units=np.tile(units, len(copies)),
    )


def evaluate_labels(counts: Array, probs: Array, chosen: Array, labels: pd.Index) -> Evaluation:
    """Score L x n probabilities and choices against L x 2 x n counts of no and yes."""
    rows = complete_rows(*counts, probs)
    no, yes, probs, chosen = counts[:, 0, rows], counts[:, 1, rows], probs[:, rows], chosen[:, rows]
    weights = no[0] + yes[0]
    nobs, wrong = float(weights.sum()), np.where(chosen, no, yes)
    cells = {
        "true_positive": yes * chosen,
        "false_positive": no * chosen,
        "false_negative": yes * ~chosen,
        "true_negative": no * ~chosen,
    }
    frame = pd.DataFrame({n: own.sum(axis=1) for n, own in cells.items()}, labels.rename("outcome"))
    per_class = _per_class(
        frame["true_positive"].to_numpy(), yes.sum(axis=1), chosen @ weights, labels
    )
    hamming = float(wrong.sum() / nobs / len(labels))
    loss = (total_log_loss(yes, probs) + total_log_loss(no, 1 - probs)) / nobs
    exact = float(weights[~wrong.any(axis=0)].sum() / nobs)
    return Evaluation(nobs, 1 - hamming, loss, frame, per_class, hamming, exact)
