"""How numbers and spreadsheet errors are written in a cell."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

_GAPS = " \u00a0\u202f\u2009'’"
_THOUSANDS = {".": "," + _GAPS, ",": "." + _GAPS}
_NUMBER = {
    mark: re.compile(
        rf"[-+−]?(?:(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+−]?\d+)?"
        rf"|[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+(?:[{mark}]\d*)?|inf(?:inity)?)",
        re.IGNORECASE,
    )
    for mark, thousands in _THOUSANDS.items()
}
_TO_PLAIN = {
    mark: str.maketrans(mark + "−", ".-", thousands) for mark, thousands in _THOUSANDS.items()
}


def is_number(cell: Any, marks: str = ".,") -> bool:
    """Say whether a cell is a number under any of some decimal marks."""
    if isinstance(cell, str):
        return any(_NUMBER[mark].fullmatch(cell.strip()) for mark in marks)
    return isinstance(cell, int | float)


def respelt(cell: Any, mark: str) -> str:
    """Spell a number as Python does, keeping its zeros. Any other cell stays as it is."""
    if isinstance(cell, str) and is_number(cell, mark):
        return cell.strip().translate(_TO_PLAIN[mark])
    return str(cell)


def numbers(cells: list[Any], mark: str) -> tuple[list[str], NDArray[np.float64]] | None:
    """Return the cells as Python spells numbers, and their values; or None if any is no number.

    The spellings keep their leading and trailing zeros, which tell codes apart.
    """
    if cells and not is_number(cells[0], mark):
        return None
    with suppress(TypeError, ValueError):
        # Most columns hold only these characters, and then float() is the whole check.
        text = "\n".join(cells)
        if not text.encode().translate(None, f"0123456789+-eE\n{mark}".encode()):
            plain = cells if mark == "." else text.replace(",", ".").split("\n")
            if text.count("\n") == len(cells) - 1:
                return plain, np.fromiter(map(float, plain), float, len(cells))
    if not all(is_number(cell, mark) for cell in cells):
        return None
    plain = [respelt(cell, mark) for cell in cells]
    return plain, np.fromiter(map(float, plain), float, len(cells))
