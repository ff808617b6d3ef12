"""The table that users hold: it shows itself, converts and saves."""

import os
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

from multinomial.errors import MultinomialError, check_whole, listing
from multinomial.output.writers import html, latex, markdown, plain, sheets, word
from multinomial.output.writers.files import replace_file
from multinomial.output.writers.grid import Grid
from multinomial.output.writers.layout import Page, fitted
from multinomial.text import printable

FORMATS = (".tex", ".html", ".md", ".docx", ".xlsx", ".csv")
# In centimetres: the line of LaTeX's article class, of A4 paper, and of a notebook.
_LATEX_WIDTH, _WORD_WIDTH, _SCREEN_WIDTH = 12.1, 16.0, 20.0


@dataclass(frozen=True, repr=False)
class Table:
    """A table for a paper, from `table` or `table_one`.

    It prints as text and shows as HTML in a notebook. Where no form of it fits the
    line, its columns are split among panels that stand one above another.
    """

    _grid: Grid
    # The layouts for a page, best first, if they aren't just the grid of frames and sheets.
    _layouts: tuple[Grid, ...] = ()

    def to_text(self, width: int = 100) -> str:
        """Return the table as plain text.

        Parameters
        ----------
        width : int
            The most characters in a line.
        """
        check_whole("width", width, 40)
        return plain.to_text(self._layouts or [self._grid], width)

    def to_latex(self, width: float = _LATEX_WIDTH, label: str | None = None) -> str:
        r"""Return LaTeX to `\input`. Its first line names the packages that it needs.

        Parameters
        ----------
        width : float
            The document's line in centimetres, which decides how the table is
            fitted to it. The default is that of the article class.
        label : str, optional
            A key for `\ref`. It needs a caption.
        """
        return latex.to_latex(*self._on_page(width), label)

    def to_html(self, width: float = _SCREEN_WIDTH) -> str:
        """Return HTML to put in a page.

        Parameters
        ----------
        width : float
            The room for a panel, in centimetres at 9 points.
        """
        return html.to_html(*self._on_screen(width))

    def to_markdown(self, width: float = _SCREEN_WIDTH) -> str:
        """Return Markdown with pipe tables.

        Parameters
        ----------
        width : float
            The room for a panel, in centimetres at 9 points.
        """
        return markdown.to_markdown(*self._on_screen(width))

    def to_frame(self) -> pd.DataFrame:
        """Return the cells as text, indexed by (variable, level), without the notes.

        With `layout="stacked"`, the index is (comparison, variable, level).
        """
        return sheets.to_frame(self._grid)

    def save(
        self, path: str | os.PathLike[str], width: float | None = None, label: str | None = None
    ) -> None:
        """Write the table to a file. If that fails, an existing file is left as it was.

        Parameters
        ----------
        path : str or path
            It ends in .tex, .html, .md, .docx, .xlsx or .csv.
        width : float, optional
            The line in centimetres: 12.1 for LaTeX, 16 for Word, and 20 for HTML and
            Markdown. Above 16, Word's page is landscape. Spreadsheets take no width.
        label : str, optional
            For LaTeX only, as in `to_latex`.
        """
        kind = format_of(path)
        if label is not None and kind != ".tex":
            raise MultinomialError(f"label is for .tex files, not {kind}.")
        if width is not None and kind in (".xlsx", ".csv"):
            raise MultinomialError(f"A {kind} file has no panels, so it takes no width.")
        if width is None:
            width = {".tex": _LATEX_WIDTH, ".docx": _WORD_WIDTH}.get(kind, _SCREEN_WIDTH)
        replace_file(Path(path), self._content(kind, width, label))

    def _on_page(self, width: float) -> tuple[Grid, Page]:
        return fitted(self._layouts or [self._grid], _page(width))

    def _on_screen(self, width: float) -> tuple[Grid, Page]:
        return fitted(self._layouts or [self._grid], replace(_page(width), points=None))

    def _content(self, kind: str, width: float, label: str | None) -> bytes:
        match kind:
            case ".tex":
                return latex.to_latex(*self._on_page(width), label).encode()
            case ".html":
                return html.to_document(*self._on_screen(width)).encode()
            case ".md":
                return markdown.to_markdown(*self._on_screen(width)).encode()
            case ".docx":
                return word.to_docx(*self._on_page(width), width)
            case ".xlsx":
                return sheets.to_xlsx(self._grid)
        # Without the byte-order mark, Excel doesn't read the file as UTF-8.
        return sheets.to_csv(self._grid).encode("utf-8-sig")

    def __repr__(self) -> str:
        return printable(self.to_text())

    def _repr_html_(self) -> str:
        return self.to_html()


def _page(width: Any) -> Page:
    if not isinstance(width, Real) or not 6 <= float(width) <= 50:
        raise MultinomialError(f"width is in centimetres, from 6 to 50, not {width!r}.")
    return Page.printed(float(width))


def format_of(path: Any) -> str:
    """Return a path's extension, or refuse it if no table is written that way."""
    kind = Path(path).suffix.lower() if isinstance(path, str | os.PathLike) else ""
    if kind not in FORMATS:
        raise MultinomialError(
            f"Can't tell the format of {path}: it must end in {listing(FORMATS, last='or')}."
        )
    return kind
