"""The values at which margins are taken: a grid, a list of profiles, or a value for each row."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from multinomial import limits
from multinomial.data.sample import Sample, Specification
from multinomial.effects.averaging import ByRow
from multinomial.errors import MultinomialError, unknown
from multinomial.formula.frames import as_series, is_dask
from multinomial.formula.reading import read_like
from multinomial.formula.values import (
    Factor,
    Logical,
    Value,
    as_factor,
    is_missing,
    length,
    scattered,
    take,
)

CHANGED, AS_OBSERVED = "changed", "as observed"


@dataclass(frozen=True)
class AtGrid:
    """The points of `at`: their labels under `names`, and the columns to set for each.

    A profile's label is None for a column that it leaves as it is. `by_row` has what was given for
    the columns that `ByRow` names, each with its predictor.
    """

    names: list[str]
    labels: list[tuple[Any, ...]]
    settings: list[dict[str, Any]]
    titles: list[str] | None = None
    by_row: dict[str, tuple[str, Any]] = field(default_factory=dict)

    @classmethod
    def of(cls, spec: Specification, at: Mapping[str, Any]) -> "AtGrid":
        """Make every combination of the values."""
        if math.prod(map(np.size, at.values())) > limits.GRID_POINTS:
            raise MultinomialError(f"at has more than the limit of {limits.GRID_POINTS:,} points.")
        names, axes = list(at), []
        for name, given in at.items():
            labels = list(given) if np.ndim(given) else [given]
            values = read_like(as_series(labels), spec.templates[name], name)
            if not length(values) or is_missing(values).any():
                raise MultinomialError(f"at needs values for {name!r}, none of them missing.")
            axes.append([(label, take(values, slice(i, i + 1))) for i, label in enumerate(labels)])
        points = list(product(*axes))
        return cls(
            names,
            [tuple(label for label, _ in point) for point in points],
            [{n: value for n, (_, value) in zip(names, point, strict=True)} for point in points],
        )

    @classmethod
    def on_rows(cls, sample: Sample, at: Mapping[str, Any], tag: int = 0) -> "AtGrid":
        """The same, but a column may have a value for each row, or a function that gives those."""
        check_predictors(sample, at)
        given = {n: e for n, e in at.items() if values_by_row(sample, n, e) is not None}
        grid = cls.of(sample, {name: at[name] for name in at if name not in given})
        own = {name: ByRow(f"({name} in {tag})") for name in given}
        return replace(
            grid,
            settings=[each | own for each in grid.settings],
            by_row={own[name].column: (name, each) for name, each in given.items()},
        )

    @classmethod
    def of_profiles(cls, sample: Sample, profiles: Any) -> "AtGrid":
        """Make a point of each dict in a list, or in a dict that gives them titles."""
        titled = isinstance(profiles, Mapping)
        listed = [
            {str(name): value for name, value in each.items()}
            for each in (profiles.values() if titled else profiles)
        ]
        if len(listed) > limits.GRID_POINTS:
            raise MultinomialError(f"at has more than the limit of {limits.GRID_POINTS:,} points.")
        names = list(dict.fromkeys(name for each in listed for name in each))
        points = [cls.on_rows(sample, each, at) for at, each in enumerate(listed)]
        labels = []
        for at, (each, point) in enumerate(zip(listed, points, strict=True)):
            if several := [name for name in point.names if np.ndim(each[name])]:
                raise MultinomialError(
                    f"A profile has one value for each column, or one for each row, unlike "
                    f"{several[0]!r}."
                )
            changed = CHANGED if titled or len(listed) < 3 else f"{CHANGED} ({at + 1})"
            labels.append(
                tuple(each.get(n) if n in point.names or n not in each else changed for n in names)
            )
        if not titled and len(set(labels)) < len(labels) == 2 and points[0].by_row:
            return cls.of_profiles(sample, {"1": listed[0], "2": listed[1]})
        return cls(
            names,
            labels,
            [point.settings[0] for point in points],
            list(map(str, profiles)) if titled else None,
            {key: each for point in points for key, each in point.by_row.items()},
        )


def is_profiles(at: Any) -> bool:
    members = list(at.values()) if isinstance(at, Mapping) else at
    listed = isinstance(members, list | tuple) and len(members) > 0
    return listed and all(isinstance(each, Mapping) for each in members)


def check_predictors(spec: Specification, names: Iterable[str]) -> None:
    for name in names:
        if name == spec.recipe.classes_column:
            raise MultinomialError(
                f"{name!r} names the alternatives, so it can't be set. Use without= or like=."
            )
        if name not in spec.recipe.predictors:
            raise unknown(
                "predictor", name, [n for n in spec.recipe.predictors if n in spec.templates]
            )


def values_by_row(sample: Sample, name: str, given: Any) -> Value | None:
    """Return a column for all the data if `given` has a value for each row, as `x + 10` has."""
    if callable(given):
        sample.require_local("A function in at")
        return _of_function(sample, name, given)
    as_long = (
        np.ndim(given) == 1 and len(given) == sample.dropped.total if not is_dask(given) else True
    )
    if not sample.is_local and as_long and not isinstance(given, list):
        raise MultinomialError("With a Dask frame, at takes lists of values, not columns.")
    if not sample.is_local or np.ndim(given) != 1:
        return None
    index, values = sample.source.frame.index, as_series(given)
    if len(values) not in (len(index), sample.dropped.kept):
        return None
    # A grid may happen to be as long as the data. Take distinct values as a grid if they are in a
    # list or in increasing order.
    typed_out = isinstance(given, list | tuple) or values.is_monotonic_increasing
    if values.is_unique and typed_out and not isinstance(given, pd.Series):
        return None
    expected = index if len(values) == len(index) else sample.index
    if isinstance(given, pd.Series) and not given.index.equals(expected):
        raise MultinomialError(
            f"at has a value of {name!r} for each row, but not under the data's index. Reindex "
            "it, or pass .to_numpy() to go by position."
        )
    column = read_like(values, sample.templates[name], name)
    if sample.rows is None or expected is index:
        return column
    return scattered(column, sample.rows, len(index))


def _of_function(sample: Sample, name: str, function: Callable[[pd.Series], Any]) -> Value:
    """Call a function with a column's fitted rows, and put its results in their places."""
    column = sample.table("at").columns[name]
    if isinstance(column, Factor | Logical):
        factor = as_factor(column)
        plain = pd.Index(factor.levels, tupleize_cols=False)[factor.codes].to_numpy()
    else:
        plain = np.array(column)
    try:
        found = function(pd.Series(plain, sample.index, name=name))
    except (AttributeError, KeyError) as error:
        raise MultinomialError(
            f"A function in at takes the column {name!r} itself, as in lambda x: 1.1 * x. This "
            f"one raised {error!r}."
        ) from error
    if np.ndim(found) > 1 or np.size(found) not in (1, len(plain)):
        raise MultinomialError(f"The function for {name!r} in at must give a value for each row.")
    if isinstance(found, pd.Series) and not found.index.equals(sample.index):
        raise MultinomialError(f"The function for {name!r} in at must keep the rows' index.")
    values = (
        as_series(found) if np.size(found) > 1 else pd.Series(np.ravel(found).repeat(len(plain)))
    )
    column = read_like(values, sample.templates[name], name)
    return (
        column if sample.rows is None else scattered(column, sample.rows, len(sample.source.frame))
    )
