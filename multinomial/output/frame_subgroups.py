"""Reading the frame of `mn.subgroups`, with its sizes and its tests of interaction."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from multinomial.errors import MultinomialError
from multinomial.output.entries import (
    FrameModels,
    Place,
    TextColumn,
)
from multinomial.output.frame_rows import Line, RowReader
from multinomial.output.language import say
from multinomial.output.numbers import count_text, p_text


def add_subgroups(
    reader: RowReader, found: FrameModels, name: str, frame: pd.DataFrame, counts: bool
) -> None:
    """Add a model for each level of the exposure, and the columns of n and p for
    interaction."""
    sizes: dict[Place, str] = {}
    tests: dict[str, dict[Place, str]] = {}
    events: dict[str, dict[Place, str]] = {}
    joint = []
    if frame["by"].nunique() == 1:  # then nothing is adjusted for it
        others = [each for each in reader.said.predictors if each != frame["by"].iloc[0]]
        reader = replace(reader, said=replace(reader.said, predictors=others))
    for term, rows in frame.groupby("term", sort=False):
        exposure, lines, notes = reader.term(str(term)), [], []
        for row, heading in zip(rows.to_dict("records"), reader.headings(rows), strict=True):
            line = _subgroup(reader, row["by"], row["level"])
            sizes[line.name, line.row] = count_text(row["n"])
            events.setdefault(heading, {})[line.name, line.row] = count_text(
                row.get("events", np.nan)
            )
            tests.setdefault(heading, {})[line.name, None] = p_text(row["p_interaction"]) or "–"
            if p := p_text(row.get("p_joint", np.nan)):
                joint.append(line.title + say(", ") + p)
            if isinstance(row.get("note"), str) and row["note"]:
                notes.append(f"{line.title} ({line.row})" + say(": ") + say(row["note"]))
            lines.append(line)
        several = frame["term"].nunique() > 1
        what = "" if several else say(", ") + (exposure.row or say("per unit"))
        notes = [f"Exposure: {exposure.title}{what}.", *dict.fromkeys(notes)]
        title = ": ".join(filter(None, [name, (exposure.row or exposure.title) * several]))
        found.models.append(reader.model(title, rows, lines, notes))
    above = (name,) * bool(name)
    columns = [TextColumn(("n",), sizes)]
    if counts and "events" not in frame:
        raise MultinomialError("These subgroups' odds ratios belong to no one class to count.")
    columns += [TextColumn((say("Events"),), own, h) for h, own in events.items() if counts]
    # Frames whose counts are the same share their columns.
    if not all(each in found.before for each in columns):
        prefix = above * bool(found.before)
        found.before.extend(replace(each, titles=prefix + each.titles) for each in columns)
    titles = (*above, say("p for\ninteraction"))
    found.after.extend(TextColumn(titles, cells, heading) for heading, cells in tests.items())
    if joint:
        where = f" ({name})" * bool(name)
        found.joint.append(
            say("Joint p for interaction") + where + say(": ") + say("; ").join(joint) + say(".")
        )


def _subgroup(reader: RowReader, by: str, level: Any) -> Line:
    """`by` is a column, or else a condition or a call."""
    is_code = by not in reader.names.labels and re.search(r"[<>=]|%in%|\w\(", by) is not None
    value = reader.value(by, level)
    title = reader.names.term(by) if is_code else reader.names.column(by)
    return Line(by, title, say(value) if is_code and value in ("Yes", "No") else value)
