"""R's .rds files. They are read from rdata's parse tree, as its frames lose haven's labels."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from multinomial.data.files.contents import Contents, Doubt
from multinomial.data.files.labelled import Variable, assemble
from multinomial.errors import MultinomialError, require

_VECTORS = ("LGL", "INT", "REAL", "STR")


def read_rds(path: Path, encoding: str | None = None) -> Contents:
    """Read a data frame that R's saveRDS wrote."""
    parsed = require("rdata", "files").parser.parse_file(path, extension=".rds")
    reader = _Reader(encoding or parsed.extra.encoding or "utf-8")
    about = reader.attributes(parsed.object)
    if "data.frame" not in reader.listed(about.get("class")):
        raise MultinomialError(
            f"{path} holds no data frame. In R, save one with saveRDS(as.data.frame(x), path)."
        )
    # R stores the row names 1 to n as the pair (NA, -n) or (NA, n).
    row_names = reader.listed(about["row.names"])
    compact = len(row_names) == 2 and pd.isna(row_names[0])
    n_rows = abs(row_names[1]) if compact else len(row_names)
    variables, doubts = [], {}
    for name, column in zip(reader.listed(about["names"]), parsed.object.value, strict=True):
        if column.info.type.name in _VECTORS and len(column.value) == n_rows:
            variables.append(reader.variable(name, column))
        else:
            variables.append(Variable(name, pd.Series(np.full(n_rows, np.nan))))
            doubts[name] = Doubt(
                "error",
                f"Column {name!r} of {path} is not a plain vector, and was not read. In R, "
                "split a list or matrix into columns, and convert times with as.POSIXct.",
            )
    contents = assemble(variables)
    return Contents(contents.frame, contents.doubts | doubts)


class _Reader:
    def __init__(self, encoding: str) -> None:
        self.encoding = encoding
        self.convert_char = require("rdata.conversion", "files").convert_char

    def text(self, node: Any) -> str | None:
        return self.convert_char(node, default_encoding=self.encoding)

    def attributes(self, node: Any) -> dict[str | None, Any]:
        """Walk R's linked list of attributes."""
        found, pair = {}, node.attributes
        while pair is not None and pair.info.type.name == "LIST":
            symbol = pair.tag.referenced_object or pair.tag
            found[self.text(symbol.value)], pair = pair.value
        return found

    def vector(self, node: Any) -> pd.Series:
        if node.info.type.name == "STR":
            return pd.Series([self.text(each) for each in node.value])
        values = pd.Series(np.ma.getdata(node.value))
        if np.ma.is_masked(node.value) and node.info.type.name != "REAL":
            return values.convert_dtypes().mask(np.ma.getmaskarray(node.value))
        return values

    def listed(self, node: Any) -> list[Any]:
        return [] if node is None else self.vector(node).tolist()

    def variable(self, name: str, node: Any) -> Variable:
        about, values = self.attributes(node), self.vector(node)
        classes = self.listed(about.get("class"))
        if "factor" in classes:
            # addNA makes NA a level of its own.
            levels = ["<NA>" if pd.isna(each) else each for each in self.listed(about["levels"])]
            codes = values.fillna(0).to_numpy(int) - 1
            values = pd.Series(pd.Categorical.from_codes(codes, levels, "ordered" in classes))
        elif "integer64" in classes:
            # bit64 keeps each integer in the bits of a double, with the lowest for NA.
            whole = values.to_numpy().view(np.int64)
            values = pd.Series(pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min))
        elif "Date" in classes or "POSIXct" in classes:
            seconds = values.astype(float) * (86_400 if "Date" in classes else 1)
            micro = (seconds.where(np.isfinite(seconds)) * 1e6).round().to_numpy()
            values = pd.Series(micro.astype("datetime64[us]"))
            values = values if "Date" in classes else values.dt.tz_localize("UTC")
        value_labels = {}
        if "labels" in about and "factor" not in classes:
            texts = self.listed(self.attributes(about["labels"]).get("names"))
            value_labels = dict(zip(self.listed(about["labels"]), texts, strict=False))
        missing = [(code, code) for code in self.listed(about.get("na_values"))]
        if bounds := self.listed(about.get("na_range")):
            missing.append((bounds[0], bounds[1]))
        label = next(map(str, self.listed(about.get("label"))), None)
        return Variable(name, values, label, value_labels, missing)
