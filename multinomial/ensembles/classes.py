"""One-vs-baseline, one-vs-rest, one-vs-one and output codes: one class for each row."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from multinomial.data.binary import binary_sample
from multinomial.data.build import build_sample, read_formula
from multinomial.data.options import DataOptions
from multinomial.data.prediction_rows import labelled
from multinomial.data.sample import Rows, Sample, class_number
from multinomial.ensembles import combining
from multinomial.ensembles.combining import given_code, random_code
from multinomial.ensembles.sets import MEMBERS, BinaryModels, fit_members, split_options
from multinomial.errors import MultinomialError, check_choice
from multinomial.fitting.settings import FIT_KEYWORDS, Settings
from multinomial.formula.callers import caller_scope
from multinomial.keywords import takes_synonyms
from multinomial.numerics import Array
from multinomial.validation import evaluation


@dataclass(frozen=True, eq=False, repr=False)
class ClassModels(
    BinaryModels,
    kind="class models",
    stores=f"{MEMBERS} sides=_sides rule=_rule by_votes=_by_votes",
):
    """Binary fits whose predictions combine into one class for each row."""

    _sides: Array
    _rule: str
    _by_votes: bool = False

    @property
    def classes(self) -> list[Any]:
        """The K class labels."""
        return list(self._rows.spec.classes)

    @property
    def code_book(self) -> pd.DataFrame:
        """Each class's side in each member: 1, -1, or 0 if its rows are left out."""
        signs = np.where(self._sides < 0, 0, 2 * self._sides - 1)
        return pd.DataFrame(signs, self.classes, list(self.members))

    @takes_synonyms()
    def predict(self, data: Any = None, which: str = "probs") -> Any:
        """Predict for new data, or for the fitted rows.

        Parameters
        ----------
        data : data frame, optional
        which : {"probs", "class", "linear", "votes"}
            Probabilities, the chosen class, each member's log-odds, or the number of
            members that favour each class.

        Returns
        -------
        DataFrame or Series
            With the index of `data`.
        """
        check_choice("value of which", which, ["probs", "class", "linear", "votes"])
        return self._combined(*self._log_odds(data), which)

    def _combined(self, log_odds: Array, index: pd.Index, which: str) -> Any:
        if which == "linear":
            return pd.DataFrame(log_odds.T, index, list(self.members))
        values = (
            combining.votes(log_odds, self._sides)
            if which == "votes"
            else combining.RULES[self._rule](log_odds, self._sides)
        )
        if which == "class" and self._by_votes:
            values = combining.votes(log_odds, self._sides) + values / 2  # probabilities break ties
        return labelled(values, index, self._rows.spec, which)

    def evaluate(self, data: Any = None, *, by: str | None = None) -> evaluation.Evaluation:
        """Score the predictions, as `MultinomialResults.evaluate` does.

        Parameters
        ----------
        data : data frame, optional
            Test rows with the outcome. The fitted rows by default.
        by : str, optional
            A column whose groups are also scored apart.
        """

        def predictions(rows: Any) -> tuple[Array, Array]:
            found = self._log_odds(rows)
            probs = self._combined(*found, "probs").to_numpy().T
            chosen = self._combined(*found, "class").cat.codes
            return probs, 1.0 * (chosen.to_numpy() == np.arange(len(probs))[:, None])

        # A member stands in for the set, with all the rows and classes.
        member = next(iter(self.members.values()))._analysis
        whole = replace(member, fit=replace(member.fit, spec=self._rows.spec), rows=self._rows)
        return evaluation.evaluate_classes(whole, data, predictions, by)


def _prepare(formula: str, data: Any, given: dict[str, Any]) -> tuple[Sample, Settings]:
    model, fit = split_options(given)
    scope = caller_scope()
    return build_sample(*read_formula(formula, data, scope, model), scope, model), fit


def _fit(
    title: str,
    sample: Sample,
    options: Settings,
    sides: dict[Any, Array],
    rule: str,
    by_votes: bool = False,
) -> ClassModels:
    def name(own: Array, side: int) -> Any:
        labels = [label for label, at in zip(sample.classes, own, strict=True) if at == side]
        if len(labels) == 1:
            return labels[0]
        rest = side == 0 and len(labels) == len(own) - 1 and "rest" not in sample.classes
        return "rest" if rest else "{" + ", ".join(map(str, labels)) + "}"

    samples = {
        key: binary_sample(sample, own, (name(own, 0), name(own, 1))) for key, own in sides.items()
    }
    matrix = np.column_stack(list(sides.values()))
    return ClassModels(
        title, Rows.of(sample), fit_members(samples, options), matrix, rule, by_votes
    )


def _pair(n_classes: int, one: int, zero: int) -> Array:
    sides = np.full(n_classes, -1)
    sides[[zero, one]] = 0, 1
    return sides


@takes_synonyms(DataOptions, FIT_KEYWORDS)
def one_vs_baseline(
    formula: str, data: Any = None, *, baseline: Any = None, **options: Any
) -> ClassModels:
    """Fit each class against the baseline on their rows alone (Begg and Gray, 1984).

    Parameters
    ----------
    formula, data, baseline, **options
        As for `multinom`.

    Returns
    -------
    ClassModels
        K - 1 members, whose log-odds combine as in the multinomial model.
    """
    sample, fit = _prepare(formula, data, options)
    classes, zero = sample.classes, class_number(baseline, sample.classes)
    sides = {label: _pair(len(classes), k, zero) for k, label in enumerate(classes) if k != zero}
    return _fit("One vs baseline", sample, fit, sides, "against_baseline")


@takes_synonyms(DataOptions, FIT_KEYWORDS)
def one_vs_rest(formula: str, data: Any = None, **options: Any) -> ClassModels:
    """Fit each class against all the others.

    Parameters
    ----------
    formula, data, **options
        As for `multinom`.

    Returns
    -------
    ClassModels
        K members, whose probabilities are divided by their sum, as in scikit-learn.
    """
    sample, fit = _prepare(formula, data, options)
    sides = dict(zip(sample.classes, np.eye(len(sample.classes), dtype=int), strict=True))
    return _fit("One vs rest", sample, fit, sides, "normalised")


@takes_synonyms(DataOptions, FIT_KEYWORDS)
def one_vs_one(
    formula: str, data: Any = None, *, combine: str = "coupling", **options: Any
) -> ClassModels:
    """Fit every pair of classes on their rows alone.

    Parameters
    ----------
    formula, data, **options
        As for `multinom`.
    combine : {"coupling", "votes"}
        How the class is chosen. Probabilities always come from pairwise coupling.

    Returns
    -------
    ClassModels
        K (K - 1) / 2 members, labelled "B vs A".
    """
    check_choice("value of combine", combine, ["coupling", "votes"])
    sample, fit = _prepare(formula, data, options)
    classes = sample.classes
    sides = {
        f"{classes[one]} vs {classes[zero]}": _pair(len(classes), one, zero)
        for zero, one in combinations(range(len(classes)), 2)
    }
    return _fit("One vs one", sample, fit, sides, "coupled", combine == "votes")


@takes_synonyms(DataOptions, FIT_KEYWORDS)
def output_codes(
    formula: str,
    data: Any = None,
    *,
    code_book: Any = None,
    n_bits: int | None = None,
    seed: int | None = None,
    **options: Any,
) -> ClassModels:
    """Give each class a binary code word, and fit one model per bit.

    Parameters
    ----------
    formula, data, **options
        As for `multinom`.
    code_book : matrix, optional
        A row per class of 0 and 1, or of -1 and 1. A frame's rows are matched by label.
    n_bits : int, optional
        The length of a random code: 10 log2(K) by default, or as many as there are splits.
    seed : int, optional
        For the random code and for the fits; 0 by default.

    Returns
    -------
    ClassModels
        A member per bit. A class's probability is in proportion to its code word's.
    """
    seeded = options.get("ridge") == "cv" or options.get("batch_size") is not None
    seeded |= options.get("cov_type") == "bootstrap"
    if code_book is not None and (n_bits is not None or (seed is not None and not seeded)):
        raise MultinomialError(
            "n_bits and seed make a random code, so leave them out with code_book."
        )
    sample, fit = _prepare(formula, data, options | ({"seed": seed} if seeded else {}))
    if code_book is None:
        book = random_code(len(sample.classes), n_bits, seed or 0)
    else:
        book = given_code(code_book, sample.classes)
    sides = {f"bit {number}": column for number, column in enumerate(book.T, start=1)}
    return _fit("Output codes", sample, fit, sides, "decoded")
