"""A table as Markdown, in the dialect that GitHub and Pandoc share."""

import re

from wcwidth import ljust, width

from multinomial.output.writers.grid import Grid, Row, unbroken
from multinomial.output.writers.layout import Page, panels

# A "<" before a digit or a space opens no tag, and "<0.001" reads better bare.
_MARKUP = r"[\\`*_\[\]|~^$&#@{]|<(?![\d ])"
_LINKS = r":(?=//)|(?<=www)\."
# Pandoc turns these into dashes, an ellipsis and curly quotes.
_TYPOGRAPHY = r"""-(?=-)|\.(?=\.)|"|(?<![a-z])'|'(?![a-z])"""


def _escaped(text: str) -> str:
    text = re.sub(f"(?i){_MARKUP}|{_LINKS}|{_TYPOGRAPHY}", r"\\\g<0>", unbroken(text))
    # Emoji codes and email addresses may be found after backslashes are gone, so a tag
    # has to break them up.
    return re.sub(r":(?=[\w\\+-]+:)|(?<=\S)\\@", r"<span>\g<0></span>", text)


def _paragraph(text: str) -> str:
    """Escape text, and any start that would make it a list, a quotation or a caption."""
    start = r"^(\w*)([-+>:.)(=])"
    return re.sub(start, r"\1\\\2", _escaped(text.strip()))


def _label(row: Row) -> str:
    text = _escaped(row.label)
    return f"**{text.strip()}**" if row.spans else "&emsp;" * row.indented + text


def _table(grid: Grid) -> str:
    rows = [[_escaped(text) for text in (grid.corner, *grid.flat_headings())]]
    rows += [[_label(row), *map(_escaped, row.cells)] for row in grid.rows]
    sizes = [max(3, *map(width, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, [":" + "-" * (sizes[0] - 1), *(f":{'-' * (size - 2)}:" for size in sizes[1:])])
    return "\n".join(f"| {' | '.join(map(ljust, row, sizes))} |" for row in rows)


def to_markdown(grid: Grid, page: Page) -> str:
    caption = [_paragraph(grid.caption)] if grid.caption else []
    tables = [_table(panel.grid) for panel in panels(grid, page)]
    return "\n\n".join([*caption, *tables, *map(_paragraph, grid.notes)]) + "\n"
