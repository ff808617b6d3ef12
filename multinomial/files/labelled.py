"""Stata, SPSS and SAS files: codes with value labels, and variables with labels."""

import re
import struct
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.io.stata import StataReader

from multinomial.errors import require
from multinomial.files.contents import Contents, Problem
from multinomial.formula.labels import label_text
from multinomial.formula.tree import name_text

# Stata stores the labels of its missing values, .a to .z, under codes above this.
_LARGEST_STATA_CODE = 2_147_483_620
_USUAL_MISSING_CODE = re.compile(r"-\d+|9+[5-9]|([5-8])\1+|[89]")
DAY = 86_400
#: The day that dates count from, the seconds in one step, and any time zone.
Clock: TypeAlias = tuple[str, float, str | None]
# By each program's formats. Stata's years, and its counts of months and the like, stay numbers.
_STATA_CLOCKS = {r"%-?t?d.*": ("1960", DAY, None), r"%-?tc.*": ("1960", 0.001, None)}
_SPSS_CLOCKS = {"[AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR": ("1582-10-14", 1, None)}
_SAS_DATES = "DATE|(WEEK|WORD)DAT[EX]|(MMDDYY|DDMMYY|YYMMDD)[BCDNPS]?|MONYY|(B|E|IS)8601DA"
_SAS_TIMES = "DATETIME|DATEAMPM|MDYAMPM|(B|E|IS)8601D[NTXZ]"
_SAS_CLOCKS = {_SAS_DATES: ("1960", DAY, None), _SAS_TIMES: ("1960", 1, None)}


@dataclass(frozen=True)
class StoredColumn:
    """A column as a statistics package stores it. `missing` holds ranges of codes."""

    name: str
    values: pd.Series
    label: str | None = None
    value_labels: Mapping[Any, str] = field(default_factory=dict)
    missing: Sequence[tuple[Any, Any]] = ()
    clock: Clock | None = None


def read_stata(path: Path, encoding: str | None = None) -> Contents:
    """Read a .dta file. pandas does it, so no extra is needed."""

    # pandas has no public way to name the encoding, or to get a variable's format and label set.
    class Reader(StataReader):
        def _set_encoding(self) -> None:
            self._encoding = encoding or ("cp1252" if self._format_version < 118 else "utf-8")

    with Reader(path, convert_dates=False, convert_categoricals=False) as reader:
        frame, labels = reader.read(), reader.variable_labels()
        sets = {
            name: {int(code): text for code, text in codes.items() if code <= _LARGEST_STATA_CODE}
            for name, codes in reader.value_labels().items()
        }
    clocks = [_clock(form, _STATA_CLOCKS) for form in reader._fmtlist]
    return assemble(
        StoredColumn(name, frame[name], labels[name], sets.get(uses, {}), clock=clock)
        for name, uses, clock in zip(frame, reader._lbllist, clocks, strict=True)
    )


def read_readstat(path: Path, **options: Any) -> Contents:
    """Read an SPSS or SAS file."""
    kind = {".zsav": "sav", ".xpt": "xport"}.get(path.suffix.lower(), path.suffix.lower()[1:])
    read = getattr(require("pyreadstat", "files"), f"read_{kind}")
    # Only with user_missing does pyreadstat say which labelled codes are declared missing.
    options |= {"user_missing": True} if kind == "sav" else {}
    frame, about = read(str(path), disable_datetime_conversion=True, **options)
    clocks = _SPSS_CLOCKS if kind in ("sav", "por") else _SAS_CLOCKS
    contents = assemble(
        StoredColumn(
            name,
            frame[name],
            about.column_names_to_labels.get(name),
            about.variable_value_labels.get(name, {}),
            [(codes["lo"], codes["hi"]) for codes in about.missing_ranges.get(name, [])],
            _clock(about.original_variable_types.get(name), clocks),
        )
        for name in frame
    )
    numeric = [name for name in frame if about.readstat_variable_types[name] != "string"]
    weights = _sav_weights(path, numeric) if kind == "sav" else kind == "por" and _por_weights(path)
    contents.frame.attrs |= {"weights": weights} if weights else {}
    return contents


def _sav_weights(path: Path, numeric: list[str]) -> str | None:
    """Return the variable of WEIGHT BY, which pyreadstat doesn't report.

    The header gives the number of its record. Long text takes several records, a number one.
    """
    with path.open("rb") as file:
        header = file.read(176)
        order, passed = "<" if header[64] else ">", 0
        for _ in range(struct.unpack_from(f"{order}i", header, 76)[0]):
            _, width, has_label, n_missing = struct.unpack(f"{order}4i16x", file.read(32))
            label = struct.unpack(f"{order}i", file.read(4))[0] if has_label else 0
            file.seek(label + -label % 4 + 8 * abs(n_missing), 1)
            passed += width == 0
    return numeric[passed - 1] if passed else None


def _por_weights(path: Path) -> str | None:
    """Return the name in record 6, which follows records 4 and 5. Its length is in base 30."""
    with path.open(encoding="latin-1") as file:
        header = "".join(line.ljust(80) for line in file.read(2000).split("\n"))
    found = re.search(r"4\w+/(?:5\w+/)?6([1-9A-T]+)/(.*)", header)
    return found[2][: int(found[1], 30)] if found else None


def _clock(form: str | None, clocks: Mapping[str, Clock]) -> Clock | None:
    return next((clocks[k] for k in clocks if re.fullmatch(rf"({k})[\d.]*", form or "")), None)


def assemble(variables: Iterable[StoredColumn]) -> Contents:
    """Build a frame, with missing codes, value labels and dates applied."""
    columns, labels, problems = [], {}, {}
    for variable in variables:
        values, problem = _decoded(variable)
        if variable.clock and values.dtype.kind in "if":
            values, problem = _dates(variable.name, values, variable.clock)
        # Stata stores an age in one byte, where pandas would let age ** 2 overflow in silence.
        small = values.dtype in ("int8", "int16", "int32")
        columns.append((values.astype("int64") if small else values).rename(variable.name))
        if variable.label and variable.label.strip():
            labels[variable.name] = variable.label
        if problem:
            problems[variable.name] = problem
    frame = pd.concat(columns, axis=1)
    frame.attrs["labels"] = labels
    return Contents(frame, problems)


def _decoded(variable: StoredColumn) -> tuple[pd.Series, Problem | None]:
    values = variable.values
    if not variable.value_labels and not variable.missing:
        return values, None

    def is_missing(code: Any) -> bool:
        return pd.isna(code) or code == "" or any(a <= code <= b for a, b in variable.missing)

    found = values.dropna().unique().tolist()
    values = values.mask(values.isin([code for code in found if is_missing(code)]))
    present = {code for code in found if not is_missing(code)}
    labels = {code: text for code, text in variable.value_labels.items() if not is_missing(code)}
    if not present or not labels or variable.clock:
        return values, None
    unlabelled = present - labels.keys()
    if 3 * len(unlabelled) >= len(present):
        return values, _off_scale(variable.name, present, labels)
    labels |= {code: label_text(code) for code in unlabelled}
    codes = sorted(labels)
    positions = pd.Index(codes).get_indexer(values)
    return pd.Series(pd.Categorical.from_codes(positions, _levels(codes, labels))), None


def _dates(name: str, steps: pd.Series, clock: Clock) -> tuple[pd.Series, Problem | None]:
    start, step, zone = np.datetime64(clock[0], "us"), clock[1], clock[2]
    first, last = ((np.datetime64(y) - start) / np.timedelta64(1, "s") for y in ("0001", "10000"))
    seconds = steps.astype(float).replace([np.inf, -np.inf], np.nan) * step
    if (far := (seconds < first) | (seconds >= last)).any():
        said = f"Column {name!r} has a date outside the years 1 to 9999 in row {far.argmax() + 1}"
        return steps, Problem("error", f"{said}, so it is kept as numbers. Correct that date.")
    # Whole seconds go apart, since a float has too few digits for microseconds since 1582.
    whole, part = np.floor(seconds).to_numpy(), (seconds % 1 * 1e6).round().to_numpy()
    dates = pd.Series(start + whole.astype("m8[s]") + part.astype("m8[us]"))
    return dates.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else dates, None


def _levels(codes: list[Any], labels: Mapping[Any, str]) -> list[str]:
    """Name each code by its label, and by the code too where the label is not its own."""
    uses = Counter(text.strip() for text in labels.values())
    levels = []
    for code in codes:
        text = labels[code].strip()
        own = text and uses[text] == 1
        levels.append(labels[code] if own else f"{text} ({label_text(code)})".strip())
    return levels


def _off_scale(name: str, present: set[Any], labels: Mapping[Any, str]) -> Problem | None:
    """Notice labelled codes such as 99 that lie off the rest of a scale."""
    scale = present - labels.keys()
    if isinstance(lowest := min(scale), str):
        return None
    off = [code for code in sorted(present - scale) if code < 0 <= lowest or code > max(scale) + 1]
    if not (codes := tuple(c for c in off if _USUAL_MISSING_CODE.fullmatch(label_text(c)))):
        return None
    message = (
        f"Column {name!r} is read as numbers, including {label_text(codes[0])}, which is labelled "
        f"{labels[codes[0]]!r}. If that is no amount, make it missing or leave it out with a "
        f"subset. If it is one, write as.numeric({name_text(name)})."
    )
    return Problem("caution", message, codes)
