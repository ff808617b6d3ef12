"""What the readers share: their result, the problems of single columns, and names of places."""

from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

from multinomial.errors import MultinomialError, quoted
from multinomial.formula.values import LONG


@dataclass(frozen=True)
class Problem:
    """Something wrong with one column, which matters only if a model uses that column.

    The kinds are "error": a cell holds no usable value; "words": a few words keep numbers as text;
    "codes": two spellings of one number keep the column as text; "shortened": numbers have lost
    digits; and "caution": the column can be used, but may not be what it seems.
    The message names the cell and the way out. The `values` may stand for a missing answer.
    """

    kind: Literal["error", "words", "codes", "shortened", "caution"]
    message: str
    values: tuple[str | float, ...] = ()


@dataclass(frozen=True)
class Contents:
    """A file's data, with problems by column name."""

    frame: pd.DataFrame
    problems: dict[str, Problem] = field(default_factory=dict)


@dataclass(frozen=True)
class Origin:
    """A file or sheet as messages name it, with the user's options. A sheet has no `sep`."""

    name: str
    sep: str | None
    decimal: str | None = None
    skiprows: int | None = None
    skipfooter: int | None = None
    header_rows: int | None = None

    def place(self, line: int, column: int | None = None) -> str:
        if self.sep is not None:
            return f"line {line} of {self.name}"
        where = f"row {line}" if column is None else f"cell {_letters(column)}{line}"
        return f"{where} of {self.name}"


def _letters(column: int) -> str:
    before, last = divmod(column, 26)
    return (_letters(before - 1) if before else "") + chr(ord("A") + last)


def option(name: str) -> str:
    """Name an option for users of both the function and the command."""
    return f"{name}= (--{name.replace('_', '-')} in the command)"


def gapped(values: pd.Series) -> pd.Series:
    """Make nullable integers plain ones or, with a gap, floats, unless those would lose digits."""
    if not values.hasnans:
        return values.astype(values.dtype.numpy_dtype)
    exact = values.dtype.kind != "b" and values.dropna().astype(float).abs().lt(LONG).all()
    return values.astype(float) if exact else values


def only_one(tables: list[str], path: object) -> str:
    """Return the name of a file's only table."""
    if len(tables) > 1:
        raise MultinomialError(
            f"{path} has the tables {quoted(tables)}. Name one with {option('sheet')}."
        )
    return tables[0]
