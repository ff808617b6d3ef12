"""Giving a column of cells its type, without merging values that the file tells apart."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from multinomial.data.files import spellings
from multinomial.data.files.contents import Doubt, option
from multinomial.data.files.grid import Grid
from multinomial.errors import MultinomialError
from multinomial.formula.labels import CELL_ERROR, UNCALCULATED
from multinomial.formula.values import LONG

_MISSING = frozenset(["", "NA"])
# What other programs write for a missing value. Any of them could also be a real label.
_MAYBE_MISSING = frozenset([".", "NaN", "nan", "NULL", "null", "N/A", "n/a", "<NA>", "\\N"])
# Excel saves a number of 12 digits or more to CSV as it shows it, with six digits at most.
_SHORTENED = re.compile(r"\d(\.\d{1,5})?E\+1[1-9]")
_ZERO_DECIMALS = re.compile(r"\.0*$")
_TRUTH = {"true": True, "false": False}
# Up to this share of words, a column was probably meant as numbers.
_FEW_WORDS = 0.1


class Column:
    """A column's distinct cells, and the code of each row's cell: -1 where it is missing.

    `place` names a row's cell in the file, and `sep` is the file's separator, if it has one.
    """

    def __init__(
        self,
        name: str,
        codes: NDArray[np.intp],
        distinct: NDArray[np.object_],
        place: Callable[[int], str],
        sep: str | None,
    ) -> None:
        self.name, self.place, self.sep = name, place, sep
        texts = map(str.strip, map(str, distinct))
        present = ~np.fromiter(map(_MISSING.__contains__, texts), bool, len(distinct))
        self.codes = np.where(present, np.cumsum(present) - 1, -1)[codes]
        self.cells: list[Any] = distinct[present].tolist()
        #: The column as numbers, under each decimal mark that fits all its cells.
        self.readings = {
            mark: reading for mark in ".," if (reading := spellings.numbers(self.cells, mark))
        }

    @classmethod
    def of_grid(cls, grid: Grid, rows: NDArray[np.intp], place: int, name: str) -> "Column":
        codes, distinct = pd.factorize(grid.column(place, rows))
        return cls(name, codes, distinct, lambda row: grid.place(rows[row], place), grid.sep)

    def proven_mark(self) -> str | None:
        """Return the decimal mark, if only one fits. Codes such as 1.1 and 1.10 prove none."""
        if len(self.readings) != 1:
            return None
        ((mark, reading),) = self.readings.items()
        return None if _twins(*reading) else mark

    def typed(self, decimal: str | None, proven: set[str]) -> tuple[Any, Doubt | None]:
        """Return the values, given the user's decimal mark and those that the file proves."""
        if reading := self.readings.get(decimal or self._mark(proven)):
            return self._numbers(*reading)
        if all(str(cell).strip().lower() in _TRUTH for cell in self.cells):
            truth = np.array([_TRUTH[cell.strip().lower()] for cell in self.cells])
            return self._spread(truth), None
        if all(isinstance(cell, datetime) for cell in self.cells):
            return self._spread(np.array(self.cells, "datetime64[us]")), None
        if doubt := self._bad_cell(decimal):
            # So that as.numeric doesn't take the 1.100 of a file with decimal commas for 1.1.
            mark = decimal or self._mark(proven)
            return self._text(spellings.respelt(cell, mark) for cell in self.cells), doubt
        return self._text(map(str, self.cells)), self._maybe_missing()

    def _mark(self, proven: set[str]) -> str:
        # Between commas a point is a decimal mark, and a quoted "1,2" may be a list.
        commas = self.sep == ","
        if len(self.readings) < 2:
            return "," if proven == {","} and not commas else "."
        differ = np.flatnonzero(self.readings["."][1] != self.readings[","][1])
        if not len(differ) or (commas and "." in self.cells[differ[0]] and "," not in proven):
            return "."
        if len(proven) == 1 and not (commas and "," in proven):
            return next(iter(proven))
        point, comma = (self.readings[mark][1][differ[0]] for mark in ".,")
        raise MultinomialError(
            f"{self._has(differ[0])}, which is {point:.15g} if the decimal mark is a point and "
            f"{comma:.15g} if it is a comma. Name the decimal mark with {option('decimal')}."
        )

    def _numbers(self, plain: list[str], values: NDArray[np.float64]) -> tuple[Any, Doubt | None]:
        exact: NDArray[Any] = values
        try:
            with suppress(ValueError):  # not all are written as integers
                exact = np.fromiter(map(int, plain), np.int64, len(plain)) if plain else values
        except OverflowError:
            if all(text.lstrip("+-").isdigit() for text in plain):
                longest = int(np.abs(values).argmax())
                return self._as_codes(plain, f"{self._has(longest)}, too long for a number")
        if twins := _twins(plain, exact):
            first, second = twins
            return self._as_codes(plain, f"{self._has(second)}, and also {self.cells[first]!r}")
        return self._spread(exact), self._shortened(plain, values)

    def _as_codes(self, plain: list[str], reason: str) -> tuple[Any, Doubt]:
        message = f"{reason}, so it is kept as text. {self._way_out()}"
        return self._text(plain), Doubt("codes", message)

    def _shortened(self, plain: list[str], values: NDArray[np.float64]) -> Doubt | None:
        for code in np.flatnonzero(values >= 1e11).tolist():
            if _SHORTENED.fullmatch(plain[code]):
                return Doubt(
                    "caution",
                    f"{self._has(code)}, as Excel shortens a long number. If these are "
                    "identifiers, their last digits are lost: export them again as text.",
                )
        return None

    def _maybe_missing(self) -> Doubt | None:
        for code, cell in enumerate(self.cells):
            if cell in _MAYBE_MISSING:
                advice = "If it means that the value is missing, empty those cells."
                return Doubt("caution", f"{self._has(code)}, which is read as a label. {advice}")
        return None

    def _bad_cell(self, decimal: str | None) -> Doubt | None:
        for code, cell in enumerate(self.cells):
            if cell == UNCALCULATED:
                where = self._where(code)
                advice = "Open the workbook in a spreadsheet program and save it."
                message = f"Column {self.name!r} has a formula with no saved result in {where}."
                return Doubt("error", f"{message} {advice}")
            if isinstance(cell, str) and CELL_ERROR.fullmatch(cell.strip()):
                advice = "Correct that cell, or empty it if the value is missing."
                return Doubt("error", f"{self._has(code)}, a spreadsheet error. {advice}")
        counts = np.bincount(self.codes[self.codes >= 0]).tolist()
        words, allowed = [], max(1.0, _FEW_WORDS * sum(counts))
        for code, cell in enumerate(self.cells):
            if not spellings.is_number(cell, decimal or ".,"):
                words.append(code)
                allowed -= counts[code]
                if allowed < 0:
                    return None
        if not words or len(words) == len(self.cells):
            return None
        return Doubt(
            "words",
            f"{self._has(words[0])}, among numbers, so it is kept as text. Correct that cell, or "
            f"empty it if the value is missing. For levels, write factor({self._in_formula()}).",
        )

    def _spread(self, distinct: NDArray[Any]) -> Any:
        """Give each row its value, in a type that has room for any missing ones."""
        if (self.codes >= 0).all():
            return distinct[self.codes]
        if distinct.dtype.kind in "ib":
            return pd.array(distinct).take(self.codes, allow_fill=True)
        return pd.api.extensions.take(distinct, self.codes, allow_fill=True)

    def _text(self, texts: Iterable[str]) -> Any:
        return pd.Series(list(texts)).array.take(self.codes, allow_fill=True)

    def _where(self, code: int) -> str:
        return self.place(int((self.codes == code).argmax()))

    def _has(self, code: int) -> str:
        return f"Column {self.name!r} has {str(self.cells[code])[:60]!r} in {self._where(code)}"

    def _in_formula(self) -> str:
        return self.name if self.name.isidentifier() else f"`{self.name}`"

    def _way_out(self) -> str:
        name = self._in_formula()
        return f"Write factor({name}) if these are codes, or as.numeric({name}) if amounts."


def _twins(plain: list[str], values: NDArray[Any]) -> tuple[int, int] | None:
    """Find two spellings of one number. Rounding leaves "-0.0" beside "0.0": those are not."""
    ordered = np.sort(values)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if len(repeated) and (values == values.round()).all() and np.abs(values).max() < LONG:
        # Among whole numbers, "7.0" is a 7 that once passed through floats.
        plain = [_ZERO_DECIMALS.sub("", text) for text in plain]
    seen: dict[Any, int] = {}
    for code in np.flatnonzero(np.isin(values, repeated)).tolist():
        first = seen.setdefault(values[code], code)
        if plain[first].lstrip("+-") != plain[code].lstrip("+-"):
            return first, code
    return None
