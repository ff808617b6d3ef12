"""Where columns come from: a frame in memory or, through the same methods, a cluster."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd

from multinomial.core.blocks import Blocks, LocalBlocks
from multinomial.core.threads import in_order
from multinomial.errors import MultinomialError
from multinomial.formula.reading import (
    as_frame,
    column_labels,
    only_place,
    read_column,
    read_vector,
)
from multinomial.formula.values import Factor, Table, Value, length, take

T = TypeVar("T")
_MOST_CELLS_COPIED = 10**7
_LONG = 100_000


class Source(Protocol):
    """The user's data, with any per-row values that came beside it."""

    frame: Any
    places: dict[str, list[int]]

    def template(self, name: str) -> Value:
        """Return a column with no rows, but with the levels of all the data."""

    def adopt(self, name: str, values: Any) -> None:
        """Add a column of values that aren't in the frame."""

    def adopt_groups(self, name: str, groups: Any) -> None:
        """Add a factor from identifiers of any type, or from the column with that name."""

    def split(self, names: Iterable[str], into: Callable[[Table], LocalBlocks[T]]) -> Blocks[T]:
        """Read some columns, and turn each partition of the data into blocks."""


def tables(source: Source, names: Iterable[str]) -> Blocks[Table]:
    """Return some columns, a whole partition to a block."""
    return source.split(names, lambda table: LocalBlocks([table]))


class LocalSource:
    """A private copy of a frame, whose columns are read once each."""

    def __init__(self, data: Any) -> None:
        frame = as_frame(data)
        # From pandas 3, copy-on-write shields a shallow copy from all but writes to a raw
        # array underneath. That must do where a full copy would double the memory.
        shallow = frame.size > _MOST_CELLS_COPIED and int(pd.__version__.split(".")[0]) >= 3
        self.frame = frame.copy(deep=not shallow)
        self.places = column_labels(self.frame)
        self._adopted: dict[str, Value] = {}
        self._read: dict[str, Value] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_read": {}}

    def series(self, name: str) -> pd.Series:
        return self.frame[self.frame.columns[only_place(self.places, name)]]

    def column(self, name: str) -> Value:
        if name in self._adopted:
            return self._adopted[name]
        if name not in self._read:
            self._read[name] = read_column(self.series(name), name)
        return self._read[name]

    def read_ahead(self, names: Iterable[str]) -> None:
        """Read long columns on threads, since finding the levels of text is slow."""
        if len(self.frame) >= _LONG:
            list(in_order(self.column, [n for n in dict.fromkeys(names) if n in self.places]))

    def template(self, name: str) -> Value:
        return take(self.column(name), np.empty(0, int))

    def adopt(self, name: str, values: Any) -> None:
        if name not in self._adopted:
            self._keep(name, values, read_vector(values, name))

    def adopt_groups(self, name: str, groups: Any) -> None:
        if np.ndim(groups) > 1:
            raise MultinomialError(f"{name.strip('()')} must be a single column.")
        series = self.series(groups) if isinstance(groups, str) else pd.Series(groups)
        codes, levels = pd.factorize(without_blanks(series))
        self._keep(name, groups, Factor(codes, tuple(levels.tolist())))

    def _keep(self, name: str, given: Any, value: Value) -> None:
        shown, index = name.strip("()"), self.frame.index
        if length(value) != len(index):
            raise MultinomialError(
                f"{shown} has {length(value):,} values, but the data have {len(index):,} rows."
            )
        own = given.index if isinstance(given, pd.Series | pd.DataFrame) else index
        if not own.equals(index) and own.isin(index).all() and index.isin(own).all():
            raise MultinomialError(
                f"{shown} has the data's index in another order. Rows go by position: "
                "reindex it to match by label, or pass .to_numpy() to keep its order."
            )
        self._adopted[name] = value

    def split(
        self, names: Iterable[str], into: Callable[[Table], LocalBlocks[T]]
    ) -> LocalBlocks[T]:
        return into(Table({name: self.column(name) for name in names}, len(self.frame)))


def without_blanks(series: pd.Series) -> pd.Series:
    """Make empty text missing."""
    return series.mask(series.isin([""])) if series.dtype.kind == "O" else series
