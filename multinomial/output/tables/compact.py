"""The compact form of a table: no rows for reference levels, and two levels on one line."""

from dataclasses import replace
from typing import Any

from multinomial.output.entries import Place, ShownModel, TextColumn, heading_text
from multinomial.output.language import say
from multinomial.output.tables.cells import REFERENCE
from multinomial.output.terms import Group


def compacted(
    models: list[ShownModel], groups: list[Group], columns: list[TextColumn]
) -> list[Group]:
    """Return the shorter groups. The cells of a row that joins its heading are moved there."""
    blocks: list[dict[Place, Any]] = [own for model in models for own in model.entries.values()]
    found = []
    for group in groups:
        marks = {
            row: {block[group.key, row].mark for block in blocks if (group.key, row) in block}
            for row in group.rows
        }
        # Models that differ in their reference keep the rows that say so.
        if any(REFERENCE in own and len(own) > 1 for own in marks.values()):
            found.append(group)
            continue
        rows = {row: text for row, text in group.rows.items() if marks[row] != {REFERENCE}}
        references = [text for row, text in group.rows.items() if row not in rows]
        if len(references) > 1 or None in rows or not rows:
            found.append(group)
        elif len(rows) > 1:
            against = "".join(f" ({say(f'vs {each}')})" for each in references)
            found.append(replace(group, label=group.label + against, rows=rows))
        else:
            ((row, text),) = rows.items()
            for cells in (*blocks, *(column.cells for column in columns)):
                if (group.key, row) in cells:
                    cells[group.key, None] = cells[group.key, row]
            found.append(replace(group, label=_one_line(group, text, references), rows={None: ""}))
    return found


def _one_line(group: Group, level: str, references: list[str]) -> str:
    contrast = heading_text(" vs ".join([level, *references])) if references else level
    pairs = [("Yes", "No"), ("yes", "no"), (say("Yes"), say("No"))]
    is_plain = contrast in [heading_text(" vs ".join(pair)) for pair in pairs]
    return group.label if is_plain else f"{group.label}{say(': ')}{contrast}"
