"""Derivatives of compiled expressions with respect to a column of the data.

Steps (comparisons, rounding, factors) count as flat, so that a row which sits exactly
on a threshold doesn't get an enormous slope.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from multinomial.formula import bases, operators
from multinomial.formula.nodes import Column, Constant, Node, columns_of, evaluate
from multinomial.formula.values import ColumnValues, Factor, Logical, Matrix, numbers
from multinomial.numerics import Array

_FLAT = (np.floor, np.ceil, np.sign, np.rint, np.trunc, np.floor_divide)
_EXACT: dict[Any, Any] = {
    np.log: lambda x: 1 / x,
    np.log2: lambda x: 1 / (x * np.log(2)),
    np.log10: lambda x: 1 / (x * np.log(10)),
    np.log1p: lambda x: 1 / (1 + x),
    np.sqrt: lambda x: 0.5 / np.sqrt(x),
    np.exp: np.exp,
    np.abs: np.sign,
}


def slope(node: Node, name: str, table: ColumnValues, spread: float) -> Array | None:
    """Return the derivative in each row, or None if the node is flat in that column.

    `spread` is the column's scale, which sizes numerical differences.
    """
    if isinstance(node, Constant) or name not in columns_of(node):
        return None
    if isinstance(node, Column):
        return np.ones(table.n_rows)
    values = [evaluate(operand, table) for operand in node.operands]
    inner = [slope(operand, name, table, spread) for operand in node.operands]
    function, result = node.function, evaluate(node, table)
    rounds = function in (operators.rounded, operators.numpy_rounded)
    flat = rounds or isinstance(result, Factor | Logical)
    if flat or all(each is None for each in inner):
        return None
    slopes: list[Any] = [0.0 if each is None else each for each in inner]
    with np.errstate(all="ignore"):
        if function is operators.chain:
            return _chain_slope(node.state[0], values, slopes)
        if function is operators.if_else:
            if inner[1] is None and inner[2] is None:
                return None
            return np.where(numbers(values[0]) != 0, slopes[1], slopes[2])
        if function is bases.scaled:
            return slopes[0] / node.state[1]
        if function is operators.elementwise and node.state[0] in _FLAT:
            return None
        if function is operators.elementwise and node.state[0] in _EXACT:
            return _EXACT[node.state[0]](numbers(values[0])) * slopes[0]

        def moved(step: Array) -> Array:
            operands = [
                value if each is None else _shifted(value, step * each)
                for value, each in zip(values, inner, strict=True)
            ]
            value = function(*operands, *node.state)
            return value.values if isinstance(value, Matrix) else numbers(value)

        # Keep the step small relative to |x| too, in case the function has a pole at 0.
        size = np.abs(numbers(table.columns[name]))
        step = 1e-5 * np.where(size > 0, size.clip(1e-4 * spread, spread), spread)
        return _difference_quotient(moved, step)


def _difference_quotient(moved: Callable[[Array], Array], step: Array) -> Array:
    """Differentiate numerically, passing over any jump, as in `x >= 65`.

    Across a jump the central difference grows as the step shrinks. There the smaller of the
    two one-sided differences is the slope beside the jump.
    """
    below, middle, above = moved(-step), moved(0 * step), moved(step)
    central = (above - below) / (2 * step)
    closer = (moved(step / 4) - moved(-step / 4)) / (step / 2)
    left, right = (middle - below) / step, (above - middle) / step
    beside = np.where(np.abs(left) < np.abs(right), left, right)
    return np.where(
        np.abs(central - closer) > 1e-3 * (np.abs(left) + np.abs(right)), beside, central
    )


def _shifted(value: Any, change: Array) -> Any:
    if isinstance(value, Matrix):
        return Matrix(value.values + change, value.suffixes)
    return numbers(value) + change


def _chain_slope(signs: tuple[str, ...], values: list[Any], slopes: list[Any]) -> Array | None:
    """Differentiate x op y op ... from the left, by the sum, product, quotient and power rules."""
    x, dx = numbers(values[0]), slopes[0]
    for sign, value, dy in zip(signs, values[1:], slopes[1:], strict=True):
        y = numbers(value)
        result = operators.ARITHMETIC[sign](x, y)
        if sign in "+-":
            dx = operators.ARITHMETIC[sign](dx, dy)
        elif sign == "*":
            dx = dx * y + x * dy
        elif sign == "/":
            dx = (dx - result * dy) / y
        elif sign == "^":
            dx = y * x ** (y - 1) * dx + np.where(dy == 0, 0, result * np.log(x) * dy)
        else:
            dx = dx - (x // y) * dy if sign == "%%" else 0.0
        x = result
    return None if np.ndim(dx) == 0 else dx + np.zeros_like(x)
