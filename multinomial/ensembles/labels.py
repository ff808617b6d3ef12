"""Multi-label models: classes that don't exclude one another."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from multinomial.data.build import build_sample, read_formula
from multinomial.data.options import DataOptions
from multinomial.data.rebuild import rebuild_sample
from multinomial.data.sample import Rows
from multinomial.data.sources.imputed import copies_in
from multinomial.ensembles.sets import MEMBERS, BinaryModels, fit_members, split_options
from multinomial.errors import MultinomialError, check_choice, check_fraction, quoted
from multinomial.fitting.settings import FIT_KEYWORDS
from multinomial.formula.callers import caller_scope
from multinomial.formula.tree import Call, Name, text_of
from multinomial.keywords import takes_synonyms
from multinomial.output.printouts import Equation
from multinomial.validation import evaluation

_NO_AND_YES = [("0", "1"), ("0.0", "1.0"), ("false", "true"), ("no", "yes"), ("n", "y")]


@dataclass(frozen=True, eq=False, repr=False)
class LabelModels(BinaryModels, kind="label models", stores=MEMBERS):
    """One independent binary fit for each label."""

    @property
    def labels(self) -> list[str]:
        """The labels' names."""
        return list(self.members)

    @property
    def loss(self) -> float:
        """The sum of the labels' binary cross-entropies, per observation."""
        return -sum(fit.llf for fit in self.members.values()) / self.nobs

    def _heading(self, key: Any, equation: Equation) -> str:
        return f"{key}: {equation.heading}"

    @takes_synonyms()
    def predict(self, data: Any = None, which: str = "probs", threshold: float = 0.5) -> Any:
        """Predict for new data, or for the fitted rows.

        Parameters
        ----------
        data : data frame, optional
        which : {"probs", "class", "sets", "linear"}
            Probabilities, which need not sum to 1; True or False for each label; each
            row's set of labels; or log-odds.
        threshold : float
            A label is predicted where its probability is above this.

        Returns
        -------
        DataFrame or Series
            With the index of `data`, and a column per label unless `which="sets"`.
        """
        check_choice("value of which", which, ["probs", "class", "sets", "linear"])
        check_fraction("threshold", threshold)
        log_odds, index = self._log_odds(data)
        values = log_odds if which == "linear" else special.expit(log_odds)
        frame = pd.DataFrame(values.T, index, self.labels)
        if which in ("probs", "linear"):
            return frame
        if which == "class":
            chosen = frame > threshold
            return (
                chosen.astype("boolean").mask(frame.isna())
                if frame.isna().any(axis=None)
                else chosen
            )
        names = np.array(self.labels, object)
        sets = [None if np.isnan(row).any() else set(names[row > threshold]) for row in values.T]
        return pd.Series(sets, index, object)

    def evaluate(self, data: Any = None, threshold: float = 0.5) -> evaluation.Evaluation:
        """Score the predictions, with Hamming loss and exact match.

        Parameters
        ----------
        data : data frame, optional
            Test rows with the labels. The fitted rows by default.
        threshold : float
            As for `predict`.
        """
        copies = copies_in(data, self._rows.spec)
        # Each of a person's M imputed copies counts as 1 / M.
        counts = [
            np.hstack([evaluation.observed_counts(own.spec, own.rows, copy) for copy in copies])
            for own in (fit._analysis for fit in self.members.values())
        ]
        probs = np.vstack([self.predict(copy, threshold=threshold) for copy in copies]).T
        return evaluation.evaluate_labels(
            np.array(counts) / len(copies), probs, probs > threshold, pd.Index(self.labels)
        )


@takes_synonyms(DataOptions, FIT_KEYWORDS)
def multilabel(formula: str, data: Any = None, **options: Any) -> LabelModels:
    """Fit one binary model for each label, all on the same rows.

    Parameters
    ----------
    formula : str
        Such as "cbind(cat, dog, mouse) ~ .". Each label is 0 or 1, logical, or no or yes.
    data, **options
        As for `multinom`.

    Returns
    -------
    LabelModels
    """
    model, fit = split_options(options)
    scope = caller_scope()
    source, whole = read_formula(formula, data, scope, model)
    if (
        not isinstance(whole.response, Call)
        or whole.response.function != "cbind"
        or not whole.response.arguments
    ):
        raise MultinomialError('List the labels with cbind, as in "cbind(cat, dog) ~ .".')
    labels = {
        key or (label.name if isinstance(label, Name) else text_of(label)): label
        for key, label in whole.response.arguments
    }
    if len(labels) < len(whole.response.arguments):
        raise MultinomialError("A label is listed twice.")
    if both := [text_of(label) for label in labels.values() if text_of(label) in whole.variables]:
        raise MultinomialError(f"The label {both[0]} is also among the predictors. Remove it.")
    first = build_sample(
        source,
        replace(whole, response=next(iter(labels.values()))),
        scope,
        model,
        list(labels.values()),
    )
    samples = {
        name: rebuild_sample(
            first, replace(whole, response=label), scope, earlier=first.recipe.selection.required
        )
        for name, label in labels.items()
    }
    for name, sample in samples.items():
        if tuple(str(level).lower() for level in sample.classes) not in _NO_AND_YES:
            raise MultinomialError(
                f"The label {name!r} has the values {quoted(sample.classes)}. It must be 0 or 1, "
                f"or a condition such as cbind({name} = {name} == {sample.classes[-1]!r}, ...)."
            )
    return LabelModels(
        "Multi-label", Rows.of(replace(first, formula=whole)), fit_members(samples, fit)
    )
