"""A table as text for a terminal."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

from wcwidth import center, ljust, rjust, width

from multinomial.output.writers.grid import Grid
from multinomial.output.writers.layout import Page, Panel, fitted, fold, panels

_GAP, _INDENT, _LEAST_NOTE_WIDTH = 2, 2, 60


def _lines(panel: Panel) -> list[str]:
    grid, first = panel.grid, int(panel.label_width) - _GAP
    panel = replace(panel, widths=tuple(map(math.ceil, panel.widths)))

    def joined(label: str, cells: list[str]) -> str:
        return (" " * _GAP).join([ljust(label, first), *cells]).rstrip()

    rule = "-" * int(first + sum(panel.widths))
    lines, headings = [rule], grid.headings()
    for spans in headings:
        last, sizes = spans is headings[-1], [int(panel.across(span)) - _GAP for span in spans]
        stacks = [fold(span.text, size) for span, size in zip(spans, sizes, strict=True)]
        stacks.insert(0, fold(grid.corner * last, first))
        for label, *texts in list(zip_longest(*map(reversed, stacks), fillvalue=""))[::-1]:
            lines.append(joined(label, list(map(rjust if last else center, texts, sizes))))
        dashes = [("-" if s.text else " ") * size for s, size in zip(spans, sizes, strict=True)]
        lines.append(rule if last else joined("", dashes))
    for at, row in enumerate(grid.rows):
        lines += [rule] * row.ruled
        if row.spans:
            lines += [""] * (at > 0) + fold(row.label, len(rule))
            continue
        indent = _INDENT * row.indented
        labels = [" " * indent + line for line in fold(row.label, first - indent)]
        stacks = [cell.split("\n") for cell in row.cells]
        for label, *texts in zip_longest(labels, *stacks, fillvalue=""):
            lines.append(joined(label, list(map(rjust, texts, sizes))))
    return [*lines, rule]


def to_text(grids: Sequence[Grid], characters: int) -> str:
    grid, page = fitted(grids, Page(characters, _GAP, _INDENT, width, width))
    blocks = [_lines(panel) for panel in panels(grid, page, fill=False)]
    size = min(characters, max(_LEAST_NOTE_WIDTH, *(len(block[0]) for block in blocks)))
    caption = fold(grid.caption, size) if grid.caption else []
    notes = [line for note in grid.notes for line in fold(note, size)]
    return "\n".join([*caption, "\n\n".join("\n".join(block) for block in blocks), *notes])
