"""Choosing a reader by the file's extension, and checking its options."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from multinomial import progress
from multinomial.data.files.contents import Contents, option
from multinomial.data.files.delimited import read_delimited
from multinomial.data.files.labelled import read_sas, read_spss, read_stata
from multinomial.data.files.parquet import read_parquet
from multinomial.data.files.rds import read_rds
from multinomial.data.files.workbooks import read_workbook
from multinomial.errors import MultinomialError, check_choice, check_whole, listing, warn
from multinomial.keywords import takes_synonyms

# The extensions, their reader, and the options that it takes.
_FORMATS: list[tuple[str, Callable[..., Contents], str]] = [
    (".csv .tsv .tab .txt", read_delimited, "sep decimal encoding skiprows"),
    (".xlsx .xlsm .xls", read_workbook, "decimal skiprows sheet"),
    (".parquet .pq", read_parquet, ""),
    (".dta", read_stata, ""),
    (".sav .zsav", read_spss, "encoding"),
    (".sas7bdat .xpt", read_sas, "encoding"),
    (".rds", read_rds, "encoding"),
]
_READERS = {
    extension: (reader, options.split())
    for extensions, reader, options in _FORMATS
    for extension in extensions.split()
}


@takes_synonyms()
def read(
    path: str | os.PathLike[str],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skiprows: int | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, Stata, SPSS, SAS or .rds file.

    Parameters
    ----------
    path : str or path
        The file. Its extension gives the format.
    sep : str, optional
        The separator of a text file. A comma, semicolon, tab or bar is found without it.
    decimal : {".", ","}, optional
        The decimal mark. It is needed only where the file's numbers don't settle it.
    encoding : str, optional
        The encoding of the text. Delimited files are UTF-8 by default.
    skiprows : int, optional
        The number of lines above the header. Titles and comments are found without it.
    sheet : str, optional
        The name of a workbook's sheet. By default, the first, or else the one with a table.

    Returns
    -------
    pandas.DataFrame
        Identifiers and codes keep their identity, and fully labelled variables are
        Categoricals in code order. ``attrs["labels"]`` maps columns to variable labels.

    Raises
    ------
    MultinomialError
        If the file can't be read, or can be read in two ways.

    Warns
    -----
    MultinomialWarning
        For a column with a bad cell, such as ``#DIV/0!``. That column is left as text.
    """
    contents = read_contents(
        path, sep=sep, decimal=decimal, encoding=encoding, skiprows=skiprows, sheet=sheet
    )
    for doubt in dict.fromkeys(contents.doubts.values()):
        if doubt.kind != "codes":  # text is the right type for codes
            warn(doubt.message)
    return contents.frame


def read_contents(name: str | os.PathLike[str], **options: Any) -> Contents:
    """Read a file as `read` does, but hand the doubts to the caller."""
    if not isinstance(name, str | os.PathLike):
        raise MultinomialError(f"The path must be text or a Path, not {type(name).__name__}.")
    path = Path(os.path.expanduser(name))
    if not os.path.isfile(path):
        raise MultinomialError(f"There is no file {str(name)!r}.")
    if path.suffix.lower() not in _READERS:
        known = listing(_READERS, len(_READERS), "or")
        raise MultinomialError(f"Can't tell the format of {name}: it must end in {known}.")
    reader, takes = _READERS[path.suffix.lower()]
    given = {key: value for key, value in options.items() if value is not None}
    if unused := [option(key) for key in given if key not in takes]:
        raise MultinomialError(f"{listing(unused)} can't be used with {name}.")
    _check_values(**given)
    try:
        with progress.task("Reading", unit=None):
            contents = reader(path, **given)
    except (MultinomialError, MemoryError):
        raise
    except Exception as error:  # each format's library has errors of its own
        raise MultinomialError(f"Can't read {name}: {str(error).strip().rstrip('.')}.") from error
    contents.frame.attrs.setdefault("labels", {})
    _restore_integers(contents.frame)
    return contents


def _restore_integers(frame: pd.DataFrame) -> None:
    """Undo what a missing value does to whole numbers: it has them stored as floats."""
    for place, (_, column) in enumerate(frame.items()):
        gaps = column.dtype.kind == "f" and column.hasnans and column.notna().any()
        # Larger floats may have lost digits, and as integers they would pass for exact codes.
        exact = 2**24 if column.dtype == "float32" else 1e15
        if gaps and column.abs().max() < exact and (column.dropna() % 1 == 0).all():
            frame.isetitem(place, column.astype("Int64"))


def _check_values(sep: Any = ",", decimal: Any = ".", skiprows: Any = 0, **_: Any) -> None:
    if not isinstance(sep, str) or len(sep) != 1:
        raise MultinomialError(f"{option('sep')} must be one character, not {sep!r}.")
    check_choice("decimal mark", decimal, [".", ","])
    check_whole("skiprows", skiprows, least=0)
