"""A table as LaTeX with booktabs: a float if it fits a page, and otherwise a longtable."""

import re
import unicodedata

from pylatexenc.latexencode import get_builtin_uni2latex_dict
from wcwidth import width

from multinomial.errors import MultinomialError
from multinomial.output.writers.grid import Grid, Row, typeset
from multinomial.output.writers.layout import FONT_POINTS, Page, Panel, fold, panels, pieces

_MOST_LINES_IN_A_FLOAT, _MOST_TIGHT_LINES = 42, 48
# A run of superscripts, or one character with its combining accents.
_PIECE = re.compile(r"(?P<raised>[¹²³⁰ⁱ⁴-ⁿ]+)|.[\u0300-\u036f]*", re.DOTALL)
_GREEK = "[Ά-ώἀ-ῼ]"
_MAY_BREAK = "\0"  # no label has control characters, so this can mark a place in one
# pylatexenc gives these a different character, or a command from a package that we don't load.
_MISTRANSLATED = "ĦħĸŉŦŧΐϒℋℐℒℛℬℰℱℳ↜↝⇅⇵∟∬∭∯∰∱∻∾≆≋≌≙≛≸≹⊧⊨⊫⊶⊷⊹⊾⋘⋙⋨⋰⌆⌕⌖♩♭♮♯⨏⨖"
_COMMANDS = {
    **{
        chr(point): f"{{{command}}}"
        for point, command in get_builtin_uni2latex_dict().items()
        # Latin, Greek, and the blocks of punctuation and symbols.
        if (0xA0 <= point < 0x180 or 0x370 <= point < 0x400 or 0x2000 <= point < 0x2B00)
        and chr(point) not in _MISTRANSLATED
    },
    **{mark: "\\" + mark for mark in "&%$#_{}"},
    **{mark: f"${{{mark}}}$" for mark in "<>"},
    **{"−": "${-}$", "′": "${'}$", "″": "${''}$"},
    # ⅓ decomposes into 1, a slash and 3.
    **{c: rf"$\frac{unicodedata.normalize('NFKD', c)[::2]}$" for c in "⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"},
    # Without braces, [ or * at the start of a row would be an argument of the \\ before it.
    **{mark: f"{{{mark}}}" for mark in "[]*"},
    **dict.fromkeys("\u200b\u200e\ufeff", ""),  # invisible, and common in pasted text
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\textquotedbl",
    "\N{MODIFIER LETTER TURNED COMMA}": "{`}",
    "\N{MODIFIER LETTER APOSTROPHE}": "{'}",
    "\N{NON-BREAKING HYPHEN}": r"\mbox{-}",
    "\N{NARROW NO-BREAK SPACE}": r"\,",
    "\n": r"\par ",
    _MAY_BREAK: r"\allowbreak{}",
}
# LaTeX's default font encoding lacks these commands, so they are borrowed from T1.
_ONLY_IN_T1 = re.compile(r"\\(k|th|dh|dj|ng|guil\w+|quote\w+base|textquotedbl)\b", re.IGNORECASE)
# For letters that pylatexenc lacks, such as ệ and x̄: the command of each combining accent.
_BELOW = {"\u0323": "d", "\u0326": "textcommabelow", "\u0327": "c", "\u0328": "k", "\u0331": "b"}
_ABOVE = {
    **{"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0304": "="},
    **{"\u0306": "u", "\u0307": ".", "\u0308": '"', "\u030c": "v"},
}
# A text accent can't stand on another, but a mathematical one can.
_STACKED = {"\u0300": "grave", "\u0301": "acute", "\u0303": "tilde", "\u030c": "check"}


def _accented(character: str) -> str:
    """Build a Latin letter from its accents, or return it as it is if pdfLaTeX lacks one."""
    code, *marks = list(unicodedata.normalize("NFD", character))
    above = [mark for mark in marks if mark not in _BELOW]
    if not re.fullmatch("[A-Za-z]", code):
        return _COMMANDS.get(character[0], character[0]) + character[1:]
    if not _ABOVE.keys() >= set(above[:1]) or not _STACKED.keys() >= set(above[1:]):
        return character
    for mark in above[:1]:
        code = rf"\{_ABOVE[mark]}{{{code}}}"
    for mark in above[1:]:
        code = rf"$\{_STACKED[mark]}{{\mbox{{{code}}}}}$"
    for mark in (mark for mark in marks if mark in _BELOW):
        code = rf"\{_BELOW[mark]}{{{code}}}"
    return code


def escaped(text: str) -> str:
    """Make text print as typed. What pdfLaTeX can't set is left as it is, for XeLaTeX."""
    # One or two Greek letters are symbols, as in ΔΔCt. Greek words need the document's font.
    in_greek = re.search(_GREEK * 3, text)

    def command(piece: re.Match[str]) -> str:
        if piece["raised"]:
            return rf"\textsuperscript{{{escaped(unicodedata.normalize('NFKC', piece[0]))}}}"
        if in_greek and re.match(_GREEK, piece[0]):
            return piece[0]
        code = _COMMANDS[piece[0]] if piece[0] in _COMMANDS else _accented(piece[0])
        if code in ("-", "'", ",") and text.startswith(code, piece.end()):
            return code + r"\kern0pt{}"  # or TeX would join the two into a dash or a quote
        return rf"\UseTextSymbol{{T1}}{{{code}}}" if _ONLY_IN_T1.search(code) else code

    return _PIECE.sub(command, text)


def _label(text: str) -> str:
    """Escape text, and let a word break if it may be too long for its column."""
    parts = pieces(unicodedata.normalize("NFC", text))
    joints = [
        _MAY_BREAK if (a[-1] + b[0]).isascii() and not a[-1].isspace() and b != "\n" else ""
        for a, b in zip(parts, parts[1:], strict=False)
    ]
    return escaped("".join(a + b for a, b in zip(parts, [*joints, ""], strict=False)))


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


def _row(row: Row, panel: Panel, page: Page, keep_with_next: bool) -> str:
    end = r" \\" + "*" * keep_with_next
    if row.spans:
        column, strut = _column(0.99, "raggedright"), r"\rule{0pt}{1.2em}"
        text = rf"{strut}\textbf{{{_label(row.label)}}}"
        return rf"\multicolumn{{{1 + len(row.cells)}}}{{{column}}}{{{text}}}{end}"
    label = r"\leftskip1em\relax " * row.indented + _label(row.label)
    if reach := panel.reach(row, page):
        share = sum(int(each * 1000) / 1000 for each in panel.shares()[: 1 + reach])
        label = rf"\multicolumn{{{1 + reach}}}{{{_column(share, 'raggedright')}}}{{{label}}}"
    return "\\midrule\n" * row.ruled + " & ".join([label, *map(_cell, row.cells[reach:])]) + end


def _setup(page: Page) -> str:
    points, padding = page.points or FONT_POINTS, 2.5 if page.is_tight else 4
    return rf"\fontsize{{{points}}}{{{points + 2.5}}}\selectfont\setlength\tabcolsep{{{padding}pt}}"


def _float(parts: list[Panel], caption: str, notes: list[str], page: Page) -> list[str]:
    lines = [r"\begin{table}[htbp]", caption, r"\smallskip", _setup(page)]
    for panel in parts:
        lines += [rf"\noindent\begin{{tabular}}{_columns(panel)}", *_head(panel)]
        lines += [_row(row, panel, page, False) for row in panel.grid.rows]
        lines += [r"\bottomrule", r"\end{tabular}\par\medskip"]
    return [*lines, *notes, r"\end{table}"]


def _long(parts: list[Panel], caption: str, notes: list[str], page: Page) -> list[str]:
    lines = [r"\begingroup", _setup(page), r"\setlength\LTcapwidth\linewidth\setlength\LTpost{3pt}"]
    for panel in parts:
        grid, first = panel.grid, panel is parts[0]
        name = r"\tablename~\thetable{} " * bool(caption) + escaped(grid.word("(continued)"))
        continued = rf"\multicolumn{{{len(grid.columns) + 1}}}{{l}}{{{name}}} \\"
        opening = (caption and caption + r" \\") if first else continued
        lines += [rf"\begin{{longtable}}{_columns(panel)}", opening, *_head(panel)]
        lines += [r"\endfirsthead", continued, *_head(panel), r"\endhead"]
        lines += [r"\bottomrule", r"\endfoot"]
        last, kept = len(grid.rows) - 1, grid.kept_with_next()
        whole = panel.height(page) <= _MOST_LINES_IN_A_FLOAT / 2
        lines += [
            _row(row, panel, page, at < last and (whole or at in kept or at == last - 1))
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
    short = height <= (_MOST_TIGHT_LINES if page.is_tight else _MOST_LINES_IN_A_FLOAT)
    body = (_float if short else _long)(parts, caption, notes, page)
    needs = [rf"% Needs \usepackage{{amssymb,array,booktabs{'' if short else ',longtable'}}}"]
    if any(width(character) == 2 for line in body for character in line):
        needs.append(r"% and, for Chinese, Japanese or Korean, XeLaTeX with \usepackage{xeCJK}")
    elif not all(line.isascii() for line in body):
        needs.append("% and XeLaTeX or LuaLaTeX, with a font that has the labels' characters")
    return "\n".join(line for line in [*needs, *body] if line) + "\n"
