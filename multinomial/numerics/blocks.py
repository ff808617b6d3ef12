"""The one way that solvers see data: sum a function over blocks of rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from multinomial import progress
from multinomial.numerics.threads import in_order

T = TypeVar("T", covariant=True)
R = TypeVar("R")


def add(left: Any, right: Any) -> Any:
    """Add two results, field by field if they are tuples. May reuse `left`."""
    if isinstance(left, tuple):
        return tuple(add(a, b) for a, b in zip(left, right, strict=True))
    left += right
    return left


class Blocks(ABC, Generic[T]):
    """Blocks of rows, in this process or on a cluster."""

    @abstractmethod
    def map(self, function: Callable[[T], R]) -> "Blocks[R]":
        """Transform each block, lazily."""

    @abstractmethod
    def cache(self) -> "Blocks[T]":
        """Compute the blocks once and keep them, where memory is known to allow it."""

    @abstractmethod
    def sum(self, function: Callable[[T], R], combine: Callable[[R, R], R] = add) -> R:
        """Combine a function's results over the blocks, always in the same order."""

    def few(self) -> "Blocks[T] | None":
        """Return some of the blocks, if reading only those saves much time."""
        return None


@dataclass(frozen=True)
class LocalBlocks(Blocks[T]):
    """Blocks in memory, each made from its item when needed, and run on threads."""

    items: Sequence[Any]
    make: Callable[[Any], T] = lambda item: item

    def map(self, function: Callable[[T], R]) -> "LocalBlocks[R]":
        return LocalBlocks(self.items, lambda item: function(self.make(item)))

    def cache(self) -> "LocalBlocks[T]":
        return LocalBlocks(self.gather())

    def gather(self) -> list[T]:
        """Return the blocks themselves."""
        return self.sum(lambda block: [block])

    def sum(self, function: Callable[[T], R], combine: Callable[[R, R], R] = add) -> R:
        if len(self.items) == 1:
            progress.advance()
            return function(self.make(self.items[0]))
        results: Any = in_order(lambda item: function(self.make(item)), self.items)
        with closing(results):
            total: R = next(results)
            progress.advance()
            for result in results:
                total = combine(total, result)
                progress.advance()
        return total
