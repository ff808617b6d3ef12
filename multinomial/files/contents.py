"""What the readers share: their result, its doubts about single columns, and names of places."""

from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

from multinomial.errors import MultinomialError, quoted
from multinomial.formula.values import LONG


@dataclass(frozen=True)
class Doubt:
    """Something wrong with one column, which matters only if a model uses that column.

    Attributes
    ----------
    kind
        "error": a cell holds no usable value. "words": a few words keep numbers as text.
        "codes": two spellings of one number keep the column as text. "caution": the column
        can be used, but a value may not be what it seems, such as a code for a missing answer.
    message
        Names the cell or value, and the way out.
    """

    kind: Literal["error", "words", "codes", "caution"]
    message: str


@dataclass(frozen=True)
class Contents:
    """A file's data, with doubts by column name."""

    frame: pd.DataFrame
    doubts: dict[str, Doubt] = field(default_factory=dict)


@dataclass(frozen=True)
class Origin:
    """A file or sheet as messages name it, with the user's options. A sheet has no `sep`."""

    name: str
    sep: str | None
    decimal: str | None
    skiprows: int | None
    skipfooter: int | None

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
    return f"{name}= (--{name} in the command)"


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
