"""The table of a long frame, such as contrasts or subgroups."""

from typing import Any

import numpy as np

from multinomial.errors import MultinomialError
from multinomial.output.entries import statuses_shown
from multinomial.output.footnotes import mark_notes
from multinomial.output.frames import FrameModels
from multinomial.output.measures import MEASURES
from multinomial.output.names import Names
from multinomial.output.tables.cells import CellStyle
from multinomial.output.tables.estimates import estimates_table
from multinomial.output.tables.styles import legend
from multinomial.output.terms import Group
from multinomial.output.writers.table import Table


def frames_table(
    found: FrameModels,
    groups: list[Group],
    style: CellStyle,
    p_values: bool | None,
    layout: str | None,
    caption: Any,
    notes: Any,
) -> Table:
    models = found.models
    entries = [e for model in models for block in model.entries.values() for e in block.values()]
    if not style.intervals and any(e.std_error == np.inf and not e.mark for e in entries):
        raise MultinomialError("The frame has no std_error column.")
    with_p = style.intervals if p_values is None else p_values
    with_p = with_p and any(entry.p_value >= 0 for entry in entries)
    own_notes = [
        *found.notes,
        legend(models, found.measure, None, style, with_p),
        *mark_notes(models, Names({}, {}), statuses_shown(models, groups)),
    ]
    return estimates_table(
        models,
        groups,
        MEASURES[found.measure].title,
        style,
        alpha=found.alpha,
        p_values=with_p,
        before=found.before,
        after=found.after,
        layout=layout,
        corner="Subgroup" if found.before else "Variable",
        own_notes=own_notes,
        caption=caption,
        notes=notes,
    )
