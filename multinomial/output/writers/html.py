"""A table as HTML. The styles are inline, so that they survive a notebook or a paste."""

from html import escape

from wcwidth import width

from multinomial.output.writers.grid import Grid, Row, Span, typeset
from multinomial.output.writers.layout import Page, panels

_CELL = "padding:0.2em 0.5em;font-weight:normal;border:none"
_LONGEST_UNBROKEN = 32
_PLAIN_ROW = '<tr style="background:none;border:none">'


def _text(text: str) -> str:
    return escape(text).replace("\n", "<br>")


def _wrapping(text: str) -> str:
    """Keep a figure or a short label on its line. Longer text wraps, but not into a sliver."""
    is_short = max(map(width, text.split("\n"))) <= _LONGEST_UNBROKEN
    return "white-space:nowrap" if is_short else "min-width:14em"


def _heading(span: Span, last: bool) -> str:
    text = _text(span.text)
    if text and not last:
        text = f'<div style="border-bottom:1px solid;padding-bottom:0.2em">{text}</div>'
    return (
        f'<th scope="col" colspan="{span.stop - span.start}" '
        f'style="{_CELL};text-align:center;vertical-align:bottom;word-break:keep-all">{text}</th>'
    )


def _row(row: Row) -> str:
    if row.spans:
        return (
            f'{_PLAIN_ROW}<th scope="rowgroup" colspan="{1 + len(row.cells)}" style="{_CELL};'
            f'padding-top:0.5em;font-weight:bold;text-align:left">{_text(row.label)}</th></tr>'
        )
    indent = f";padding-left:{1 + row.indented}em;text-indent:-0.5em"
    style = f"{_CELL}{';border-top:1px solid' * row.ruled};vertical-align:top;text-align"
    cells = (
        "".join(f"<sup>{_text(text)}</sup>" if raised else _text(text) for text, raised in runs)
        for runs in map(typeset, row.cells)
    )
    return (
        f'{_PLAIN_ROW}<th scope="row" style="{style}:left{indent};{_wrapping(row.label)}">'
        f"{_text(row.label)}</th>"
        + "".join(
            f'<td style="{style}:center;{_wrapping(text)}">{cell}</td>'
            for text, cell in zip(row.cells, cells, strict=True)
        )
        + "</tr>"
    )


def _table(grid: Grid) -> str:
    """The browser sizes the columns. In too narrow a window the table scrolls."""
    headings = grid.headings()
    lines = [
        '<div style="overflow-x:auto">',
        '<table style="border-collapse:collapse;table-layout:auto;width:auto;margin:0.8em 0;'
        'font-size:inherit;border-top:2px solid;border-bottom:2px solid">',
        '<thead style="border-bottom:1px solid">',
    ]
    for spans in headings:
        last = spans is headings[-1]
        corner = _text(grid.corner * last)
        lines.append(
            f'{_PLAIN_ROW}<th style="{_CELL};text-align:left;vertical-align:bottom">{corner}</th>'
            f"{''.join(_heading(span, last) for span in spans)}</tr>"
        )
    lines += ["</thead>", "<tbody>", *map(_row, grid.rows), "</tbody>", "</table>", "</div>"]
    return "\n".join(lines)


def to_html(grid: Grid, page: Page) -> str:
    # The classes keep a notebook from reading two dollar signs in labels as mathematics.
    lines = [
        f'<div class="tex2jax_ignore mathjax_ignore" style="max-width:{page.line:.0f}em;'
        'overflow-wrap:break-word">'
    ]
    if grid.caption:
        lines.append(f'<p style="margin:0.5em 0"><b>{_text(grid.caption)}</b></p>')
    lines += (_table(panel.grid) for panel in panels(grid, page))
    lines += (f'<p style="margin:0.2em 0;font-size:0.9em">{_text(n)}</p>' for n in grid.notes)
    return "\n".join([*lines, "</div>"])


def to_document(grid: Grid, page: Page) -> str:
    return (
        '<!DOCTYPE html>\n<html>\n<head>\n<meta charset="utf-8">\n'
        f"<title>{escape(grid.caption or 'Table')}</title>\n</head>\n"
        f'<body style="font:10pt serif">\n{to_html(grid, page)}\n</body>\n</html>\n'
    )
