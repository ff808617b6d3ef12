"""Where columns come from: a frame in memory or, through the same methods, a cluster."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol, Self, TypeVar

from multinomial.formula.values import ColumnValues, Value
from multinomial.numerics.blocks import Blocks, LocalBlocks

T = TypeVar("T")


class Source(Protocol):
    """The user's data, with any per-row values that came beside it."""

    in_memory: bool
    # The number of imputed copies of the data, which stand one after another.
    copies: int
    frame: Any
    places: dict[str, list[int]]

    @property
    def origin(self) -> Any:
        """Where the rows came from, which decides what a pickle keeps."""

    def series(self, name: str) -> Any:
        """Return a column as the user gave it."""

    def template(self, name: str) -> Value:
        """Return a column with no rows, but with the levels of all the data."""

    def read_as(self, name: str, template: Value) -> None:
        """Read a column with the type and levels that it had in a fit."""

    def imputation(self, number: int) -> "Source":
        """Return one of the copies, counted from 0."""

    def forked(self) -> Self:
        """Return the same data, to which columns can be added without reaching this source."""

    def adopt(self, name: str, values: Any, /) -> None:
        """Add or replace a column, with values that aren't in the frame."""

    def keep_as(self, name: str, value: Value) -> None:
        """Add or replace a column that has been read already."""

    def adopt_groups(self, name: str, groups: Any) -> None:
        """Add a factor from identifiers of any type, or from the column with that name."""

    def check_unchanged(self) -> None:
        """Refuse data that differ from what they were at the first call."""

    def split(
        self, names: Iterable[str], into: Callable[[ColumnValues], LocalBlocks[T]]
    ) -> Blocks[T]:
        """Read some columns, and turn each partition of the data into blocks."""


def tables(source: Source, names: Iterable[str]) -> Blocks[ColumnValues]:
    """Return some columns, a whole partition to a block."""
    return source.split(names, lambda table: LocalBlocks([table]))
