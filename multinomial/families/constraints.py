"""Linear equalities among a multinomial model's coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from multinomial.errors import MultinomialError, listing
from multinomial.numerics import Array
from multinomial.numerics.basis import Basis
from multinomial.numerics.restriction import Restriction


@dataclass(frozen=True)
class Constraint:
    """A weighted sum of coefficients, as (class, column, weight), and its value.

    `text` is against `baseline`. That has its weight too, so the meaning holds against any other.
    `alike` has the first model's terms that read the same columns of the data as its own do.
    """

    text: str
    weights: tuple[tuple[Any, str, float], ...]
    value: float
    baseline: Any
    alike: tuple[tuple[str, ...], ...] = ()


def restriction_of(
    constraints: Sequence[Constraint],
    classes: tuple[Any, ...],
    columns: tuple[str, ...],
    basis: Basis,
) -> Restriction:
    contrasts = np.zeros((len(constraints), len(classes), len(columns)))
    for contrast, each in zip(contrasts, constraints, strict=True):
        for label, column, weight in each.weights:
            contrast[classes.index(label), columns.index(column)] = weight
        if contrast[:, ~basis.kept].any():
            raise MultinomialError(f"The constraint {each.text} is on an aliased column.")
    kept = _independent(contrasts.reshape(len(contrasts), -1), constraints)
    fixed, upper = linalg.qr(basis.working_contrasts(contrasts[kept]).T, mode="economic")
    values = [constraints[at].value for at in kept]
    return Restriction(fixed, fixed @ linalg.solve_triangular(upper, values, "T"))


def _independent(rows: Array, constraints: Sequence[Constraint]) -> list[int]:
    """Return the places of those that earlier ones don't imply, and refuse any they contradict."""
    rows, values = rows[:, rows.any(axis=0)], np.array([each.value for each in constraints])
    sizes = np.linalg.norm(rows, axis=1)
    rows, values = rows / sizes[:, None], values / sizes
    if np.linalg.matrix_rank(rows) == len(rows):
        return list(range(len(rows)))
    kept = [0]
    for at in range(1, len(rows)):
        weights = linalg.lstsq(rows[kept].T, rows[at])[0]
        if np.linalg.norm(rows[at] - weights @ rows[kept]) > 1e-12:
            kept.append(at)
        elif abs(values[at] - weights @ values[kept]) > 1e-10 * np.abs(values[: at + 1]).max():
            involved = [*np.array(kept)[np.abs(weights) > 1e-10], at]
            raise MultinomialError(
                "The constraints contradict each other: "
                f"{listing((constraints[each].text for each in involved), 10)}."
            )
    return kept
