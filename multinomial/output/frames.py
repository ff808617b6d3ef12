"""Reading our long frames, such as contrasts or subgroups, as the rows of a table or a forest."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from multinomial.errors import MultinomialError
from multinomial.inference.intervals import exponentiated, meaning_column
from multinomial.output.descriptions import Description, merged_attrs
from multinomial.output.entries import (
    FrameModels,
)
from multinomial.output.frame_rows import NUMBERS, RowReader
from multinomial.output.frame_subgroups import add_subgroups
from multinomial.output.levels import on_shared_rows
from multinomial.output.measures import MEASURES
from multinomial.output.names import Names
from multinomial.text import one_line

_OF_SUBGROUPS = {"by", "level", "n", "p_interaction"}


def are_frames(given: Any) -> bool:
    given = list(given.values()) if isinstance(given, Mapping) else given
    members = given if isinstance(given, list) else [given]
    return bool(members) and all(isinstance(each, pd.DataFrame) for each in members)


def refuse_options(needed: str = "a fit", /, **options: Any) -> None:
    for name in (name for name, value in options.items() if value):
        raise MultinomialError(f"{name} needs {needed}. A frame's figures are shown as they are.")


def _parts(given: Any) -> list[tuple[str, pd.DataFrame]]:
    """Split the frames by measure. Those of a list go together, each measure in one frame."""
    if isinstance(given, list):
        attrs, given = merged_attrs(given), pd.concat(map(_with_all_columns, given))
        given.attrs = attrs
    named = given.items() if isinstance(given, Mapping) else [("", given)]
    found = []
    for name, frame in ((one_line(str(name)), frame) for name, frame in named):
        measures = frame.get(meaning_column(frame, "measure"), pd.Series(0, frame.index))
        codes = pd.factorize(measures, use_na_sentinel=False)[0]
        found += [(name, frame[codes == code]) for code in np.unique(codes)] or [(name, frame)]
    return found


def read_frames(
    given: Any,
    kind: str | None,
    labels: Any,
    level_labels: Any,
    mixed: bool = False,
    counts: bool = False,
) -> FrameModels:
    """Read a frame, a list or a dict of them. Only if `mixed` may they have several measures."""
    parts, names = _parts(given), Names.of([], labels, level_labels)
    said = [Description.read(frame) for _, frame in parts]
    if len({each.alpha for each in said}) > 1:
        raise MultinomialError("Frames side by side must have the same alpha.")
    if not mixed and len({MEASURES[each.measure].name for each in said}) > 1:
        raise MultinomialError("Frames in one figure must have the same kind of estimate.")
    frames = on_shared_rows([_with_all_columns(frame) for _, frame in parts])
    found = FrameModels([], "", said[0].alpha, [], [])
    for (name, _), frame, own in zip(parts, frames, said, strict=True):
        measure = _measure(own.measure, kind)
        if MEASURES[measure].is_ratio and not MEASURES[own.measure].is_ratio:
            frame = exponentiated(frame)
        reader = RowReader(own, replace(names, labels=own.labels | names.labels), measure)
        if set(frame.columns) >= _OF_SUBGROUPS:
            add_subgroups(reader, found, name, frame, counts)
        else:
            refuse_options("a fit, or subgroups", counts=counts)
            found.models.append(reader.model(name, frame, *reader.lines(frame)))
    return replace(found, measure=found.models[0].measure)


def _measure(own: str, kind: str | None) -> str:
    """Return the measure under which a frame is shown as the user's `kind`."""
    if kind is None or (kind == "coef" and MEASURES[own].is_coefficient):
        return own
    if kind == own or (kind in ("or", "rrr") and own in ("coef", "or")):
        return kind
    if (kind, own) in (("rr", "ratio"), ("or", "marginal or"), ("effects", "risk difference")):
        return own
    raise MultinomialError(f"This frame's estimates can't be shown as kind={kind!r}.")


def _with_all_columns(frame: pd.DataFrame) -> pd.DataFrame:
    if "estimate" not in frame or frame.empty:
        raise MultinomialError(
            "This needs a fit, or a frame of results with rows and an estimate column, such as "
            "margins() gives. table also takes a frame of tests, of fit statistics or of scores. "
            "To describe data, use table_one."
        )
    if {"versus", "note"} <= set(frame.columns):
        raise MultinomialError("An evaluation's scores go in a table of their own: table(frame).")
    if {"person", "sd"} <= set(frame.columns):
        raise MultinomialError("People's own coefficients make no table: they have a row each.")
    frame = frame.reset_index() if "outcome" in frame.index.names else frame
    frame = frame.assign(**{name: np.nan for name in NUMBERS if name not in frame})
    # An interval is shown only beside a standard error, which odds_ratios() doesn't give.
    frame["std_error"] = frame["std_error"].mask(
        frame["std_error"].isna() & frame["conf_low"].notna(), np.inf
    )
    return frame.assign(status=frame["status"].fillna("ok") if "status" in frame else "ok")
