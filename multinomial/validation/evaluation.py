"""How well predictions match held-out rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from multinomial import progress
from multinomial.data.new import Reader
from multinomial.data.sample import Rows, Specification
from multinomial.data.sources.imputed import copies_in
from multinomial.effects.outcomes import Outcomes
from multinomial.effects.predictions import confusion_counts, confusion_frame, predict
from multinomial.errors import MultinomialError, counted, warn
from multinomial.formula.design import told_apart
from multinomial.formula.frames import is_dask
from multinomial.formula.nodes import Column, columns_of, evaluate
from multinomial.formula.values import Matrix, numbers
from multinomial.inference.analysis import Analysis
from multinomial.numerics import Array
from multinomial.text import printable
from multinomial.validation.calibration import brier, common_slope
from multinomial.validation.discrimination import Discrimination
from multinomial.validation.grouping import rows_by_group, shared_labels
from multinomial.validation.performance import metric_frame, with_intervals
from multinomial.validation.scored import Predicted, Scored, independent_units, side_by_side
from multinomial.validation.thresholds import (
    Terms,
    accuracy_terms,
    benefit_terms,
    checked_outcomes,
    checked_thresholds,
    threshold_frame,
)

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
    by : str or None
        The column whose groups were also scored apart. The other attributes are overall.
    groups : dict or None
        With `by`, each label's own evaluation.
    """

    nobs: float
    accuracy: float
    log_loss: float
    confusion: pd.DataFrame
    per_class: pd.DataFrame
    hamming_loss: float | None = None
    exact_match: float | None = None
    by: str | None = None
    groups: "dict[Any, Evaluation] | None" = None
    # Reads `outcomes=`.
    _outcomes: Callable[[Any], Outcomes] | None = field(default=None, compare=False)
    # One for each imputed copy of the test data.
    _rows: tuple[Scored, ...] = field(default=(), compare=False)
    # What a pickle keeps in place of the rows.
    _stored: pd.DataFrame | None = field(default=None, compare=False)
    _in_sample: bool = field(default=False, compare=False)
    # The `attrs` of its frames, which tables read.
    _attrs: dict[str, Any] = field(default_factory=dict, compare=False)

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return kept | {
            "_stored": self._scores,
            "_attrs": self._attrs,
            "_in_sample": self._in_sample,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"_attrs": {}} | state)

    @cached_property
    def _scores(self) -> pd.DataFrame | None:
        if not self._rows:
            return self._stored
        with progress.task("Scoring", unit=None):
            return metric_frame(self._rows, self.per_class.index)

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

    @property
    def overall(self) -> "Evaluation":
        """This evaluation without its groups, so that its frames are of all the rows."""
        return replace(self, by=None, groups=None)

    def _with_attrs(self, attrs: dict[str, Any]) -> "Evaluation":
        for frame in (self.confusion, self.per_class):
            frame.attrs |= attrs
        groups = self.groups and {k: each._with_attrs(attrs) for k, each in self.groups.items()}
        return replace(self, groups=groups, _attrs=attrs)

    def _finished(self, frame: pd.DataFrame, notes: Iterable[str] = ()) -> pd.DataFrame:
        """Give a frame its labels, and its notes on the rows that were scored."""
        size = np.mean([rows.nobs for rows in self._rows]) if self._rows else None
        said = [] if size is None else [f"N = {round(size):,}."]
        said += [f"Pooled over {len(self._rows)} imputations."] * (len(self._rows) > 1)
        said += ["Scored on the fitted rows, so the figures are optimistic."] * self._in_sample
        frame.attrs = self._attrs | {"notes": [*said, *notes]}
        return frame

    def _by_group(self, frame_of: Callable[["Evaluation"], pd.DataFrame]) -> pd.DataFrame:
        """Stack the groups' frames, after a column of their labels."""
        if self.groups is None:
            return frame_of(self)
        with progress.task("Scoring", unit=None):
            parts = [frame_of(each) for each in self.groups.values()]
        frame = pd.concat(parts, ignore_index=True)
        labels = pd.Index(list(self.groups), tupleize_cols=False).repeat(len(parts[0]))
        frame.insert(0, told_apart([*frame, str(self.by)])[-1], labels)
        return frame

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
            another; or auc_class, class_intercept, class_slope or oe_ratio, for an `outcome`
            against the rest. `note` says why a figure is missing. With `by`, the rows are the
            groups', with their column and their `nobs`.
        """
        frame = self._by_group(lambda each: each._with_intervals(alpha))
        return self._finished(frame if self.groups else frame.drop(columns="nobs", errors="ignore"))

    def _with_intervals(self, alpha: float) -> pd.DataFrame:
        if self._scores is None:
            raise MultinomialError(
                "This evaluation has no AUC or calibration: it is of several labels, or was "
                "stored by release 0.1.0. Evaluate one of the members, or evaluate again."
            )
        return with_intervals(self._scores, alpha)

    def at_thresholds(
        self, thresholds: Any, outcomes: Any = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """List sensitivity, specificity and predictive values, if high risks count as positive.

        Parameters
        ----------
        thresholds : float or list of float
            A risk at or above one is positive.
        outcomes : list, dict or "cumulative", optional
            Some classes, or groups of classes to add up, by name. Each is set against the rest.
            By default, every class.
        alpha : float
            Intervals have level 1 - alpha. They are Wilson's for `effective_n` observations, which
            allows for weights, clusters and imputations.

        Returns
        -------
        DataFrame
            By `outcome` and `threshold`, `term` is sensitivity, specificity, ppv or npv. `note`
            says why a figure is missing.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ ideology", mn.datasets.load("election"))
        >>> fit.evaluate().at_thresholds(0.3, ["Democrat"]).term.tolist()
        ['sensitivity', 'specificity', 'ppv', 'npv']
        """
        return self._at(accuracy_terms, thresholds, outcomes, alpha)

    def decision_curve(
        self, thresholds: Any = None, outcomes: Any = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """List the net benefit of treating those whose risk is at or above each threshold t.

        It is (true positives - false positives × t / (1 - t)) / n, so treating none has 0.

        Parameters
        ----------
        thresholds : float or list of float, optional
            By default 0.01, 0.02 and so on to 0.99.
        outcomes, alpha
            As for `at_thresholds`.

        Returns
        -------
        DataFrame
            By `outcome` and `threshold`, `term` is net_benefit for the model, or treat_all.

        References
        ----------
        Vickers and Elkin (2006), *Medical Decision Making* 26, 565-574.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ ideology", mn.datasets.load("election"))
        >>> fit.evaluate().decision_curve(0.3, ["Democrat"]).term.tolist()
        ['net_benefit', 'treat_all']
        """
        thresholds = np.arange(1, 100) / 100 if thresholds is None else thresholds
        return self._at(benefit_terms, thresholds, outcomes, alpha)

    def _at(self, terms: Terms, thresholds: Any, outcomes: Any, alpha: float) -> pd.DataFrame:
        if self._outcomes is None:
            raise MultinomialError(
                "This evaluation has no rows to set against a threshold: it is of several labels, "
                "or was stored. Evaluate one of the members, or evaluate again."
            )
        cuts, chosen = checked_thresholds(thresholds), checked_outcomes(self._outcomes(outcomes))
        frame = self._by_group(lambda each: threshold_frame(terms, each._rows, chosen, cuts, alpha))
        return self._finished(frame, chosen.notes)

    def _main_scores(self) -> dict[str, float]:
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
        return {name: value for name, value in scores.items() if value is not None}

    def _headline(self) -> str:
        shown = ", ".join(f"{name} {value:.4f}" for name, value in self._main_scores().items())
        copies = f", in {len(self._rows)} imputations" * (len(self._rows) > 1)
        return f"{counted(self.nobs, 'observation')}{copies}: {shown}"

    def _tables(self) -> list[pd.DataFrame]:
        tables = [self.confusion, self.per_class.round(4)]
        if self.groups:
            lines = [{"nobs": each.nobs, **each._main_scores()} for each in self.groups.values()]
            labels = pd.Index(list(self.groups), name=self.by, tupleize_cols=False)
            frame = pd.DataFrame(lines, labels).round(4)
            tables.append(frame.assign(nobs=pd.to_numeric(frame["nobs"], downcast="integer")))
        return tables

    def __repr__(self) -> str:
        with pd.option_context("display.unicode.east_asian_width", True):
            tables = [each.to_string() for each in self._tables()]
        return printable("\n\n".join([self._headline(), *tables]))

    def _repr_html_(self) -> str:
        return f"<p>{self._headline()}</p>" + "".join(each.to_html() for each in self._tables())


def observed_counts(spec: Specification, rows: Rows, data: Any) -> Array:
    """Return the K x n weighted counts of new data, or of the fitted rows; NaN if missing."""
    if data is None:
        return rows().by_row(lambda chunk: chunk.counts, "evaluate")
    if spec.from_arrays or is_dask(data):
        raise MultinomialError("Test data need a fit from a formula, and must be in memory.")
    recipe = spec.recipe
    weights = recipe.selection.weights
    # Weights given as values belong to the fitted rows; a named column should be in the test too.
    named = isinstance(weights, Column) and weights.name not in spec.outside
    names = columns_of(recipe.outcome.node, *[weights] * named if weights else [])
    reader = Reader(recipe, {name: spec.templates[name] for name in names}, None)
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
# One copy of the data: the fitted rows, any test rows to take in their place, and what predicts.
_Source = tuple[Rows, Any, Predict]


def _predicted(rows: Rows, data: Any, predictions: Predict) -> Predicted:
    counts, (probs, scores) = observed_counts(rows.spec, rows, data), predictions(data)
    complete_rows(counts, probs)
    fitted = rows().rows if data is None else None
    places = np.arange(counts.shape[1]) if fitted is None else fitted
    units, groups = independent_units(rows.spec, rows, data), rows.spec.recipe.groups
    return Predicted(counts, probs, scores, units, places, groups.sampling_weights)


def _evaluation(analysis: Analysis, copies: list[Predicted], in_sample: bool) -> Evaluation:
    """With imputed data, the counts are the copies' means."""
    tables = [
        confusion_counts(copy.counts[:, copy.usable], copy.scores[:, copy.usable])
        for copy in copies
    ]
    labels, rows = analysis.spec.labels, tuple(copy.scored for copy in copies)
    frame = confusion_frame(np.mean(tables, axis=0), labels)
    table, nobs = frame.to_numpy(), float(np.mean([copy.counts.sum() for copy in rows]))
    per_class = _per_class(table.diagonal(), table.sum(axis=1), table.sum(axis=0), labels)
    loss = float(np.mean([total_log_loss(copy.counts, copy.probs) for copy in rows])) / nobs
    accuracy, outcomes = float(table.trace() / nobs), partial(Outcomes.of, analysis)
    found = Evaluation(nobs, accuracy, loss, frame, per_class)
    return replace(found, _outcomes=outcomes, _rows=rows, _in_sample=in_sample)


def _split(copy: Predicted, groups: dict[Any, Array]) -> dict[Any, Predicted]:
    """Where the groups are the clusters, a group's scores are about that cluster alone, within
    which rows are independent."""
    units = copy.units
    if isinstance(units, np.ndarray) and all(
        units[rows].min() == units[rows].max() >= 0 for rows in groups.values()
    ):
        copy = replace(copy, units=None)
    return {label: copy.take(rows) for label, rows in groups.items()}


def _evaluate(analysis: Analysis, sources: list[_Source], by: Any) -> Evaluation:
    copies = [_predicted(*source) for source in sources]
    evaluation = partial(_evaluation, analysis, in_sample=sources[0][1] is None)
    overall = evaluation(copies)
    if by is None:
        return overall
    found = [
        rows_by_group(by, rows, data, copy.usable)
        for (rows, data, _), copy in zip(sources, copies, strict=True)
    ]
    labels = shared_labels(by, found)
    if lost := int(copies[0].usable.sum()) - sum(map(len, found[0].values())):
        warn(
            f"by={by!r} is missing in {counted(lost, 'row')}, which only the overall scores count."
        )
    parts = list(map(_split, copies, found))
    groups = {label: evaluation([each[label] for each in parts]) for label in labels}
    return replace(overall, by=by, groups=groups)


def evaluate_classes(analysis: Analysis, data: Any, predictions: Predict, by: Any) -> Evaluation:
    """Score any predictions of the classes that an analysis has."""
    sources = [(analysis.rows, copy, predictions) for copy in copies_in(data, analysis.spec)]
    return _evaluate(analysis, sources, by)


def _predictions(analysis: Analysis, data: Any) -> tuple[Array, Array]:
    probs = predict(analysis, data, "probs").to_numpy().T
    return probs, probs


def _sources(analysis: Analysis, data: Any) -> list[_Source]:
    """Each imputed copy of the fitted rows has its own fit. Test rows have the pooled one."""
    if data is None:
        return [(copy.rows, None, partial(_predictions, copy)) for copy in analysis.copies]
    predictions = partial(_predictions, analysis)
    return [(analysis.rows, copy, predictions) for copy in copies_in(data, analysis.spec)]


def evaluate_fit(analysis: Analysis, data: Any, by: Any = None) -> Evaluation:
    analysis.fit.require("evaluate")
    return _evaluate(analysis, _sources(analysis, data), by)


def scored_rows(analysis: Analysis, data: Any) -> Scored:
    """Return the rows to plot."""
    analysis.fit.require("evaluate", "This plot")
    return side_by_side([_predicted(*source) for source in _sources(analysis, data)])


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
