"""A table as LaTeX with booktabs: a float if it fits a page, and otherwise a longtable."""

import re
import unicodedata

from wcwidth import width

from multinomial.errors import MultinomialError
from multinomial.report.folding import fold, pieces
from multinomial.report.tables.grid import Grid, Row, typeset
from multinomial.report.tables.layout import FONT_POINTS, Page, Panel, panels

_MOST_LINES_IN_A_FLOAT = 42
_SETUP = rf"\fontsize{{{FONT_POINTS}}}{{{FONT_POINTS + 2.5}}}\selectfont\setlength\tabcolsep{{4pt}}"
_MATHEMATICS = {"−": "-", "<": "<", ">": ">", "≤": r"\leq", "≥": r"\geq", "≠": r"\neq"} | {
    "≈": r"\approx",
    "∞": r"\infty",
    "×": r"\times",
    "±": r"\pm",
    "²": "^2",
    "³": "^3",
    **{chr(ord("₀") + digit): f"_{digit}" for digit in range(10)},
}
_ESCAPES = str.maketrans(
    {
        **{mark: "\\" + mark for mark in "&%$#_{}"},
        **{mark: f"${{{code}}}$" for mark, code in _MATHEMATICS.items()},
        # At the start of a row, these would be read as options of the command before it.
        **{mark: f"{{{mark}}}" for mark in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\UseTextSymbol{T1}{\textquotedbl}",
        "†": r"\dag{}",
        "‡": r"\ddag{}",
        "§": r"\S{}",
        "\n": r"\par ",
    }
)


def _greek(match: re.Match[str]) -> str:
    name = unicodedata.name(match[0]).split()[-1].lower().replace("lamda", "lambda")
    return f"$\\{name.title() if match[0].isupper() else name}$"


def escaped(text: str) -> str:
    """Make text print as typed. Symbols that pdfLaTeX lacks are set as mathematics."""
    text = re.sub(r"([-',])(?=\1)", r"\1\\kern0pt{}", text.translate(_ESCAPES))
    # A Greek letter on its own is a symbol; a Greek word needs the document's own font.
    return re.sub(r"(?<![Ά-ώ])[α-ξπρσ-ωΓΔΘΛΞΠΣΦΨΩ](?![Ά-ώ])", _greek, text)


def _label(text: str) -> str:
    """Escape text, and let a word break if it may be too long for its column."""
    parts = pieces(text)
    joints = [
        r"\allowbreak{}" if (a[-1] + b[0]).isascii() and not a[-1].isspace() and b != "\n" else ""
        for a, b in zip(parts, parts[1:], strict=False)
    ]
    return "".join(escaped(a) + b for a, b in zip(parts, [*joints, ""], strict=False))


def _cell(cell: str) -> str:
    return "".join(
        rf"\textsuperscript{{{escaped(text)}}}" if raised else escaped(text)
        for text, raised in typeset(cell)
    )


def _column(share: float, align: str = "centering", kind: str = "p") -> str:
    # Rounded down, so that the columns never add up to more than the line.
    size = rf"\dimexpr{int(share * 1000) / 1000}\linewidth-2\tabcolsep\relax"
    return rf">{{\{align}\arraybackslash}}{kind}{{{size}}}"


def _columns(panel: Panel) -> str:
    first, *others = panel.shares()
    return (
        "{%\n  "
        + "\n  ".join([_column(first, r"raggedright\hangindent.5em"), *map(_column, others)])
        + "}"
    )


def _head(panel: Panel) -> list[str]:
    lines, headings = [r"\toprule"], panel.grid.headings()
    shares = [int(share * 1000) / 1000 for share in panel.shares()[1:]]
    for spans in headings:
        cells = [
            rf"\multicolumn{{{span.stop - span.start}}}"
            f"{{{_column(sum(shares[span.start : span.stop]), kind='b')}}}{{{_label(span.text)}}}"
            for span in spans
        ]
        last = spans is headings[-1]
        lines.append("\n  & ".join([_label(panel.grid.corner * last), *cells]) + r" \\")
        rules = (rf"\cmidrule(lr){{{s.start + 2}-{s.stop + 1}}}" for s in spans if s.text)
        lines.append(r"\midrule" if last else " ".join(rules))
    return lines


def _row(row: Row, keep_with_next: bool) -> str:
    label = r"\leftskip1em\relax " * row.indented + _label(row.label)
    return " & ".join([label, *map(_cell, row.cells)]) + r" \\" + "*" * keep_with_next


def _float(parts: list[Panel], caption: str, notes: list[str]) -> list[str]:
    lines = [r"\begin{table}[htbp]", caption, r"\smallskip", _SETUP]
    for panel in parts:
        lines += [rf"\noindent\begin{{tabular}}{_columns(panel)}", *_head(panel)]
        lines += [_row(row, False) for row in panel.grid.rows]
        lines += [r"\bottomrule", r"\end{tabular}\par\medskip"]
    return [*lines, *notes, r"\end{table}"]


def _long(parts: list[Panel], caption: str, notes: list[str], page: Page) -> list[str]:
    lines = [r"\begingroup", _SETUP, r"\setlength\LTcapwidth\linewidth\setlength\LTpost{3pt}"]
    for panel in parts:
        grid, first = panel.grid, panel is parts[0]
        name = r"\tablename~\thetable{} (continued)" if caption else "(continued)"
        continued = rf"\multicolumn{{{len(grid.columns) + 1}}}{{l}}{{{name}}} \\"
        opening = (caption and caption + r" \\") if first else continued
        lines += [rf"\begin{{longtable}}{_columns(panel)}", opening, *_head(panel)]
        lines += [r"\endfirsthead", continued, *_head(panel), r"\endhead"]
        lines += [r"\bottomrule", r"\endfoot"]
        last = len(grid.rows) - 1
        whole = panel.height(page) <= _MOST_LINES_IN_A_FLOAT / 2
        lines += [
            _row(row, at < last and (whole or grid.opens_group(at) or at == last - 1))
            for at, row in enumerate(grid.rows)
        ]
        lines.append(r"\end{longtable}")
        if not caption or panel is not parts[-1]:
            lines.append(r"\addtocounter{table}{-1}% every longtable takes a number")
    return [*lines, *notes, r"\endgroup"]


def to_latex(grid: Grid, page: Page, label: str | None) -> str:
    caption = rf"\caption{{{_label(grid.caption)}}}" if grid.caption else ""
    if label is not None:
        if not isinstance(label, str) or not re.fullmatch(r"[A-Za-z0-9:._-]+", label):
            raise MultinomialError(f"label may have only letters, digits and :._-, not {label!r}.")
        if not caption:
            raise MultinomialError("label needs a caption, which gives the table its number.")
        caption += rf"\label{{{label}}}"
    notes = [rf"\noindent {_label(note)}\par" for note in grid.notes]
    notes = [r"{\raggedright", *notes, "}"] if notes else []
    parts = panels(grid, page)
    height = sum(panel.height(page) + 2 for panel in parts)
    height += sum(len(fold(text, page.line, page.measure)) for text in (grid.caption, *grid.notes))
    short = height <= _MOST_LINES_IN_A_FLOAT
    body = _float(parts, caption, notes) if short else _long(parts, caption, notes, page)
    needs = [rf"% Needs \usepackage{{array,booktabs{'' if short else ',longtable'}}}"]
    if any(width(character) == 2 for line in body for character in line):
        needs.append(r"% and, for Chinese, Japanese or Korean, XeLaTeX with \usepackage{xeCJK}")
    return "\n".join(line for line in [*needs, *body] if line) + "\n"
