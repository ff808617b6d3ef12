"""A frame in memory."""

import weakref
from collections.abc import Callable, Iterable
from copy import copy
from itertools import pairwise
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from multinomial.data.sparse import check_sparse_size
from multinomial.errors import MultinomialError
from multinomial.formula.digests import data_changed, digest
from multinomial.formula.frames import as_frame, as_series, column_labels, only_place
from multinomial.formula.reading import read_column, read_identifiers, read_like, read_vector
from multinomial.formula.values import ColumnValues, Value, length, take
from multinomial.numerics import as_slice
from multinomial.numerics.blocks import LocalBlocks
from multinomial.numerics.threads import in_order

T = TypeVar("T")
_MOST_CELLS_COPIED = 10**7
_LONG, _MANY = 100_000, 4
_NO_ROWS = np.empty(0, int)


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


class LocalSource:
    """A private copy of a frame, whose columns are read once each."""

    in_memory = True
    copies = 1
    # For a stored fit that has only its fitted rows: its record of their places in the data.
    origin: Any = None
    # The columns from beside the data that a pickle gave back, for the fitted rows alone.
    fitted_only: tuple[str, ...] = ()

    def __init__(self, data: Any) -> None:
        frame = as_frame(data)
        # A full copy of a large frame would double the memory. From pandas 3, copy-on-write
        # shields a shared one from all but writes to a NumPy array beneath it.
        self._shared = frame.size > _MOST_CELLS_COPIED and int(pd.__version__.split(".")[0]) >= 3
        self._digest: int | None = None
        self._users_frame = weakref.ref(frame)
        self.frame = frame.copy(deep=not self._shared)
        for place, dtype in enumerate(frame.dtypes if self._shared else ()):
            if not _is_plain(dtype):
                self.frame.isetitem(place, frame.iloc[:, place].array.copy())
        self.places = column_labels(self.frame)
        self._adopted: dict[str, Value] = {}
        self._read: dict[str, Value] = {}

    @classmethod
    def of_values(cls, table: ColumnValues, index: pd.Index | None, outside: Iterable[str]) -> Self:
        """Hold columns that have been read already. Those `outside` aren't the data's own."""
        source = cls(pd.DataFrame(index=index))
        source._adopted = dict(table.columns)
        source.places = {name: [0] for name in table.columns.keys() - set(outside)}
        return source

    def check_unchanged(self) -> None:
        if not self._shared:
            return
        columns = [own.to_numpy() for _, own in self.frame.items() if _is_plain(own.dtype)]
        columns.append(np.arange(len(self.frame)))
        # Each part costs some calls for each column, so a short frame has few.
        parts = np.linspace(0, len(self.frame), min(9, 2 + len(self.frame) // 5000)).astype(int)
        found = LocalBlocks(list(pairwise(parts))).sum(
            lambda ends: digest([own[slice(*ends)] for own in columns], ends[1] - ends[0])
        )
        if self._digest not in (None, found):
            raise data_changed()
        self._digest = found

    def is_stale(self, name: str) -> bool:
        """Say whether the user's frame has gained or changed a column since it was copied."""
        frame = self._users_frame()
        places = [] if frame is None else column_labels(frame).get(name, [])
        if frame is None or len(places) != 1:
            return False
        return name not in self.places or not frame.iloc[:, places[0]].equals(self.series(name))

    def series(self, name: str) -> pd.Series:
        return self.frame[self.frame.columns[only_place(self.places, name)]]

    def column(self, name: str) -> Value:
        if name in self._adopted:
            return self._adopted[name]
        if name not in self._read:
            self._read[name] = read_column(self.series(name), name)
        return self._read[name]

    def read_ahead(self, names: Iterable[str]) -> None:
        """Read long columns on threads, since finding the levels of text is slow.

        Take many numeric columns of one type as one array, which costs far less than look-ups.
        That may copy them, so it is not done for a large frame.
        """
        wanted = dict.fromkeys(name for name in names if name in self.places)
        kinds = self.frame.dtypes.tolist()
        n_sparse = sum(isinstance(kinds[self.places[name][0]], pd.SparseDtype) for name in wanted)
        check_sparse_size(len(self.frame), n_sparse)
        if len(self.frame) >= _LONG:
            list(in_order(self.column, list(wanted)))
        elif self.frame.size <= _MOST_CELLS_COPIED:
            by_type: dict[Any, dict[str, int]] = {}
            for name in wanted:
                if len(places := self.places[name]) == 1 and name not in self._read:
                    by_type.setdefault(kinds[places[0]], {})[name] = places[0]
            for kind, found in by_type.items():
                if len(found) >= _MANY and _is_plain(kind) and kind.kind != "b" and kind.isnative:
                    columns = self.frame.iloc[:, as_slice(list(found.values()))].to_numpy().T
                    self._read.update(zip(found, np.ascontiguousarray(columns), strict=True))

    def template(self, name: str) -> Value:
        return take(self.column(name), _NO_ROWS)

    def read_as(self, name: str, template: Value) -> None:
        self._read[name] = read_like(self.series(name), template, name)

    def imputation(self, number: int) -> "LocalSource":
        size = len(self.frame) // self.copies
        return (
            self if self.copies == 1 else _OneCopy(self, slice(number * size, (number + 1) * size))
        )

    def forked(self) -> Self:
        fork = copy(self)
        fork._adopted, fork._read = dict(self._adopted), self._read
        return fork

    def with_frame(self, frame: pd.DataFrame) -> Self:
        """Return it with more columns for the same rows, which are private already."""
        fork = self.forked()
        fork.frame, fork.places = frame, self.places | column_labels(frame)
        fork._read = {}
        return fork

    def check_range(self, name: str, values: Any) -> None:
        """Refuse a range that is far too long, before it takes any memory."""
        if isinstance(values, range) and values[2 * len(self.frame) :]:
            raise MultinomialError(f"{name.strip('()')} has more values than the data have rows.")

    def adopt(self, name: str, values: Any) -> None:
        self.check_range(name, values)
        self._keep(name, values, read_vector(values, name))

    def keep_as(self, name: str, value: Value) -> None:
        self._adopted[name] = value

    def adopt_groups(self, name: str, groups: Any) -> None:
        self.check_range(name, groups)
        if np.ndim(groups) > 1:
            raise MultinomialError(f"{name.strip('()')} must be a single column.")
        series = self.series(groups) if isinstance(groups, str) else as_series(groups)
        self._keep(name, groups, read_identifiers(series, name))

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
        self, names: Iterable[str], into: Callable[[ColumnValues], LocalBlocks[T]]
    ) -> LocalBlocks[T]:
        return into(ColumnValues({name: self.column(name) for name in names}, len(self.frame)))


class _OneCopy(LocalSource):
    """Some rows of another source, whose columns keep the levels of the whole."""

    def __init__(self, whole: LocalSource, rows: slice) -> None:
        super().__init__(whole.frame.iloc[:0])
        self.frame, self.places, self._whole, self._rows = (
            whole.frame.iloc[rows],
            whole.places,
            whole,
            rows,
        )
        self.origin = whole.origin and whole.origin.of_one(whole.copies)

    def column(self, name: str) -> Value:
        return (
            self._adopted[name]
            if name in self._adopted
            else take(self._whole.column(name), self._rows)
        )
