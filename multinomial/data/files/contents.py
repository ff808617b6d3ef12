"""What every reader returns: a frame, and its doubts about single columns."""

from dataclasses import dataclass, field
from typing import Literal

import pandas as pd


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


def option(name: str) -> str:
    """Name an option for users of both the function and the command."""
    return f"{name}= (--{name} in the command)"
