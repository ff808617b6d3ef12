"""What `outcomes=` asks for: weighted sums of the classes' probabilities."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from multinomial.data.ordering import has_order
from multinomial.data.sample import Specification, class_number
from multinomial.errors import MultinomialError, listing, quoted
from multinomial.formula.labels import label_text
from multinomial.inference.analysis import Analysis
from multinomial.numerics import Array

AT_MOST, MEAN = "≤ ", "mean"


@dataclass(frozen=True)
class Outcomes:
    """J labels, their J x K weights, and what a reader must be told of them."""

    labels: pd.Index
    weights: Array
    notes: tuple[str, ...] = ()
    are_probabilities: bool = True

    @classmethod
    def of(cls, analysis: Analysis, given: Any, spec: Specification | None = None) -> "Outcomes":
        """`spec` has the classes, if those may not be the fitted ones."""
        if spec is None and given is not None:
            analysis.fit.require("outcomes")
        spec = spec or analysis.spec
        identity, texts = np.eye(len(spec.classes)), [label_text(each) for each in spec.classes]
        if given is None:
            return cls(spec.labels, identity)
        if isinstance(given, str) and given in ("cumulative", MEAN):
            if spec.classes != analysis.spec.classes:
                raise MultinomialError(f'outcomes="{given}" is for the fitted classes. Use a dict.')
            return cls._in_order(analysis, given, texts)
        if not isinstance(given, Mapping):
            chosen = _numbers(spec.classes, given)
            return cls(spec.labels[chosen], identity[chosen])
        if not given:
            raise MultinomialError("outcomes is empty.")
        rows, notes = [], []
        for name, members in given.items():
            chosen = _numbers(spec.classes, members)
            if isinstance(members, Mapping):
                rows.append(_scores(name, members) @ identity[chosen])
                said = (f"{texts[k]} = {rows[-1][k]:g}" for k in chosen)
                notes.append(f"{name}: the mean score, with {listing(said, 20)}.")
            else:
                rows.append(identity[chosen].sum(axis=0))
                either = listing((texts[k] for k in chosen), 20, last="or")
                if len(chosen) > 1:
                    notes.append(f"{name}: either {either}.")
                elif either != name:
                    notes.append(f"{name}: {either}.")
            if not np.ptp(rows[-1]):
                raise MultinomialError(
                    f"The outcome {name!r} is the same for every class, so it never varies."
                )
        labels = pd.Index(list(given), tupleize_cols=False)
        return cls(labels, np.array(rows), tuple(notes), bool(np.isin(rows, (0, 1)).all()))

    @classmethod
    def _in_order(cls, analysis: Analysis, word: str, texts: list[str]) -> "Outcomes":
        classes = analysis.spec.classes
        are_numbers = all(isinstance(each, Real) for each in classes)
        if word == MEAN and are_numbers:
            return cls(pd.Index([MEAN]), np.array([classes], float), (), False)
        if not analysis.fit.parameters.is_ordered and not has_order(analysis.rows):
            raise MultinomialError(
                f'outcomes="{word}" needs classes in order, and that of {quoted(classes)} is '
                "unknown. Make the outcome an ordered Categorical, or list each sum in a dict."
            )
        if word != MEAN:
            labels = pd.Index([AT_MOST + text for text in texts[:-1]])
            return cls(labels, np.tri(len(classes) - 1, len(classes)))
        note = f"The mean scores the classes from 1 ({texts[0]}) to {len(texts)} ({texts[-1]})."
        return cls(pd.Index([MEAN]), 1.0 + np.arange(len(classes))[None], (note,), False)


def variation(weights: Array, probabilities: Array) -> Array:
    """Return each outcome's variance in each row, as a share of its squared range: P (1 - P)."""
    scaled = (weights - weights.min(axis=1, keepdims=True)) / np.ptp(weights, axis=1)[:, None]
    return scaled**2 @ probabilities - (scaled @ probabilities) ** 2


def _numbers(classes: tuple[Any, ...], given: Any) -> list[int]:
    labels = list(given) if pd.api.types.is_list_like(given) else [given]
    if any(label is None for label in labels):
        raise MultinomialError("outcomes has None in place of a class.")
    found = [class_number(label, classes, "class in outcomes") for label in labels]
    if not found or len(set(found)) < len(found):
        raise MultinomialError(
            f"outcomes must list one class or more, each once, not {quoted(labels) or 'none'}."
        )
    return found


def _scores(name: Any, given: Mapping[Any, Any]) -> Array:
    if not all(isinstance(each, Real) and np.isfinite(float(each)) for each in given.values()):
        raise MultinomialError(f"The scores of the outcome {name!r} must be finite numbers.")
    return np.array(list(given.values()), float)
