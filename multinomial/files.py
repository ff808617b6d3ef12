"""Reading the command's DATA: a bundled name, or a file by its extension."""

import os
import re
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from multinomial import datasets
from multinomial.errors import MultinomialError, listing, missing_extra, quoted

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": "\t"}
_EXCEL = (".xlsx", ".xlsm", ".xls")
_TYPED = {".parquet": pd.read_parquet, ".pq": pd.read_parquet, ".dta": pd.read_stata}
_MISSING = {"keep_default_na": False, "na_values": ["", "NA"]}
_TEXT = {"index_col": False, "low_memory": False, "skipinitialspace": True}
_TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average|合计|总计):?", re.IGNORECASE)


def read_data(name: str, **options: Any) -> pd.DataFrame:
    """Read a data set. The options are `sep`, `decimal`, `encoding`, `skiprows` and `sheet`."""
    path, given = Path(name), {key: value for key, value in options.items() if value is not None}
    kind = path.suffix.lower()
    takes = ["sep", "decimal", "encoding", "skiprows"] if kind in _SEPARATORS else []
    takes += ["decimal", "skiprows", "sheet"] if kind in _EXCEL else []
    bundled = name in datasets.names()
    if not bundled and not os.path.isfile(path):
        raise MultinomialError(
            f"There is no file {name!r}. The bundled data sets are {quoted(datasets.names())}."
        )
    if not bundled and kind not in (*_SEPARATORS, *_EXCEL, *_TYPED):
        known = listing([*_SEPARATORS, *_EXCEL, *_TYPED], 12, "or")
        raise MultinomialError(f"Can't tell the format of {name}: it must end in {known}.")
    if unused := [f"--{key}" for key in given if key not in takes]:
        raise MultinomialError(f"{listing(unused)} can't be used with {name}.")
    if len(given.get("sep", ",")) != 1:
        raise MultinomialError('--sep must be one character, or "tab".')
    if bundled:
        return datasets.load(name)
    try:
        frame = _TYPED[kind](path) if kind in _TYPED else _read_sheet(path, given)
    except MultinomialError:
        raise
    except ImportError as error:
        package = {".xls": "xlrd"}.get(kind, "openpyxl" if kind in _EXCEL else "pyarrow")
        raise missing_extra(package, "files") from error
    except UnicodeError as error:
        raise MultinomialError(
            f"{name} is not {given.get('encoding', 'UTF-8')} text. Name its encoding, as in "
            "--encoding cp1252, utf-16 or gbk."
        ) from error
    except Exception as error:  # each format's library has errors of its own
        hint = " Check --sep, --decimal and --skiprows." if kind in _SEPARATORS else ""
        raise MultinomialError(
            f"Can't read {name}: {str(error).strip().rstrip('.')}.{hint}"
        ) from error

    return _as_meant(frame)


def _as_meant(frame: pd.DataFrame) -> pd.DataFrame:
    """Undo what a file's format, and not its author, did to the columns."""
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(named) if named else frame
    for place, (_, column) in enumerate(frame.items()):
        if isinstance(column.dtype, pd.CategoricalDtype):
            # In Stata, labelling one value of a number, such as 99, doesn't make it a factor.
            if column.cat.categories.inferred_type.startswith("mixed"):
                frame.isetitem(place, column.astype(object))
        elif column.dtype.kind == "f" and column.hasnans and column.abs().max() < 1e15:
            whole = (column.dropna() % 1 == 0).all()
            frame.isetitem(place, column.astype("Int64") if whole else column)
    return frame


def _read_sheet(path: Path, options: dict[str, Any]) -> pd.DataFrame:
    kind = path.suffix.lower()
    read: Any = pd.read_excel
    if kind in _SEPARATORS:
        read = pd.read_csv
        options = {"sep": _SEPARATORS[kind], **_TEXT, **options}
    elif "sheet" in options:
        options["sheet_name"] = options.pop("sheet")
    with warnings.catch_warnings():
        # pandas only warns when it drops the ends of rows that are longer than the header.
        warnings.simplefilter("error", pd.errors.ParserWarning)
        frame = read(path, **_MISSING, **options)
    header = read(path, header=None, nrows=1, dtype=str, keep_default_na=False, **options)
    if header.empty:
        raise MultinomialError(f"The first row of {path} is empty. Use --skiprows or --sheet.")
    # The header as it was written: pandas renames repeats, which would hide them.
    frame.columns = [
        str(name).strip() for name in header.iloc[0].reindex(range(frame.shape[1]), fill_value="")
    ]
    frame = frame.loc[:, (frame.columns != "") | frame.notna().any()].dropna(how="all")
    if frame.shape[1] == 1 and re.search(r"[,;\t|]", frame.columns[0]):
        raise MultinomialError(
            f"{path} was read as one column, {frame.columns[0][:60]!r}. Name the separator with "
            "--sep, or pass over lines above the header with --skiprows."
        )
    for _, column in frame.items() if len(frame) else ():
        last = str(column.iloc[-1])
        if _TOTAL.fullmatch(last.strip()) and (column == last).sum() == 1:
            raise MultinomialError(f"The last row of {path} says {last!r}, not data. Delete it.")
    return frame
