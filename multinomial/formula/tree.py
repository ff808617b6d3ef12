"""The syntax tree of a formula, and its text as R writes it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

_RESERVED = frozenset(
    "if else repeat while function for in next break TRUE FALSE NULL Inf NaN NA .".split()
)
_UNSPACED = frozenset(["^", "/", ":", "%%", "%/%"])
_ESCAPES = str.maketrans({"\\": "\\\\", "\n": "\\n", "\t": "\\t", "\r": "\\r"})


@dataclass(frozen=True)
class Name:
    """A column or variable. A `quoted` name is never a constant such as TRUE."""

    name: str
    quoted: bool = False


@dataclass(frozen=True)
class Literal:
    value: float | int | str


@dataclass(frozen=True)
class Call:
    """A function and its (keyword, argument) pairs.

    Brackets "(", a list "[", a column "$" and an index "[," are functions too.
    """

    function: str
    arguments: tuple[tuple[str | None, "Expression"], ...]


@dataclass(frozen=True)
class Unary:
    operator: str
    operand: "Expression"


@dataclass(frozen=True)
class Chain:
    """Operands joined by operators of one precedence, flat so that sums can be long."""

    operands: tuple["Expression", ...]
    operators: tuple[str, ...]


Expression: TypeAlias = Name | Literal | Call | Unary | Chain

DOT = Name(".")
# The empty place in `X[, 1]`.
BLANK = Name("")
PICKS = ("$", "[,")


def bracketed(expression: Expression) -> Call:
    return Call("(", ((None, expression),))


def joined(operator: str, operands: list[Expression]) -> Expression:
    if len(operands) == 1:
        return operands[0]
    return Chain(tuple(operands), (operator,) * (len(operands) - 1))


def parts_of(expression: Expression) -> Iterator[Expression]:
    """Yield an expression and all those within it."""
    yield expression
    match expression:
        case Unary(_, operand):
            yield from parts_of(operand)
        case Call(_, arguments):
            for _, argument in arguments:
                yield from parts_of(argument)
        case Chain(operands):
            for operand in operands:
                yield from parts_of(operand)


def names_in(expression: Expression, functions: bool = False) -> Iterator[str]:
    for part in parts_of(expression):
        if isinstance(part, Name):
            yield part.name
        elif functions and isinstance(part, Call):
            yield part.function


def number_text(value: float) -> str:
    """Write a number as R does: 15 digits at most, in the shorter notation."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Inf" if value > 0 else "-Inf"
    mantissa, exponent = f"{value + 0.0:.14e}".split("e")
    mantissa = mantissa.rstrip("0").rstrip(".")
    decimals = len(mantissa.partition(".")[2]) - int(exponent)
    fixed, scientific = f"{value + 0.0:.{max(decimals, 0)}f}", f"{mantissa}e{exponent}"
    return fixed if len(fixed) <= len(scientific) else scientific


def _in_quotes(text: str, quote: str) -> str:
    return quote + text.translate(_ESCAPES).replace(quote, "\\" + quote) + quote


@lru_cache(maxsize=2**16)
def name_text(name: str) -> str:
    """Put a name in backticks unless R could read it bare."""
    starts_well = name[:1].isalpha() or (name[:1] == "." and not name[1:2].isdigit())
    bare = starts_well and name.replace(".", "_").isidentifier()
    return name if bare and name not in _RESERVED else _in_quotes(name, "`")


def text_of(expression: Expression) -> str:
    """Write an expression as R's deparse does, which is how R names design columns."""
    match expression:
        case Name(name, quoted):
            return name if not quoted and (not name or name in _RESERVED) else name_text(name)
        case Literal(int(value)):
            return str(value)
        case Literal(value):
            return _in_quotes(value, '"') if isinstance(value, str) else number_text(value)
        case Unary(operator, operand):
            return operator + text_of(operand)
        case Call("$", ((_, owner), (_, column))):
            return f"{text_of(owner)}${text_of(column)}"
        case Call("[,", ((_, owner), *places)):
            return f"{text_of(owner)}[{', '.join(text_of(place) for _, place in places)}]"
        case Call(function, arguments):
            inside = ", ".join(
                (f"{keyword} = " if keyword else "") + text_of(argument)
                for keyword, argument in arguments
            )
            brackets = {"(": f"({inside})", "[": f"[{inside}]"}
            return brackets.get(function, f"{function}({inside})")
        case Chain(operands, operators):
            return text_of(operands[0]) + "".join(
                (operator if operator in _UNSPACED else f" {operator} ") + text_of(operand)
                for operator, operand in zip(operators, operands[1:], strict=True)
            )
