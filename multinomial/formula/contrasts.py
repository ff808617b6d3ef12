"""How a factor's levels become columns."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from multinomial.errors import MultinomialError, unknown
from multinomial.formula.labels import label_key, label_text
from multinomial.numerics import Array

_NAMES = {
    "treatment": "treatment",
    "sas": "last",
    "sum": "sum",
    "helmert": "helmert",
    "poly": "poly",
    "polynomial": "poly",
    "diff": "diff",
}
_MOST_POLYNOMIAL_LEVELS = 20


@dataclass(frozen=True)
class Treatment:
    """A dummy for every level but the reference, which is a label or else a position."""

    reference: Any = None


@dataclass(frozen=True)
class Sum:
    """Sum-to-zero contrasts, with no column for one level: the last by default."""

    omit: Any = None


@dataclass(frozen=True)
class Coding:
    """How a factor becomes columns, and the suffixes of their names.

    It has a levels x columns `matrix`, or else a dummy for every level but `reference`.
    """

    suffixes: tuple[str, ...]
    matrix: Array | None = None
    reference: int | None = None


def contrast_name(name: str) -> str | None:
    """Read "sum", "Sum" or "contr.sum"."""
    return _NAMES.get(name.removeprefix("contr.").lower())


def dummies(levels: tuple[Any, ...], reference: int | None) -> Coding:
    kept = [level for place, level in enumerate(levels) if place != reference]
    return Coding(tuple(map(label_text, kept)), reference=reference)


def place_of(level: Any, levels: tuple[Any, ...], first: int | None) -> int:
    """Find a level by its label, or else by its position counted from `first`, 0 or 1.

    Counting from 0, a negative position is from the end. With None, only labels are accepted.
    """
    keys = [label_key(each) for each in levels]
    if label_key(level) in keys:
        return keys.index(label_key(level))
    whole = isinstance(level, int | float) and level % 1 == 0
    if first is not None and whole and -len(levels) * (1 - first) <= level - first < len(levels):
        return int(level - first) % len(levels)
    raise unknown("level", level, levels)


def own_contrast(contrast: Any) -> Any:
    """Copy a contrast into a form that pickles, which patsy's objects don't."""
    if isinstance(contrast, type) and hasattr(contrast, "code_without_intercept"):
        contrast = contrast()
    if not type(contrast).__module__.startswith("patsy"):
        return deepcopy(contrast)
    kind = type(contrast).__name__
    if kind == "ContrastMatrix":
        return pd.DataFrame(contrast.matrix, columns=contrast.column_suffixes, copy=True)
    if getattr(contrast, "scores", None) is not None:
        raise MultinomialError("For polynomial contrasts with scores, pass their matrix.")
    if kind == "Treatment":
        return Treatment(contrast.reference)
    return Sum(contrast.omit) if kind == "Sum" else kind


def coding_for(contrast: Any, levels: tuple[Any, ...], all_levels: tuple[Any, ...]) -> Coding:
    """Code the levels that have rows, by a contrast's name, object or matrix."""

    def place(level: Any) -> int:
        found = all_levels[place_of(level, all_levels, 0)]
        if found not in levels:
            raise MultinomialError(f"the level {found!r} has no fitted rows")
        return levels.index(found)

    if contrast is None or isinstance(contrast, Treatment):
        reference = getattr(contrast, "reference", None)
        return dummies(levels, 0 if reference is None else place(reference))
    if isinstance(contrast, Sum):
        omitted = len(levels) - 1 if contrast.omit is None else place(contrast.omit)
        return _matrix_coding(np.insert(np.eye(len(levels) - 1), omitted, -1, axis=0), levels)
    if isinstance(contrast, str):
        return _named_coding(contrast, levels)
    if hasattr(contrast, "code_without_intercept"):
        contrast = own_contrast(contrast.code_without_intercept(list(levels)))
    return _matrix_coding(contrast, levels)


def _named_coding(name: str, levels: tuple[Any, ...]) -> Coding:
    kind = contrast_name(name)
    if kind is None:
        raise unknown("contrast", name, ["treatment", "sum", "helmert", "poly"])
    if kind in ("treatment", "last"):
        return dummies(levels, 0 if kind == "treatment" else len(levels) - 1)
    if kind == "poly" and len(levels) > _MOST_POLYNOMIAL_LEVELS:
        raise MultinomialError(
            f"polynomial contrasts are inexact beyond {_MOST_POLYNOMIAL_LEVELS} levels; "
            "use poly() on level numbers"
        )
    from formulaic.transforms.contrasts import ContrastsRegistry

    matrix = getattr(ContrastsRegistry, kind)().get_coding_matrix(list(range(len(levels))))
    suffixes = [str(place) for place in range(1, len(levels))]
    if kind == "poly":
        suffixes = [".L", ".Q", ".C", *(f"^{s}" for s in suffixes[3:])][: len(suffixes)]
    return Coding(tuple(suffixes), np.asarray(matrix, float))


def _matrix_coding(contrast: Any, levels: tuple[Any, ...]) -> Coding:
    try:
        frame = pd.DataFrame(contrast).astype(float)
    except (TypeError, ValueError):
        raise MultinomialError("a contrast must be a name or a matrix of numbers") from None
    if len(frame) != len(levels) or not 0 < frame.shape[1] < len(levels):
        raise MultinomialError(
            f"its contrast matrix must have a row for each of its {len(levels)} levels and "
            f"fewer columns than that, but is {frame.shape[0]} x {frame.shape[1]}"
        )
    if not isinstance(frame.index, pd.RangeIndex):
        frame = frame.iloc[[place_of(level, tuple(frame.index), None) for level in levels]]
    if not np.isfinite(frame.to_numpy()).all():
        raise MultinomialError("its contrast matrix has missing or infinite values")
    named = not isinstance(frame.columns, pd.RangeIndex)
    suffixes = frame.columns if named else range(1, frame.shape[1] + 1)
    return Coding(tuple(map(str, suffixes)), frame.to_numpy(copy=True))
