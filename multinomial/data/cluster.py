"""Dask frames. Workers read their own partitions, and send back only sums."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import cloudpickle
import numpy as np
import pandas as pd
from dask.base import compute
from dask.delayed import delayed

from multinomial import progress
from multinomial.core.blocks import Blocks, LocalBlocks, add
from multinomial.core.threads import one_blas_thread
from multinomial.errors import MultinomialError
from multinomial.formula.reading import (
    column_labels,
    common_template,
    only_place,
    read_column,
    read_like,
)
from multinomial.formula.source import without_blanks
from multinomial.formula.values import Factor, Table, Value, is_missing, take

T = TypeVar("T")
R = TypeVar("R")
_FAN_IN = 8


def _sum_partition(job: bytes, partition: pd.DataFrame) -> Any:
    """Return a partition's sum, or None if it has no rows to fit."""
    if not len(partition):
        return None
    split, function, combine = cloudpickle.loads(job)
    blocks = split(partition)
    # Dask's own threads fill the cores, so blocks and BLAS each take one.
    with one_blas_thread():
        total = None
        for item in blocks.items:
            result = function(blocks.make(item))
            total = result if total is None else combine(total, result)
    return total


def _combine_parts(job: bytes, *parts: Any) -> Any:
    combine = cloudpickle.loads(job)[2]
    total = None
    for part in parts:
        if part is not None:
            # `combine` may write into its left side, and a task can run twice.
            total = deepcopy(part) if total is None else combine(total, part)
    return total


@dataclass(frozen=True)
class DaskBlocks(Blocks[T]):
    """Blocks that are made again from their partitions for every sum."""

    partitions: list[Any]
    split: Callable[[pd.DataFrame], LocalBlocks[T]]

    def map(self, function: Callable[[T], R]) -> "DaskBlocks[R]":
        split = self.split
        return DaskBlocks(self.partitions, lambda partition: split(partition).map(function))

    def cache(self) -> "DaskBlocks[T]":
        return self  # the data may not fit in the workers' memory

    def sum(self, function: Callable[[T], R], combine: Callable[[R, R], R] = add) -> R:
        job = delayed(cloudpickle.dumps((self.split, function, combine)), traverse=False)
        parts = [delayed(_sum_partition)(job, partition) for partition in self.partitions]
        while len(parts) > 1:
            groups = [parts[at : at + _FAN_IN] for at in range(0, len(parts), _FAN_IN)]
            parts = [delayed(_combine_parts)(job, *group) for group in groups]
        (total,) = compute(parts[0])
        progress.advance()
        if total is None:
            raise MultinomialError("The data have no rows.")
        return total


def _read_groups(levels: pd.Index, column: pd.Series) -> Factor:
    return Factor(levels.get_indexer(pd.Index(column)), ())


class DaskSource:
    """A Dask frame, with each column's type and levels taken from all its partitions."""

    def __init__(self, frame: Any) -> None:
        if not hasattr(frame, "columns") or not hasattr(frame, "to_delayed"):
            raise MultinomialError(f"The data must be a data frame, not {type(frame).__name__}.")
        self.frame = frame.copy()
        self.places = column_labels(frame)
        self._templates: dict[str, Value] = {}
        self._readers: dict[str, tuple[Any, Callable[[pd.Series], Value]]] = {}

    def _label(self, name: str) -> Any:
        return self.frame.columns[only_place(self.places, name)]

    def _partitions(self, labels: Iterable[Any]) -> list[Any]:
        try:
            return self.frame[list(dict.fromkeys(labels))].to_delayed()
        except (KeyError, ValueError):
            # Dask's optimiser fails to push a choice of columns through categorize().
            return self.frame.to_delayed()

    def _series(self, label: Any) -> DaskBlocks[pd.Series]:
        return DaskBlocks(self._partitions([label]), lambda part: LocalBlocks([part[label]]))

    def template(self, name: str) -> Value:
        if name not in self._templates:
            label = self._label(name)
            self._templates[name] = self._find_template(name, label)
            self._readers[name] = (
                label,
                partial(read_like, template=self._templates[name], name=name),
            )
        return self._templates[name]

    def _find_template(self, name: str, label: Any) -> Value:
        dtype = self.frame.dtypes[label]
        if dtype.kind in "biuf":
            return read_column(pd.Series([], dtype=dtype), name)

        def found(column: pd.Series) -> list[Value]:
            value = read_column(column, name)
            return [] if is_missing(value).all() else [take(value, np.empty(0, int))]

        def merge(left: list[Value], right: list[Value]) -> list[Value]:
            return [common_template(left[0], right[0], name)] if left and right else left + right

        return next(iter(self._series(label).sum(found, merge)), np.empty(0))

    def adopt(self, name: str, values: Any) -> None:
        raise MultinomialError(
            f"With a Dask frame, {name.strip('()')} must be the name of one of its columns."
        )

    def adopt_groups(self, name: str, groups: Any) -> None:
        if not isinstance(groups, str):
            self.adopt(name, groups)
        label = self._label(groups)
        levels = self._series(label).sum(
            lambda column: pd.Index(without_blanks(column).dropna().unique().tolist()),
            lambda left, right: left.append(right).unique(),
        )
        self._templates[name] = Factor(np.empty(0, int), tuple(levels.tolist()))
        self._readers[name] = label, partial(_read_groups, levels)

    def reader(self, names: Iterable[str]) -> Callable[[pd.DataFrame], Table]:
        """Return the function that reads some columns from a partition."""
        readers = {}
        for name in names:
            self.template(name)
            readers[name] = self._readers[name]
        return lambda part: Table(
            {name: read(part[label]) for name, (label, read) in readers.items()}, len(part)
        )

    def split(self, names: Iterable[str], into: Callable[[Table], LocalBlocks[T]]) -> DaskBlocks[T]:
        names = list(names)
        read = self.reader(names)
        partitions = self._partitions(self._readers[name][0] for name in names)
        return DaskBlocks(partitions, lambda part: into(read(part)))
