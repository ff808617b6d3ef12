"""Compiled expressions. Anything learnt from the data is frozen into them, so each
row's value depends on that row alone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np

from multinomial.errors import MultinomialError
from multinomial.formula.source import Source, tables
from multinomial.formula.values import ColumnValues, Factor, Logical, Matrix, Value, length, numbers
from multinomial.numerics import Array
from multinomial.numerics.blocks import add

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class Column:
    name: str


@dataclass(frozen=True, eq=False)
class Constant:
    """A value that doesn't vary by row, or an object such as a contrast."""

    value: Any


@dataclass(frozen=True, eq=False)
class Apply:
    """`function(*values of operands, *state)`."""

    function: Callable[..., Any]
    operands: tuple["Node", ...]
    state: tuple[Any, ...] = ()


Node: TypeAlias = Column | Constant | Apply


# The functions that an `Apply` may hold, by the names under which saved fits know them.
OPERATIONS: dict[str, Callable[..., Any]] = {}


def operation(function: F) -> F:
    """Register a row-by-row function. Its name and its arguments are part of the saved format."""
    OPERATIONS[function.__name__] = function
    return function


def evaluate(node: Node, table: ColumnValues) -> Any:
    if isinstance(node, Column):
        return table.columns[node.name]
    if isinstance(node, Constant):
        return node.value
    operands = [evaluate(operand, table) for operand in node.operands]
    with np.errstate(all="ignore"):  # NaN and inf are reported with the variable's name
        return node.function(*operands, *node.state)


def columns_of(*nodes: Node) -> list[str]:
    """List the columns that some nodes read."""
    names: dict[str, None] = {}
    for node in nodes:
        if isinstance(node, Column):
            names[node.name] = None
        elif isinstance(node, Apply):
            names |= dict.fromkeys(columns_of(*node.operands))
    return list(names)


def apply(function: Callable[..., Any], *operands: Node, state: tuple[Any, ...] = ()) -> Node:
    """Build a row-by-row operation, working it out now if it reads no column."""
    node = Apply(function, operands, state)
    constants = [operand.value for operand in operands if isinstance(operand, Constant)]
    if not all(isinstance(value, np.ndarray | Logical | Factor) for value in constants):
        raise MultinomialError("it needs numbers or text")
    sizes = {length(value) for value in constants} - {1}
    if len(sizes) > (len(constants) == len(operands)):
        raise MultinomialError(
            f"it combines a vector of {max(sizes)} values with one of another length"
        )
    return (
        Constant(evaluate(node, ColumnValues({}, 1))) if len(constants) == len(operands) else node
    )


def settings(node: Any, name: str) -> list[Any]:
    """Return an argument that must not vary by row, as plain Python values."""
    value = node.value if isinstance(node, Constant) else node
    if isinstance(value, Column | Apply):
        raise MultinomialError(f"{name} must be a constant, not a column")
    if isinstance(value, Matrix):
        value = value.values.ravel()
    if isinstance(value, Factor):
        return [value.levels[code] for code in value.codes if code >= 0]
    if isinstance(value, Logical):
        return [bool(truth) for truth in value.values if not np.isnan(truth)]
    return value.tolist() if isinstance(value, np.ndarray) else [value]


def setting(node: Any, name: str) -> Any:
    values = settings(node, name)
    if len(values) != 1:
        raise MultinomialError(f"{name} must be a single value")
    return values[0]


def whole_setting(node: Any, name: str, least: int, most: int) -> int:
    value = setting(node, name)
    if not isinstance(value, int | float) or not least <= value <= most or value % 1:
        raise MultinomialError(f"{name} must be a whole number from {least} to {most}")
    return int(value)


def number_settings(node: Any, name: str) -> Array:
    values = settings(node, name)
    if not all(isinstance(value, int | float) and value == value for value in values):
        raise MultinomialError(f"{name} must be numbers")
    return np.array(values, float)


def is_given(node: Any) -> bool:
    return (node.value if isinstance(node, Constant) else node) is not None


@dataclass(frozen=True)
class DataSummaries:
    """What a function may ask about all the data, to freeze its state.

    Means, spreads and quantiles are of the rows where `within` is true, if it is given.
    """

    source: Source
    within: Node | None = None

    def template(self, node: Node) -> Any:
        """Evaluate a node on no rows, for its type and levels."""
        if isinstance(node, Column):
            return self.source.template(node.name)
        columns = {name: self.source.template(name) for name in columns_of(node)}
        return evaluate(node, ColumnValues(columns, 0))

    def require_all_rows(self) -> None:
        """Refuse to learn from the fitted rows alone what the fit would learn from all."""
        if self.source.in_memory and self.source.origin and self.source.origin.marks is not None:
            raise MultinomialError(
                "it depends on all the rows of the data, and this stored fit has only the fitted "
                "ones. Pass the whole frame as data="
            )

    def summarise(
        self, node: Node, function: Callable[[Value], T], combine: Callable[[T, T], T] = add
    ) -> T:
        if isinstance(node, Constant):
            return function(node.value)
        parts = tables(self.source, columns_of(node))
        return parts.sum(lambda table: function(evaluate(node, table)), combine)

    def total(self, node: Node, function: Callable[[Array], Any], combine: Any = add) -> Any:
        """Summarise the numbers that aren't missing."""
        if not isinstance(node, Constant):
            self.require_all_rows()
        if self.within is not None and not isinstance(node, Constant):
            node = Apply(
                lambda x, inside: np.where(numbers(inside) == 1, numbers(x), np.nan),
                (node, self.within),
            )
        return self.summarise(node, lambda value: function(_present(value)), combine)

    def mean(self, node: Node) -> float:
        total, count = self.total(node, lambda x: (x.sum(), len(x)))
        if not count:
            raise MultinomialError("all its values are missing")
        return float(total / count)

    def spread(self, node: Node, centre: float, ddof: float = 1) -> float:
        squares, count = self.total(node, lambda x: (((x - centre) ** 2).sum(), len(x)))
        return float(np.sqrt(squares / max(count - ddof, 1)))

    def extremes(self, node: Node) -> tuple[float, float]:
        low, high = self.total(
            node,
            lambda x: (x.min(initial=np.inf), x.max(initial=-np.inf)),
            lambda a, b: (min(a[0], b[0]), max(a[1], b[1])),
        )
        if low > high:
            raise MultinomialError("all its values are missing")
        return float(low), float(high)

    def sorted_values(self, node: Node, instead: str) -> Array:
        if not self.source.in_memory:
            raise MultinomialError(
                f"it needs quantiles, which a Dask frame can't give exactly; {instead}"
            )
        self.extremes(node)
        return self.total(node, np.sort)


def _present(value: Value) -> Array:
    x = numbers(value)
    if np.isinf(x).any():
        raise MultinomialError("it has infinite values")
    return x[~np.isnan(x)]
