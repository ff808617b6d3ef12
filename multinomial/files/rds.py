"""R's saved data. It is read from rdata's parse tree, whose frames lose haven's labels."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any
from zoneinfo import available_timezones

import numpy as np
import pandas as pd

from multinomial.errors import MultinomialError, require, unknown
from multinomial.files.contents import Contents, Problem, gapped, only_one
from multinomial.files.labelled import DAY, StoredColumn, assemble

_VECTORS = ("LGL", "INT", "REAL", "STR")
_NO_VECTOR = (
    "is not a plain vector, and was not read. In R, split it, or convert it with as.POSIXct."
)


def read_rds(path: Path, encoding: str | None = None, sheet: str | None = None) -> Contents:
    """Read a data frame that R's saveRDS or save wrote."""
    rdata, single = require("rdata", "files"), path.suffix.lower() == ".rds"
    expand = {**rdata.parser.DEFAULT_ALTREP_MAP, b"deferred_string": _as_character}
    extension = ".rds" if single else ".rda"
    parsed = rdata.parser.parse_file(path, extension=extension, altrep_constructor_dict=expand)
    encoding = encoding or parsed.extra.encoding or "utf-8"

    def vector(node: Any) -> pd.Series:
        if node.info.type.name == "STR":
            text = rdata.conversion.convert_char
            return pd.Series([text(each, default_encoding=encoding) for each in node.value])
        values = pd.Series(np.ma.getdata(node.value))
        if node.info.type.name == "REAL":
            return values
        return gapped(values.convert_dtypes().mask(np.ma.getmaskarray(node.value)))

    objects = {"": parsed.object} if single else _pairs(parsed.object, encoding)
    frames = [n for n in objects if "data.frame" in _about(objects[n], vector).get("class", [])]
    if not frames:
        raise MultinomialError(f"{path} holds no data frame. In R, make one with as.data.frame.")
    if sheet is not None and sheet not in frames:
        raise unknown("data frame", sheet, frames)
    about = _about(frame := objects[sheet or only_one(frames, path)], vector)
    # R stores the row names 1 to n as the pair (NA, -n) or (NA, n).
    rows = about["row.names"]
    n_rows = int(abs(rows[1])) if len(rows) == 2 and pd.isna(rows[0]) else len(rows)
    variables, problems = [], {}
    for name, column in zip(about["names"], frame.value, strict=True):
        if column.info.type.name in _VECTORS and len(column.value) == n_rows:
            variables.append(_variable(name, vector(column), _about(column, vector)))
        else:
            variables.append(StoredColumn(name, pd.Series(np.full(n_rows, np.nan))))
            problems[name] = Problem("error", f"Column {name!r} of {path} {_NO_VECTOR}")
    contents = assemble(variables)
    return Contents(contents.frame, contents.problems | problems)


def _as_character(state: Any) -> tuple[Any, list[Any]]:
    """Spell the numbers of as.character(x), which R saves unspelt. rdata makes "nan" of NA."""
    numbers, scipen = state.value
    stored = np.ma.filled(numbers.value.astype(float), np.nan)
    distinct, codes = np.unique(stored, return_inverse=True)
    # R writes 15 digits, and an integer never with an exponent.
    shown = replace(numbers, value=[float(f"{x:.15g}") for x in distinct])
    penalty = replace(scipen, value=99 if numbers.info.type.name == "INT" else scipen.value)
    spell = require("rdata", "files").parser.DEFAULT_ALTREP_MAP[b"deferred_string"]
    info, texts = spell(replace(state, value=(shown, penalty)))
    texts = [replace(text, value=None) if text.value == b"nan" else text for text in texts]
    return info, [texts[code] for code in codes]


def _pairs(pair: Any, encoding: str = "latin-1") -> dict[str, Any]:
    """Walk one of R's linked lists: an object's attributes, or a workspace."""
    found = {}
    while pair is not None and pair.info.type.name == "LIST":
        found[(pair.tag.referenced_object or pair.tag).value.value.decode(encoding)], pair = (
            pair.value
        )
    return found


def _about(node: Any, vector: Callable[[Any], pd.Series]) -> dict[str, list[Any]]:
    """Return an object's attributes that are vectors, with the texts of any value labels."""
    nodes = _pairs(node.attributes)
    about = {key: vector(n).tolist() for key, n in nodes.items() if n.info.type.name in _VECTORS}
    texts = _about(nodes["labels"], vector).get("names", []) if "labels" in about else []
    return about | {"texts": texts}


def _variable(name: str, values: pd.Series, about: dict[str, list[Any]]) -> StoredColumn:
    classes, label = about.get("class", []), next(map(str, about.get("label", [])), None)
    if "factor" in classes:
        levels = ["<NA>" if pd.isna(each) else each for each in about["levels"]]  # as addNA makes
        codes, ordered = values.fillna(0).to_numpy(int) - 1, "ordered" in classes
        return StoredColumn(
            name, pd.Series(pd.Categorical.from_codes(codes, levels, ordered)), label
        )
    if "Date" in classes:
        return StoredColumn(name, values, label, clock=("1970", DAY, None))
    if "POSIXct" in classes:
        zones = available_timezones().intersection(about.get("tzone", [])[:1])
        return StoredColumn(name, values, label, clock=("1970", 1, next(iter(zones), "UTC")))
    if "integer64" in classes:
        # bit64 keeps each integer in the bits of a double, with the lowest for NA.
        whole = values.to_numpy().view(np.int64)
        values = gapped(pd.Series(pd.arrays.IntegerArray(whole, whole == -(2**63))))
    missing = [(code, code) for code in about.get("na_values", [])]
    missing += [tuple(about["na_range"])] if "na_range" in about else []
    value_labels = dict(zip(about.get("labels", []), about["texts"], strict=False))
    return StoredColumn(name, values, label, value_labels, missing)
