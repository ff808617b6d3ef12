"""Long text files: the two ends give the layout, and pandas parses the data between them."""

import inspect
import re
import warnings
from io import BytesIO
from typing import Any

import pandas as pd

from multinomial.files.columns import MISSING, CodedCells
from multinomial.files.contents import Contents
from multinomial.files.layout import SheetLayout
from multinomial.files.table import read_table

# The default parser of older pandas can be off in the last digit.
_HAS_PRECISION = "float_precision" in inspect.signature(pd.read_csv).parameters
_EXACT = {"float_precision": "round_trip"} if _HAS_PRECISION else {}
# From here on, a float may be an identifier that has lost digits.
_LARGE = 1e11
_LEADING_ZERO = re.compile(rb"0(?<![\d.:/+-]0)\d")


def read_in_bulk(lines: list[bytes], ends: SheetLayout, dialect: dict[str, Any]) -> Contents | None:
    """Read the data, or return None unless each line of them is one full row."""
    origin, places, sep = ends.origin, range(len(ends.names)), dialect["delimiter"]
    index = range(min(ends.body), max(ends.body) + 1)
    data = b"".join(lines[index.start - 1 : index.stop - 1])
    samples = {place: CodedCells("", cells, origin) for place, cells in ends.cells().items()}
    proofs = {place: sample.proven_mark() for place, sample in samples.items()}
    mark = origin.decimal or ("," if {*proofs.values()} - {None} == {","} and sep != "," else ".")
    # pandas types the varied numbers. The rest stay text, so that 01 and 1 stay apart.
    varied = {place for place, sample in samples.items() if sample.is_varied}
    floats = {place for place in varied if proofs[place] == mark}
    whole = {place for place in varied if "".join(samples[place].texts).isdigit()}
    numeric = floats | (set() if not whole or _LEADING_ZERO.search(data) else whole)

    def parse() -> pd.DataFrame:
        return pd.read_csv(
            BytesIO(data),
            names=places,
            index_col=False,
            dtype={place: object for place in places if place not in numeric},
            decimal=mark,
            keep_default_na=False,
            na_values=dict.fromkeys(numeric, MISSING),
            skip_blank_lines=False,
            **dialect | _EXACT,
        )

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*float_precision")
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        warnings.simplefilter("ignore", pd.errors.ParserWarning)  # ragged rows are counted below
        cells, sure = parse(), numeric if sep + mark == ",." else floats
        exact = {p for p in sure if cells[p].dtype == float and cells[p].abs().max() < _LARGE}
        if (exact := exact | {p for p in numeric if cells[p].dtype == "int64"}) != numeric:
            numeric = exact
            cells = parse()
    for place in set(places) - numeric:
        cells[place] = pd.Categorical.from_codes(*pd.factorize(cells[place]))
    texts = cells.drop(columns=list(numeric))
    inside = sum(texts[p].str.count(re.escape(sep)).sum() for p in texts) if b'"' in data else 0
    ragged = data.count(sep.encode()) - inside != len(index) * (len(places) - 1)
    empty = (texts == "").all(axis=1) & cells[list(numeric)].isna().all(axis=1)
    if len(cells) != len(index) or ragged or empty.any() or (b"#" in data and b"\n#" in data):
        return None
    return read_table(ends, cells.set_axis(index), filter(None, map(proofs.get, numeric)))
