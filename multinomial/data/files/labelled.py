"""Stata, SPSS and SAS files: codes with value labels, and variables with labels."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from multinomial.data.files.contents import Contents, Doubt
from multinomial.errors import require

# Stata stores the labels of its missing values, .a to .z, under codes above this.
_LARGEST_STATA_CODE = 2_147_483_620
_USUAL_MISSING_CODE = re.compile(r"-\d+|9+[5-9]|([5-8])\1+|[89]")


@dataclass(frozen=True)
class Variable:
    """A column as a statistics package stores it. `missing` holds ranges of codes."""

    name: str
    values: pd.Series
    label: str | None = None
    value_labels: Mapping[Any, str] = field(default_factory=dict)
    missing: Sequence[tuple[Any, Any]] = ()


def read_stata(path: Path) -> Contents:
    """Read a .dta file. pandas does it, so no extra is needed."""
    with pd.read_stata(path, iterator=True, convert_categoricals=False) as reader:
        frame, labels, sets = reader.read(), reader.variable_labels(), reader.value_labels()
        # pandas has no public way to tell which set of labels a variable uses.
        uses = dict(zip(frame.columns, vars(reader)["_lbllist"], strict=True))
    # Stata stores an age in one byte, where pandas would let age ** 2 overflow in silence.
    frame = frame.astype({name: "int64" for name in frame if frame[name].dtype.kind == "i"})
    sets = {
        name: {int(code): text for code, text in codes.items() if code <= _LARGEST_STATA_CODE}
        for name, codes in sets.items()
    }
    return assemble(
        Variable(name, frame[name], labels.get(name), sets.get(uses[name], {})) for name in frame
    )


def read_spss(path: Path, encoding: str | None = None) -> Contents:
    """Read a .sav or .zsav file."""
    read = require("pyreadstat", "files").read_sav
    # Only with user_missing does pyreadstat say which labelled codes are declared missing.
    return _from_readstat(*read(str(path), encoding=encoding, user_missing=True))


def read_sas(path: Path, encoding: str | None = None) -> Contents:
    """Read a .sas7bdat or .xpt file."""
    pyreadstat = require("pyreadstat", "files")
    read = pyreadstat.read_xport if path.suffix.lower() == ".xpt" else pyreadstat.read_sas7bdat
    return _from_readstat(*read(str(path), encoding=encoding))


def _from_readstat(frame: pd.DataFrame, about: Any) -> Contents:
    return assemble(
        Variable(
            name,
            frame[name],
            about.column_names_to_labels.get(name),
            about.variable_value_labels.get(name, {}),
            [(codes["lo"], codes["hi"]) for codes in about.missing_ranges.get(name, [])],
        )
        for name in frame
    )


def assemble(variables: Iterable[Variable]) -> Contents:
    """Build a frame, with missing codes and value labels applied."""
    columns, labels, doubts = [], {}, {}
    for variable in variables:
        values, doubt = _decoded(variable)
        columns.append(values.rename(variable.name))
        if variable.label and variable.label.strip():
            labels[variable.name] = variable.label
        if doubt:
            doubts[variable.name] = doubt
    frame = pd.concat(columns, axis=1)
    frame.attrs["labels"] = labels
    return Contents(frame, doubts)


def _decoded(variable: Variable) -> tuple[pd.Series, Doubt | None]:
    values = variable.values
    if not variable.value_labels and not variable.missing:
        return values, None

    def is_missing(code: Any) -> bool:
        return pd.isna(code) or code == "" or any(a <= code <= b for a, b in variable.missing)

    found = values.dropna().unique().tolist()
    values = values.mask(values.isin([code for code in found if is_missing(code)]))
    present = {code for code in found if not is_missing(code)}
    labels = {code: text for code, text in variable.value_labels.items() if not is_missing(code)}
    if not present or not labels:
        return values, None
    if present - labels.keys():
        name = variable.name
        return values, _undeclared(name, present, labels) or _stray(name, present, labels)
    codes = sorted(labels)
    positions = pd.Index(codes).get_indexer(values)
    return pd.Series(pd.Categorical.from_codes(positions, _levels(codes, labels))), None


def _levels(codes: list[Any], labels: Mapping[Any, str]) -> list[str]:
    """Name each code by its label, and by the code too where the label is not its own."""
    uses = Counter(text.strip() for text in labels.values())
    levels = []
    for code in codes:
        text = labels[code].strip()
        own = text and uses[text] == 1
        levels.append(labels[code] if own else f"{text} ({_code_text(code)})".strip())
    return levels


def _undeclared(name: str, present: set[Any], labels: Mapping[Any, str]) -> Doubt | None:
    """Notice a labelled code, such as 99 for "Refused", that lies off the rest of a scale."""
    scale = present - labels.keys()
    if any(isinstance(code, str) for code in scale):
        return None
    for code in sorted(present - scale):
        off_scale = code < 0 <= min(scale) or code > max(scale) + 1
        if off_scale and _USUAL_MISSING_CODE.fullmatch(_code_text(code)):
            return Doubt(
                "caution",
                f"Column {name!r} is read as numbers, including {_code_text(code)}, which is "
                f"labelled {labels[code]!r}. If that is no amount, declare it missing in the "
                "file, or leave those rows out with a subset.",
            )
    return None


def _stray(name: str, present: set[Any], labels: Mapping[Any, str]) -> Doubt | None:
    """Notice a few codes without a label, which turn a set of categories into a slope."""
    strays = present - labels.keys()
    if 3 * len(strays) >= len(present) or isinstance(min(strays), str):
        return None
    return Doubt(
        "caution",
        f"Column {name!r} is read as numbers, because its code {_code_text(min(strays))} has no "
        f"label, though most have one. If they are categories, write factor({name}).",
    )


def _code_text(code: Any) -> str:
    return code if isinstance(code, str) else f"{code:.15g}"
