"""Giving a column of cells its type, without merging values that the file tells apart."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from multinomial.errors import MultinomialError
from multinomial.files.contents import Origin, Problem, gapped, option
from multinomial.formula.labels import CELL_ERROR, UNCALCULATED
from multinomial.formula.tree import name_text
from multinomial.formula.values import LONG

SAMPLE_ROWS = 2000
MISSING = ["", "NA"]
_TRUTH = {"true": True, "false": False}
_THOUSANDS = {".": ", \u00a0\u202f\u2009'’", ",": ". \u00a0\u202f\u2009'’"}
_NUMBER = {
    mark: re.compile(
        rf"\s*[-+−]?(?:(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+−]?\d+)?"
        rf"|[1-9]\d{{0,2}}(?:[{gaps}]\d{{3}})+(?:[{mark}]\d*)?|inf(?:inity)?)\s*",
        re.IGNORECASE,
    )
    for mark, gaps in _THOUSANDS.items()
}
_TO_PLAIN = {mark: str.maketrans(mark + "−", ".-", gaps) for mark, gaps in _THOUSANDS.items()}
# What other programs write for a missing value. Any of them could also be a real label.
_MAYBE_MISSING = re.compile(r"\.|NaN|nan|NULL|null|N/A|n/a|<NA>|\\N")
# Excel saves a number of 12 digits or more to CSV as it shows it, with six digits at most.
_SHORTENED = re.compile(r"\d([.,]\d{1,5})?E\+1[1-9]")


def is_number(cell: Any, marks: str = ".,") -> bool:
    """Say whether a cell is a number under any of some decimal marks."""
    return any(_NUMBER[mark].fullmatch(str(cell)) for mark in marks)


class CodedCells:
    """A column's distinct cells, and the code of each row's cell: -1 where it is missing.

    `cells` is indexed by line, and named by its place in a row.
    """

    def __init__(self, name: str, cells: pd.Series, origin: Origin) -> None:
        self.name, self.origin, self.lines, self.place = name, origin, cells.index, cells.name
        codes, distinct = pd.factorize(cells)
        present = np.array([str(cell).strip() not in MISSING for cell in distinct.tolist()], bool)
        self.codes = np.where(present, np.cumsum(present) - 1, -1)[codes]
        self.cells: list[Any] = distinct[present].tolist()
        self.texts = list(map(str, self.cells))
        #: The decimal marks under which every cell is a number.
        self.marks = [mark for mark in ".," if all(self._fit(mark))]
        #: Whether most of the first rows differ, as measurements do and codes don't.
        self.is_varied = 2 * self.codes[:SAMPLE_ROWS].max(initial=0) > SAMPLE_ROWS

    def proven_mark(self) -> str | None:
        """Return the decimal mark, if only one fits. Codes such as 1.1 and 1.10 prove none."""
        proven = len(self.marks) == 1 and not self._twins(self._plain(self.marks[0]))
        return self.marks[0] if proven else None

    def typed(self, proven: set[str]) -> tuple[Any, Problem | None]:
        """Return the values, given the decimal marks that the file proves."""
        mark = self.origin.decimal or self._mark(proven)
        if mark in self.marks:
            return self._numbers(self._plain(mark))
        if all(text.strip().lower() in _TRUTH for text in self.texts):
            truth = self._spread(pd.array([_TRUTH[text.strip().lower()] for text in self.texts]))
            return gapped(truth), None
        if all(isinstance(cell, datetime) for cell in self.cells):
            return self._spread(np.array(self.cells, "datetime64[us]")), None
        if problem := self._bad_cell():
            # So that as.numeric doesn't take the 1.100 of a file with decimal commas for 1.1.
            both = zip(self._fit(mark), self._plain(mark), self.texts, strict=True)
            return self._spread([plain if fits else text for fits, plain, text in both]), problem
        advice = "which may mean a missing value. If so, make it missing or leave it out with a "
        advice += f"subset. If it is a label, write factor({name_text(self.name)})."
        return self._spread(self.texts), self._problem("caution", _MAYBE_MISSING, advice)

    def _fit(self, mark: str) -> Iterable[Any]:
        # A workbook's own numbers need no mark.
        fits = _NUMBER[mark].fullmatch
        return (fits(c) if isinstance(c, str) else isinstance(c, int | float) for c in self.cells)

    def _plain(self, mark: str) -> list[str]:
        """Spell numbers as Python does, keeping the zeros that tell codes apart."""
        plain = _TO_PLAIN[mark]
        return [c.strip().translate(plain) if isinstance(c, str) else str(c) for c in self.cells]

    def _mark(self, proven: set[str]) -> str:
        # Between commas a point is a decimal mark, and a quoted "1,2" may be a list.
        commas = self.origin.sep == ","
        if len(self.marks) < 2:
            return "," if proven == {","} and not commas else "."
        marked = (at for at, cell in enumerate(self.cells) if {".", ","} & set(str(cell)))
        code = next((at for at in marked if isinstance(self.cells[at], str)), None)
        if code is None or (commas and "." in self.cells[code] and "," not in proven):
            return "."
        if len(proven) == 1 and not (commas and "," in proven):
            return next(iter(proven))
        point, comma = (float(self._plain(mark)[code]) for mark in ".,")
        raise MultinomialError(
            f"{self._has(code)}, which is {point:.15g} if the decimal mark is a point and "
            f"{comma:.15g} if it is a comma. Name the decimal mark with {option('decimal')}."
        )

    def _numbers(self, plain: list[str]) -> tuple[Any, Problem | None]:
        name, whole = name_text(self.name), _are_whole(plain)
        values = list(map(int if whole else float, plain))
        if whole and abs(longest := max(values, key=abs)) >= 2**63:
            reason = f"{self._has(values.index(longest))}, too long for a number"
        elif twins := self._twins(plain):
            reason = f"{self._has(twins[1])}, and also {self.cells[twins[0]]!r}"
        elif whole:
            return gapped(self._spread(pd.array(values, "Int64"))), None
        else:
            advice = (
                "as Excel shortens a long number. If these are identifiers, export them as text."
            )
            return self._spread(np.array(values)), self._problem("shortened", _SHORTENED, advice)
        way_out = f"Write factor({name}) if these are codes, or as.numeric({name}) if amounts."
        return self._spread(plain), Problem("codes", f"{reason}, so it is kept as text. {way_out}")

    def _twins(self, plain: list[str]) -> tuple[int, int] | None:
        """Find two spellings of one code. Rounding leaves "-0.0" beside "0.0": those are not."""
        if self.is_varied and not _are_whole(plain):
            return None
        values = list(map(int if _are_whole(plain) else float, plain))
        if len(set(values)) == len(values):
            return None
        if all(abs(value) < LONG and value % 1 == 0 for value in values):
            plain = [re.sub(r"\.0*$", "", text) for text in plain]  # "7.0" was once a float
        seen: dict[Any, int] = {}
        pairs = ((seen.setdefault(value, code), code) for code, value in enumerate(values))
        return next(
            ((a, b) for a, b in pairs if plain[a].lstrip("+-") != plain[b].lstrip("+-")), None
        )

    def _bad_cell(self) -> Problem | None:
        if UNCALCULATED in self.texts:
            advice = "a formula with no saved result. Open the workbook, recalculate and save it."
            return self._problem("error", re.compile(UNCALCULATED), advice)
        advice = "Correct that cell, or empty it if the value is missing."
        if problem := self._problem("error", CELL_ERROR, f"a spreadsheet error. {advice}"):
            return problem
        # With words in up to a tenth of its rows, a column was probably meant as numbers.
        counts = np.bincount(self.codes + 1)[1:]
        words = np.array([not is_number(text, self.origin.decimal or ".,") for text in self.texts])
        if words.all() or not 0 < counts[words].sum() <= max(1, counts.sum() / 10):
            return None
        message = f"{self._has(int(words.argmax()))}, among numbers, so it is kept as text."
        return Problem(
            "words", f"{message} {advice} For levels, write factor({name_text(self.name)})."
        )

    def _problem(self, kind: Any, pattern: re.Pattern[str], advice: str) -> Problem | None:
        found = tuple(text for text in self.texts if pattern.fullmatch(text.strip()))
        said = found and f"{self._has(self.texts.index(found[0]))}, {advice}"
        return Problem(kind, said, found if kind == "caution" else ()) if said else None

    def _spread(self, distinct: Any) -> pd.Series:
        return pd.Series(pd.Series(distinct).array.take(self.codes, allow_fill=True))

    def _has(self, code: int) -> str:
        where = self.origin.place(self.lines[(self.codes == code).argmax()], self.place)
        return f"Column {self.name!r} has {self.texts[code][:60]!r} in {where}"


def _are_whole(plain: list[str]) -> bool:
    return bool(re.fullmatch(r"[-+\d]+", "".join(plain)))
