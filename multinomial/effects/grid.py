"""The values at which margins are taken: a grid, a list of profiles, or a value for each row."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from multinomial import limits
from multinomial.data.sample import Sample, Specification
from multinomial.errors import MultinomialError, unknown
from multinomial.formula.frames import as_series, is_dask
from multinomial.formula.reading import read_like
from multinomial.formula.values import Value, is_missing, length, scattered, take


@dataclass(frozen=True)
class AtGrid:
    """The points of `at`: their labels under `names`, and the columns to set for each.

    A profile's label is None for a column that it leaves as it is.
    """

    names: list[str]
    labels: list[tuple[Any, ...]]
    settings: list[dict[str, Value]]
    titles: list[str] | None = None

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
    def of_profiles(cls, spec: Specification, profiles: Any) -> "AtGrid":
        """Make a point of each dict in a list, or in a dict that gives them titles."""
        titled = isinstance(profiles, Mapping)
        listed = [
            {str(name): value for name, value in each.items()}
            for each in (profiles.values() if titled else profiles)
        ]
        if len(listed) > limits.GRID_POINTS:
            raise MultinomialError(f"at has more than the limit of {limits.GRID_POINTS:,} points.")
        names = list(dict.fromkeys(name for each in listed for name in each))
        check_predictors(spec, names)
        if several := [name for each in listed for name, value in each.items() if np.ndim(value)]:
            raise MultinomialError(
                f"A profile has one value for each column, unlike {several[0]!r}."
            )
        return cls(
            names,
            [tuple(each.get(name) for name in names) for each in listed],
            [cls.of(spec, each).settings[0] for each in listed],
            list(map(str, profiles)) if titled else None,
        )


def is_profiles(at: Any) -> bool:
    members = list(at.values()) if isinstance(at, Mapping) else at
    listed = isinstance(members, list | tuple) and len(members) > 0
    return listed and all(isinstance(each, Mapping) for each in members)


def check_predictors(spec: Specification, names: Iterable[str]) -> None:
    for name in names:
        if name not in spec.recipe.predictors:
            raise unknown("predictor", name, spec.recipe.predictors)


def values_by_row(sample: Sample, name: str, given: Any) -> Value | None:
    """Return a column for all the data if `given` has a value for each row, as `x + 10` has."""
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
