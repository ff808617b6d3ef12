"""Putting the classes of an ordinal model in their order, which is never guessed."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from multinomial.data.sample import Sample
from multinomial.errors import MultinomialError, quoted
from multinomial.formula.labels import label_key
from multinomial.formula.nodes import DataSummaries
from multinomial.formula.ordering import declared_order


def in_order(sample: Sample, order: Any) -> Sample:
    """Return the sample with its classes from the lowest to the highest."""
    recipe, classes = sample.recipe, sample.classes
    outcome, is_counts = recipe.outcome, recipe.count_columns is not None
    if order is None:
        order = classes if is_counts else declared_order(DataSummaries(sample.source), outcome.node)
    if order is None:
        raise MultinomialError(
            f"The classes of {outcome.text} are text, so their order is unknown: "
            f"{quoted(classes)}. "
            "List them from lowest to highest in order=, or make the column a Categorical."
        )
    keys = [label_key(label) for label in order]
    if len(set(keys)) < len(keys):
        raise MultinomialError(f"order lists a class twice: {quoted(order)}.")
    if lacking := [label for label in classes if label_key(label) not in keys]:
        raise MultinomialError(f"order must list every class, but lacks {quoted(lacking)}.")
    places = np.argsort([keys.index(label_key(label)) for label in classes])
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


def listed_order(order: Any) -> tuple[Any, ...] | None:
    if order is None:
        return None
    if not pd.api.types.is_list_like(order) or isinstance(order, set | frozenset | dict):
        raise MultinomialError('order must be a list of the classes, such as ["low", "high"].')
    return tuple(pd.Index(list(order), tupleize_cols=False).tolist())
