"""Choosing a reader by the file's extension, and checking its options."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from multinomial import progress
from multinomial.errors import MultinomialError, check_choice, check_whole, listing, warn
from multinomial.files.contents import Contents, option
from multinomial.files.delimited import read_delimited
from multinomial.files.labelled import read_readstat, read_stata
from multinomial.files.parquet import read_parquet
from multinomial.files.rds import read_rds
from multinomial.files.workbooks import read_workbook
from multinomial.keywords import takes_synonyms

_TABLE = "decimal skiprows skipfooter header_rows"
# The extensions, their reader, and the options that it takes.
_FORMATS: list[tuple[str, Callable[..., Contents], str]] = [
    (".csv .tsv .tab .txt", read_delimited, f"sep encoding quote {_TABLE}"),
    (".xlsx .xlsm .xls", read_workbook, f"sheet {_TABLE}"),
    (".parquet .pq", read_parquet, ""),
    (".dta", read_stata, "encoding"),
    (".sav .zsav .sas7bdat .xpt", read_readstat, "encoding"),
    (".por", read_readstat, ""),
    (".rds .rdata .rda", read_rds, "encoding sheet"),
]
_READERS = {
    end: (reader, takes.split()) for ends, reader, takes in _FORMATS for end in ends.split()
}
_CHOICES = {"decimal": [".", ","], "quote": ['"', "'", ""]}


@takes_synonyms()
def read(
    path: str | os.PathLike[str],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skiprows: int | None = None,
    skipfooter: int | None = None,
    header_rows: int | None = None,
    quote: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, Stata, SPSS, SAS or R file.

    Parameters
    ----------
    path : str or path
        The file, whose extension gives the format, or a folder of Parquet files.
    sep : str, optional
        The separator of a text file. A comma, semicolon, tab, bar or space is found without it.
    decimal : {".", ","}, optional
        The decimal mark. It is needed only where the file's numbers don't settle it.
    encoding : str, optional
        The encoding of the text. By default, UTF-8 or what the file declares.
    skiprows : int, optional
        The number of lines above the header. Titles and comments are found without it.
    skipfooter : int, optional
        The number of rows under the data, not counting empty ones. Notes are found without it.
    header_rows : int, optional
        The number of rows in the header, of which the first has the names. With 0, they are V1...
    quote : str, optional
        The quote around a text file's cells, or "" for none. Without it, stray quotes are refused.
    sheet : str, optional
        The name of a workbook's sheet, or of a data frame in an .RData file.

    Returns
    -------
    pandas.DataFrame
        Identifiers and codes keep their identity, and fully labelled variables are
        Categoricals in code order. ``attrs["labels"]`` maps columns to variable labels, and
        ``attrs["weights"]`` names the column that an SPSS file is weighted by, if any.

    Raises
    ------
    MultinomialError
        If the file can't be read, or can be read in two ways.

    Warns
    -----
    MultinomialWarning
        For a column with a bad cell, such as ``#DIV/0!``. That column is left as text.
    """
    options = {"sep": sep, "decimal": decimal, "encoding": encoding, "quote": quote, "sheet": sheet}
    rows = {"skiprows": skiprows, "skipfooter": skipfooter, "header_rows": header_rows}
    contents = read_contents(path, **rows, **options)
    if weights := contents.frame.attrs.get("weights"):  # a merge would lose the mark
        warn(f"The rows of {path} are weighted by {weights!r}. Pass those weights to each model.")
    for problem in dict.fromkeys(contents.problems.values()):
        if problem.kind != "codes":  # text is the right type for codes
            warn(problem.message)
    return contents.frame


def read_contents(name: str | os.PathLike[str], **options: Any) -> Contents:
    """Read a file as `read` does, but hand the problems to the caller."""
    if not isinstance(name, str | os.PathLike):
        raise MultinomialError(f"The path must be text or a Path, not {type(name).__name__}.")
    path = Path(os.path.expanduser(name))
    if not os.path.exists(path):
        raise MultinomialError(f"There is no file {str(name)!r}.")
    extension = ".parquet" if path.is_dir() else path.suffix.lower()
    if extension not in _READERS:
        known = listing(_READERS, len(_READERS), "or")
        raise MultinomialError(f"Can't tell the format of {name}: it must end in {known}.")
    reader, takes = _READERS[extension]
    given = {key: value for key, value in options.items() if value is not None}
    if unused := [option(key) for key in given if key not in takes]:
        raise MultinomialError(f"{listing(unused)} can't be used with {name}.")
    _check_values(given)
    try:
        with progress.task("Reading", unit=None):
            contents = reader(path, **given)
    except (MultinomialError, MemoryError):
        raise
    except UnicodeError as error:
        raise MultinomialError(
            f"{name} is not {given.get('encoding', 'UTF-8')} text. Name its encoding, such as "
            f"cp1252, utf-16 or gbk, with {option('encoding')}."
        ) from error
    except Exception as error:  # each format's library has errors of its own
        raise MultinomialError(f"Can't read {name}: {str(error).strip().rstrip('.')}.") from error
    contents.frame.attrs.setdefault("labels", {})
    for column, each in contents.problems.items():
        if each.values or each.kind == "shortened":
            contents.frame.attrs.setdefault("suspect", {})[column] = [each.message, *each.values]
    return contents


def _check_values(given: dict[str, Any]) -> None:
    for name, value in given.items():
        if name in ("skiprows", "skipfooter", "header_rows"):
            check_whole(name, value, least=0)
        elif name in _CHOICES:
            check_choice(name, value, _CHOICES[name])
        elif name == "sep" and not (isinstance(value, str) and len(value) == 1):
            raise MultinomialError(f"{option('sep')} must be one character, not {value!r}.")
