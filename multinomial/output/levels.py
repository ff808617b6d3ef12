"""Putting the contrasts of a variable on the rows of its margins, in a table that has both."""

from itertools import compress

import numpy as np
import pandas as pd

from multinomial.formula.labels import label_text
from multinomial.inference.intervals import meaning_column
from multinomial.output.tables.cells import REFERENCE


def on_shared_rows(frames: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Give margins the `term` of the contrasts beside them, and those a row for their reference."""
    contrasts = [_has(frame, "contrast") for frame in frames]
    terms = {term for frame in compress(frames, contrasts) for term in frame.get("term", ())}
    plain = [frame for frame in frames if not _has(frame, "term")]
    shared = [t for t in terms if isinstance(t, str) and any(_has(frame, t) for frame in plain)]
    if not shared:
        return frames
    return [
        _against_reference(frame, shared) if own else _as_levels(frame, shared)
        for frame, own in zip(frames, contrasts, strict=True)
    ]


def _has(frame: pd.DataFrame, column: str) -> bool:
    return column in frame and bool(frame[column].notna().any())


def _as_levels(frame: pd.DataFrame, terms: list[str]) -> pd.DataFrame:
    present = [name for name in frame if name in terms]
    if _has(frame, "term") or not present or (frame[present].notna().sum(axis=1) != 1).any():
        return frame
    values = frame[present].astype(object)
    rows, columns = np.nonzero(values.notna().to_numpy())
    levels = [label_text(each) for each in values.to_numpy()[rows, columns]]
    return frame.drop(columns=present).assign(term=np.array(present)[columns], contrast=levels)


def _against_reference(frame: pd.DataFrame, terms: list[str]) -> pd.DataFrame:
    """Label a contrast by its level alone, where all of its variable's have one reference."""
    level, reference = (meaning_column(frame, name) for name in ("level", "reference"))
    if reference not in frame:
        return frame
    frame = frame.astype({level: object, reference: object}).reset_index(drop=True)
    references = frame.groupby("term")[reference].transform("nunique")
    chosen = frame["term"].isin(terms) & (references == 1) & frame[reference].notna()
    own = frame[chosen]
    firsts = own[own[level] == own.groupby("term")[level].transform("first")]
    firsts = firsts.assign(**{level: firsts[reference]}, status=REFERENCE)
    frame.loc[chosen, reference] = None
    found = pd.concat([firsts.assign(**{reference: None}), frame]).sort_index(kind="stable")
    found.attrs = frame.attrs
    return found
