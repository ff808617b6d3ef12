"""Giving a column of cells its type, without merging values that the file tells apart."""

import re
from datetime import datetime
from functools import cached_property
from itertools import compress, islice
from typing import Any, NamedTuple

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
_NUMBER[".,"] = re.compile("|".join(each.pattern for each in _NUMBER.values()), re.IGNORECASE)
_TO_SHAPE = str.maketrans("23456789", "11111111")
_TO_PLAIN = {mark: str.maketrans(mark + "−", ".-", gaps) for mark, gaps in _THOUSANDS.items()}
# What other programs write for a missing value. Any of them could also be a real label.
_MAYBE_MISSING = re.compile(r"\.|NaN|nan|NULL|null|N/A|n/a|<NA>|\\N")
# Excel saves a number of 12 digits or more to CSV as it shows it, with six digits at most.
_SHORTENED = re.compile(r"\d([.,]\d{1,5})?E\+1[1-9]")


def is_number(cell: Any, marks: str = ".,") -> bool:
    """Say whether a cell is a number under any of some decimal marks."""
    return _NUMBER[marks].fullmatch(str(cell)) is not None


class _Numbers(NamedTuple):
    """A column's distinct cells as numbers. `twins` are the codes of two that would merge."""

    plain: list[str]
    values: list[Any]
    whole: bool
    twins: tuple[int, int] | None


class CodedCells:
    """A column's distinct cells, and the code of each row's cell: -1 where it is missing.

    `cells` is indexed by line, and named by its place in a row.
    """

    def __init__(self, name: str, cells: pd.Series, origin: Origin) -> None:
        self.name, self.origin, self.lines, self.place = name, origin, cells.index, cells.name
        codes, distinct = pd.factorize(cells)
        found = distinct.tolist()
        texts = list(map(str, found))
        stripped = list(map(str.strip, texts))
        present = [text not in MISSING for text in stripped]
        self.cells: list[Any] = found
        self.codes, self.texts, self.stripped = codes, texts, stripped
        if not all(present):
            self.codes = np.where(present, np.cumsum(present) - 1, -1)[codes]
            kept = (list(compress(each, present)) for each in (found, texts, stripped))
            self.cells, self.texts, self.stripped = kept
        #: The decimal marks under which every cell is a number.
        self.marks = _marks(self.cells)
        #: Whether most of the first rows differ, as measurements do and codes don't.
        self.is_varied = 2 * self.codes[:SAMPLE_ROWS].max(initial=0) > SAMPLE_ROWS
        self._read: dict[str, _Numbers] = {}

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of rows that have each cell."""
        return np.bincount(self.codes + 1)[1:]

    @cached_property
    def proven_mark(self) -> str | None:
        """The decimal mark, if only one fits. Codes such as 1.1 and 1.10 prove none."""
        proven = len(self.marks) == 1 and not self._numbers_under(self.marks[0]).twins
        return self.marks[0] if proven else None

    def typed(self, proven: set[str]) -> tuple[Any, Problem | None]:
        """Return the values, given the decimal marks that the file proves."""
        mark = self.origin.decimal or self._mark(proven)
        if mark in self.marks:
            return self._numbers(self._numbers_under(mark))
        if all(text.lower() in _TRUTH for text in self.stripped):
            truth = self._spread(pd.array([_TRUTH[text.lower()] for text in self.stripped]))
            return gapped(truth), None
        if all(isinstance(cell, datetime) for cell in self.cells):
            return self._spread(np.array(self.cells, "datetime64[us]")), None
        if problem := self._bad_cell():
            # So that as.numeric doesn't take the 1.100 of a file with decimal commas for 1.1.
            fits = [_fits(cell, mark) for cell in self.cells]
            plain = iter(_plain(list(compress(self.cells, fits)), mark))
            both = zip(fits, self.texts, strict=True)
            return self._spread([next(plain) if fit else text for fit, text in both]), problem
        advice = "which may mean a missing value. If so, make it missing or leave it out with a "
        advice += f"subset. If it is a label, write factor({name_text(self.name)})."
        return self._spread(self.texts), self._problem("caution", _MAYBE_MISSING, advice)

    def _numbers_under(self, mark: str) -> _Numbers:
        if mark not in self._read:
            plain = _plain(self.cells, mark)
            whole = are_whole(plain)
            values = list(map(int if whole else float, plain))
            twins = None if self.is_varied and not whole else _twins(values, plain)
            self._read[mark] = _Numbers(plain, values, whole, twins)
        return self._read[mark]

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
        point, comma = (float(_plain([self.cells[code]], mark)[0]) for mark in ".,")
        raise MultinomialError(
            f"{self._has(code)}, which is {point:.15g} if the decimal mark is a point and "
            f"{comma:.15g} if it is a comma. Name the decimal mark with {option('decimal')}."
        )

    def _numbers(self, numbers: _Numbers) -> tuple[Any, Problem | None]:
        name, (plain, values, whole, twins) = name_text(self.name), numbers
        if whole and abs(longest := max(values, key=abs)) >= 2**63:
            reason = f"{self._has(values.index(longest))}, too long for a number"
        elif twins:
            reason = f"{self._has(twins[1])}, and also {self.cells[twins[0]]!r}"
        elif whole:
            return gapped(self._spread(pd.array(values, "Int64"))), None
        else:
            advice = (
                "as Excel shortens a long number. If these are identifiers, export them as text."
            )
            large = "E" in "".join(plain)
            problem = self._problem("shortened", _SHORTENED, advice) if large else None
            return self._spread(np.array(values)), problem
        way_out = f"Write factor({name}) if these are codes, or as.numeric({name}) if amounts."
        return self._spread(plain), Problem("codes", f"{reason}, so it is kept as text. {way_out}")

    def _bad_cell(self) -> Problem | None:
        if UNCALCULATED in self.texts:
            advice = "a formula with no saved result. Open the workbook, recalculate and save it."
            return self._problem("error", re.compile(UNCALCULATED), advice)
        advice = "Correct that cell, or empty it if the value is missing."
        if problem := self._problem("error", CELL_ERROR, f"a spreadsheet error. {advice}"):
            return problem
        # With words in up to a tenth of its rows, a column was probably meant as numbers.
        most, marks = max(1, int(self.counts.sum()) // 10), self.origin.decimal or ".,"
        found = (code for code, text in enumerate(self.texts) if not is_number(text, marks))
        words = list(islice(found, most + 1))
        if len(words) == len(self.texts) or not 0 < self.counts[words].sum() <= most:
            return None
        message = f"{self._has(words[0])}, among numbers, so it is kept as text."
        return Problem(
            "words", f"{message} {advice} For levels, write factor({name_text(self.name)})."
        )

    def _problem(self, kind: Any, pattern: re.Pattern[str], advice: str) -> Problem | None:
        found = tuple(compress(self.texts, map(pattern.fullmatch, self.stripped)))
        said = found and f"{self._has(self.texts.index(found[0]))}, {advice}"
        return Problem(kind, said, found if kind == "caution" else ()) if said else None

    def _spread(self, distinct: Any) -> pd.Series:
        return pd.Series(pd.Series(distinct).array.take(self.codes, allow_fill=True))

    def _has(self, code: int) -> str:
        where = self.origin.place(self.lines[(self.codes == code).argmax()], self.place)
        return f"Column {self.name!r} has {self.texts[code][:60]!r} in {where}"


def _fits(cell: Any, mark: str) -> bool:
    # A workbook's own numbers need no mark.
    is_text = isinstance(cell, str)
    return bool(_NUMBER[mark].fullmatch(cell)) if is_text else isinstance(cell, int | float)


def _marks(cells: list[Any]) -> list[str]:
    """Return the decimal marks under which every cell is a number."""
    marks = [mark for mark in ".," if all(_fits(cell, mark) for cell in cells[:100])]
    if marks and set(map(type, cells)) == {str}:
        # To `_NUMBER` the digits 1 to 9 are alike, so a few shapes stand for all the cells.
        shapes = "\0".join(cells).translate(_TO_SHAPE).split("\0")
        cells = list(set(shapes)) if len(shapes) == len(cells) else cells
    return [mark for mark in marks if all(_fits(cell, mark) for cell in cells)]


def _plain(numbers: list[Any], mark: str) -> list[str]:
    """Spell numbers as Python does, keeping the zeros that tell codes apart."""
    texts = "\n".join([each.strip() for each in numbers if isinstance(each, str)])
    plain = iter(texts.translate(_TO_PLAIN[mark]).split("\n"))
    return [next(plain) if isinstance(each, str) else str(each) for each in numbers]


def are_whole(plain: list[str]) -> bool:
    return bool(re.fullmatch(r"[-+\d]+", "".join(plain)))


def _twins(values: list[Any], plain: list[str]) -> tuple[int, int] | None:
    """Find two spellings of one code. Rounding leaves "-0.0" beside "0.0": those are not."""
    if len(set(values)) == len(values):
        return None
    if all(abs(value) < LONG and value % 1 == 0 for value in values):
        plain = [re.sub(r"\.0*$", "", text) for text in plain]  # "7.0" was once a float
    seen: dict[Any, int] = {}
    pairs = ((seen.setdefault(value, code), code) for code, value in enumerate(values))
    spelt_apart = (
        (a, b) for a, b in pairs if a != b and plain[a].lstrip("+-") != plain[b].lstrip("+-")
    )
    return next(spelt_apart, None)
