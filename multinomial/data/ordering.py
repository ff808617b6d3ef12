"""Putting the classes of an ordinal model in their order, which is never guessed."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from multinomial.data.sample import Rows, RowsNotStored, Sample
from multinomial.errors import MultinomialError, quoted
from multinomial.formula.factors import to_factor
from multinomial.formula.labels import label_key
from multinomial.formula.nodes import Apply, Column, DataSummaries
from multinomial.formula.ordering import RECODINGS, declared_order
from multinomial.formula.values import as_factor


def with_ordered_classes(sample: Sample, order: Any, evenly_spaced: bool) -> Sample:
    """Return the sample with its classes from the lowest to the highest.

    If the model takes them as `evenly_spaced`, none may be absent from among the others.
    """
    recipe, classes = sample.recipe, sample.classes
    outcome, is_counts = recipe.outcome, recipe.count_columns is not None
    if not (given := order is not None):
        order = classes if is_counts else declared_order(DataSummaries(sample.source), outcome.node)
    if order is None or (not given and _is_merely_sorted(sample)):
        raise MultinomialError(
            f"The classes of {outcome.text} are text, so their order is unknown: "
            f"{quoted(classes)}. "
            "List them from lowest to highest in order=, or make the column an ordered Categorical."
        )
    keys = [label_key(label) for label in order]
    if len(set(keys)) < len(keys):
        raise MultinomialError(f"order lists a class twice: {quoted(order)}.")
    if lacking := [label for label in classes if label_key(label) not in keys]:
        raise MultinomialError(f"order must list every class, but lacks {quoted(lacking)}.")
    ranks = [keys.index(label_key(label)) for label in classes]
    if evenly_spaced and (absent := sorted(set(range(min(ranks), max(ranks))) - set(ranks))):
        raise MultinomialError(
            f"Class {quoted(order[at] for at in absent)} has no rows, so an adjacent-category "
            "model "
            "would count two steps as one. If that is meant, leave it out of order=."
        )
    places = np.argsort(ranks)
    if (places == np.arange(len(places))).all():
        return sample
    if is_counts:
        raise MultinomialError("Put the columns of cbind() in order, from the lowest class.")
    old = np.arange(len(classes)) if outcome.recode is None else outcome.recode
    recode = np.where(old < 0, -1, np.argsort(places)[old])
    outcome = replace(outcome, levels=tuple(classes[at] for at in places), recode=recode)
    return replace(
        sample, recipe=replace(recipe, outcome=outcome), class_totals=sample.class_totals[places]
    )


def has_order(rows: Rows) -> bool:
    """Say whether the classes stand in an order of their own, and not in the alphabet's."""
    spec = rows.spec
    if all(isinstance(label, Real) for label in spec.classes):
        return list(spec.classes) == sorted(spec.classes)
    if spec.recipe.classes_column is not None:
        return False
    try:
        return with_ordered_classes(rows(), None, False).classes == spec.classes
    except RowsNotStored:
        raise
    except MultinomialError:
        return False


def _is_merely_sorted(sample: Sample) -> bool:
    """Say whether the outcome is a Categorical of text that `astype("category")` put in order."""
    node = sample.recipe.outcome.node
    while isinstance(node, Apply) and node.function in RECODINGS:
        if node.function is to_factor and not node.state[1]:  # the formula lists the levels
            return False
        node = node.operands[0]
    dtype = sample.source.frame.dtypes.get(node.name) if isinstance(node, Column) else None
    if not isinstance(dtype, pd.CategoricalDtype) or dtype.ordered:
        return False
    labels = list(as_factor(DataSummaries(sample.source).template(node)).levels)
    return all(isinstance(label, str) for label in labels) and labels == sorted(labels)


def listed_order(order: Any) -> tuple[Any, ...] | None:
    if order is None:
        return None
    if not pd.api.types.is_list_like(order) or isinstance(order, set | frozenset | dict):
        raise MultinomialError('order must be a list of the classes, such as ["low", "high"].')
    return tuple(pd.Index(list(order), tupleize_cols=False).tolist())
