"""Laying out ready estimates as a table: comparisons side by side, or stacked as blocks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from multinomial.errors import MultinomialError, check_choice
from multinomial.output.entries import (
    Place,
    ShownModel,
    TextColumn,
    heading_text,
    headings_of,
    lines_of,
)
from multinomial.output.language import say
from multinomial.output.measures import MEASURES
from multinomial.output.numbers import interval_name, p_text
from multinomial.output.tables.cells import CellStyle
from multinomial.output.terms import Group
from multinomial.output.writers.grid import FONT, Grid, Row
from multinomial.output.writers.table import Table
from multinomial.text import one_line


@dataclass(frozen=True)
class FootRow:
    """A row under the estimates, with a cell for each model by name, such as its AIC.

    A test goes in the model's column of p-values. With a `layout`, only that one has the row.
    A wide table has the `cells` under a model's first comparison, and those `under` each heading.
    """

    label: str
    cells: dict[str, str]
    indented: bool = False
    is_test: bool = False
    layout: str | None = None
    under: dict[str, dict[str, str]] = field(default_factory=dict)


@dataclass
class _Column:
    """A column's titles, its cells in each block of rows, and its cell in each foot row."""

    titles: tuple[str, ...]
    blocks: dict[str, dict[Place, str]]
    foot: dict[int, str] = field(default_factory=dict)
    under: dict[str, dict[int, str]] = field(default_factory=dict)


def estimates_table(
    models: list[ShownModel],
    groups: list[Group],
    styles: Mapping[str, CellStyle],
    *,
    alpha: float | None = 0.05,
    p_values: bool | None = None,
    before: Sequence[TextColumn] = (),
    after: Sequence[TextColumn] = (),
    foot: Sequence[FootRow] = (),
    layout: str | None = None,
    compact: bool = False,
    corner: str = "Variable",
    own_notes: Sequence[str] = (),
    caption: Any = None,
    notes: Any = None,
) -> Table:
    """Make a table of the models' entries, each in its measure's style. It reads no fit.

    `layout`, `caption` and `notes` are the user's, and are checked here. On a page, a `compact`
    table gives up p-values that weren't asked for, sooner than take two lines for each estimate.
    """
    check_choice("layout", layout, [None, "wide", "stacked"])

    def grid(name: str, with_p: bool | None = p_values) -> Grid:
        stacked = name == "stacked"
        blocks = headings_of(models) if stacked else [""]
        left, right = ([c for c in side if c.layout in (None, name)] for side in (before, after))
        below = [row for row in foot if row.layout in (None, name)]
        middle = [
            _model_columns(model, styles[model.measure], alpha, with_p, below) for model in models
        ]
        # A frame of several measures has its cells of the foot once.
        for earlier, model, own in zip(models, models[1:], middle[1:], strict=False):
            for column in own if model.name == earlier.name else ():
                column.foot = {}
        if stacked:
            for model, own in zip(models, middle, strict=True):
                own[:0] = _text_columns(
                    [c for c in left if c.model and c.model == model.name], blocks, True
                )
        columns = [
            *_text_columns(
                [c for c in left if (not c.model if stacked else c.heading is None)],
                blocks,
                stacked,
            ),
            *(
                sum(middle, [])
                if stacked
                else _by_comparison(middle, headings_of(models), left, right)
            ),
            *_text_columns([c for c in right if stacked or c.heading is None], blocks, stacked),
        ]
        above, rows = _body(columns, blocks, groups, say(corner), stacked)
        rows += [
            Row(row.label, tuple(c.foot.get(at, "") for c in columns), row.indented, ruled=at == 0)
            for at, row in enumerate(below)
        ]
        explained = [*own_notes, *dict.fromkeys(column.note for column in (*left, *right))]
        return checked_grid(above, [c.titles for c in columns], rows, caption, explained, notes)

    first = grid(layout or "wide")
    forms = [first] if layout else [first] * (len(models) == 1) + [grid("stacked")]
    if compact and p_values is None and len(models) > 1:
        forms.append(grid(layout or "stacked", False))
    return Table(first, tuple(forms))


def checked_grid(
    corner: str,
    columns: list[tuple[str, ...]],
    rows: list[Row],
    caption: Any,
    own_notes: list[str],
    notes: Any,
) -> Grid:
    """Check the user's caption and notes, and build the grid. With `notes=False` it has none."""
    if isinstance(notes, bool | None):
        own_notes, notes = own_notes * (notes is not False), []
    notes = notes if isinstance(notes, list | tuple) else [notes]
    if not isinstance(caption, str | None) or not all(isinstance(note, str) for note in notes):
        raise MultinomialError("caption must be text, and notes text, a list of texts or False.")
    all_notes = tuple(one_line(note) for note in (*own_notes, *notes) if note)
    words = tuple((e, say(e)) for e in ("(continued)", "Comparison", "Variable", "Level", FONT))
    return Grid(corner, tuple(columns), tuple(rows), one_line(caption or ""), all_notes, words)


def has_p_values(model: ShownModel, style: CellStyle, asked: bool | None) -> bool:
    """By default they stand beside intervals. A frame may have none."""
    entries = (entry for block in model.entries.values() for entry in block.values())
    known = model.has_errors if model.fits else any(entry.p_value >= 0 for entry in entries)
    return known and (style.intervals if asked is None else asked)


def _model_columns(
    model: ShownModel,
    style: CellStyle,
    alpha: float | None,
    p_values: bool | None,
    foot: list[FootRow],
) -> list[_Column]:
    """Return a model's estimates and perhaps its p-values, with a block for each comparison."""
    name, measure = (model.name,) if model.name else (), MEASURES[model.measure]
    title = say(measure.title) + (say(", ") + say(measure.in_percent)) * style.percent
    spread = say(interval_name(alpha) if style.intervals else "SE")
    spread = (f"\n({spread})" if style.percent else f" ({spread})") * model.has_errors
    estimates = _Column((*name, title + spread), {})
    with_p = has_p_values(model, style, p_values)
    tests = _Column((*name, say("p")), {}) if with_p else estimates
    for heading, entries in model.entries.items():
        estimates.blocks[heading] = {at: style.estimate(entry) for at, entry in entries.items()}
        tests.blocks.setdefault(heading, {}).update(
            {at: p_text(entry.p_value) for at, entry in entries.items() if with_p or entry.is_test}
        )
    for at, row in enumerate(foot):
        (tests if row.is_test else estimates).foot[at] = row.cells.get(model.name, "")
        for heading in (each for each, cells in row.under.items() if model.name in cells):
            estimates.under.setdefault(heading, {})[at] = row.under[heading][model.name]
    return [estimates, tests] if with_p else [estimates]


def _by_comparison(
    by_model: list[list[_Column]],
    headings: list[str],
    before: list[TextColumn],
    after: list[TextColumn],
) -> list[_Column]:
    """Set the blocks side by side. A model's foot goes under its first comparison."""
    found = []
    for heading in headings:
        found += _text_columns([c for c in before if c.heading == heading], [""], False)
        found += [
            _Column(
                (heading_text(heading), *column.titles) if heading else column.titles,
                {"": column.blocks[heading]},
                (column.foot if heading == min(column.blocks, key=headings.index) else {})
                | column.under.get(heading, {}),
            )
            for columns in by_model
            for column in columns
            if heading in column.blocks
        ]
        found += _text_columns([c for c in after if c.heading == heading], [""], False)
    return found


def _text_columns(given: list[TextColumn], blocks: list[str], stacked: bool) -> list[_Column]:
    """Lay out text columns. Stacked, those with the same titles make one column."""
    columns: dict[tuple[str, ...], _Column] = {}
    for text in given:
        titles = (
            (heading_text(text.heading), *text.titles)
            if text.heading and not stacked
            else text.titles
        )
        column = columns.setdefault(titles, _Column(titles, {}))
        for block in (
            [text.heading] if text.heading and stacked else blocks[: 1 if text.once else None]
        ):
            column.blocks[block] = text.cells
    return list(columns.values())


def _is_used(place: Place, cells: list[dict[Place, str]]) -> bool:
    """Say whether a block has something in a row or, for a heading, in the rows under it."""
    return any(
        place in each or (place[1] is None and any(key == place[0] for key, _ in each))
        for each in cells
    )


def _body(
    columns: list[_Column], blocks: list[str], groups: list[Group], corner: str, stacked: bool
) -> tuple[str, list[Row]]:
    """Return the heading of the labels, and the rows of estimates."""
    lines = lines_of(groups)
    by_block = {
        block: [
            Row(label, tuple(c.blocks.get(block, {}).get(place, "") for c in columns), indented)
            for label, indented, place in lines
            if not stacked or _is_used(place, [c.blocks.get(block, {}) for c in columns])
        ]
        for block in blocks
    }
    # A lone factor is named once, above the labels, and not again in every block.
    lone = stacked and len(groups) == 1 and len(lines) > 1
    lone = lone and not any(any(own[0].cells) for own in by_block.values() if own)
    rows = []
    for block, own in by_block.items():
        rows += [Row(heading_text(block), ("",) * len(columns), spans=True)] * bool(block)
        rows += own[lone:]
    return groups[0].label if lone else corner, rows
