"""Reading our long frames, such as contrasts or subgroups, as the rows of a table or a forest."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from multinomial.effects.grid import AS_OBSERVED, CHANGED
from multinomial.errors import MultinomialError, listing, quoted
from multinomial.formula.design import INTERCEPT
from multinomial.formula.labels import label_text
from multinomial.inference.intervals import exponentiated, meaning_column
from multinomial.models.parameters import ALL
from multinomial.output.descriptions import Description, merged_attrs, unsuffixed
from multinomial.output.entries import (
    Place,
    ShownModel,
    TextColumn,
    entries_of,
    heading_text,
    outcome_text,
)
from multinomial.output.language import say
from multinomial.output.levels import on_shared_rows
from multinomial.output.measures import MEASURES
from multinomial.output.names import Names
from multinomial.output.numbers import count_text, p_text
from multinomial.output.tables.cells import REFERENCE, Entry
from multinomial.output.terms import Group
from multinomial.text import one_line

_NUMBERS = ["estimate", "std_error", "conf_low", "conf_high", "p_value"]
# Any other column labels the rows.
_NO_LABELS = {*_NUMBERS, *"outcome statistic df fmi status".split()}
_OF_SUBGROUPS = {"by", "level", "n", "p_interaction"}


class _Line(NamedTuple):
    """A group's name and label, and the row within it; "" if it is the group's only one."""

    name: str
    title: str
    row: str = ""


@dataclass(frozen=True)
class FrameModels:
    """Models with the columns beside them. `measure` is the first model's."""

    models: list[ShownModel]
    measure: str
    alpha: float | None
    before: list[TextColumn]
    after: list[TextColumn]
    # Tests of all the comparisons together, which belong to no one panel or block.
    joint: list[str] = field(default_factory=list)


def are_frames(given: Any) -> bool:
    members = (
        given.values()
        if isinstance(given, Mapping)
        else given
        if isinstance(given, list)
        else [given]
    )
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
        reader = _Reader(own, replace(names, labels=own.labels | names.labels), measure)
        if set(frame.columns) >= _OF_SUBGROUPS:
            reader.add_subgroups(found, name, frame, counts)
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
    frame = frame.reset_index() if "outcome" in frame.index.names else frame
    frame = frame.assign(**{name: np.nan for name in _NUMBERS if name not in frame})
    # An interval is shown only beside a standard error, which odds_ratios() doesn't give.
    frame["std_error"] = frame["std_error"].mask(
        frame["std_error"].isna() & frame["conf_low"].notna(), np.inf
    )
    return frame.assign(status=frame["status"].fillna("ok") if "status" in frame else "ok")


@dataclass(frozen=True)
class _Reader:
    said: Description
    names: Names
    measure: str

    def model(
        self, name: str, frame: pd.DataFrame, lines: list[_Line], notes: list[str]
    ) -> ShownModel:
        said, errors = self.said, bool(frame["std_error"].notna().any())
        notes = [f"Outcome: {self.names.column(said.outcome)}."] * bool(said.outcome) + notes
        model = ShownModel(name, [], has_errors=errors, measure=self.measure)
        model.notes, model.details = (
            [*notes, *own, *self._adjustment(frame)] for own in (said.notes, said.details)
        )
        for line, heading, entry in zip(
            lines, self._headings(frame), entries_of(frame), strict=True
        ):
            group = model.groups.setdefault(line.name, Group(line.name, line.title, {line.name}))
            row: Hashable = line.row or None
            # A curve's own reference value has no error.
            if entry.status == REFERENCE or (
                entry.std_error == 0
                and entry.status == "ok"
                and self.measure in ("or", "rrr", "exp")
            ):
                entry = Entry(mark=REFERENCE)
            group.rows[row] = line.row
            if (
                model.entries.setdefault(heading, {}).setdefault((line.name, row), entry)
                is not entry
            ):
                raise MultinomialError(
                    f"The frame has two rows for {quoted(filter(None, [heading, *line[1:]]))}. "
                    "Give frames of one kind side by side as a dict, and others a table each."
                )
        return model

    def _adjustment(self, frame: pd.DataFrame) -> list[str]:
        """Name the predictors that the frame doesn't show."""
        terms = {self.said.terms.get(t, [t, t])[1] for t in map(str, frame.get("term", ()))}
        shown = {*map(unsuffixed, map(str, frame.columns)), *terms}
        shown |= {name for term in terms for name in re.findall(r"[\w.]+", term)}
        others = [self.names.column(n) for n in self.said.predictors if n not in shown]
        is_adjusted = others and self.measure != "random effect"
        is_predicted = not (shown & set(self.said.predictors))
        return [f"Adjusted for {listing(others, 20)}."] if is_adjusted and not is_predicted else []

    def _meanings(self, frame: pd.DataFrame) -> dict[str, str]:
        """Find the columns that say what the estimates are."""
        names = ["measure", "conf_level", *["level", "reference"] * ("contrast" in frame)]
        names += ["baseline"] * MEASURES[self.said.measure].by_equation
        return {n: meaning_column(frame, n) for n in names if meaning_column(frame, n) in frame}

    def _headings(self, frame: pd.DataFrame) -> list[str]:
        def named(label: Any) -> str:
            if str(label) == ALL:
                return say(self.said.shared_title)
            return outcome_text(self.names, self.said.outcome, label)

        if "outcome" not in frame:
            return [""] * len(frame)
        column = self._meanings(frame).get("baseline")
        baselines = [self.said.baseline] * len(frame) if column is None else frame[column]
        return [
            named(outcome) + ("" if pd.isna(baseline) else f" vs {named(baseline)}")
            for outcome, baseline in zip(frame["outcome"], baselines, strict=True)
        ]

    def _value(self, column: str, value: Any) -> str:
        rounded = float(f"{value:.6g}") if isinstance(value, float) and value % 1 else value
        if isinstance(value, str) and value.startswith(CHANGED) and column not in self.names.levels:
            return say(value)
        return self.names.level(unsuffixed(column), rounded)

    def _settings(self, row: Mapping[str, Any], columns: list[str]) -> str:
        present = (column for column in columns if not pd.isna(row[column]))
        return ", ".join(
            f"{self.names.column(unsuffixed(c))} = {self._value(c, row[c])}" for c in present
        )

    def _term(self, term: str, sides: Sequence[Any] = ()) -> _Line:
        """Split a coefficient's name into its variable and its levels."""
        if term == INTERCEPT:
            return _Line(INTERCEPT, self.names.labels.get(term) or say("Intercept"))
        name, code, *levels = self.said.terms.get(term, [unsuffixed(term), ""])
        title = self.names.term(code) if code else self.names.column(name)
        title = say(term) if self.measure == "random effect" else self.names.labels.get(name, title)
        texts = [self.names.level(name, level) for level in list(sides) or levels]
        texts = [say(each) if each in (CHANGED, AS_OBSERVED) else each for each in texts]
        return _Line(
            name,
            say("Scenario") if name == "profile" else title,
            heading_text(" vs ".join(texts)) if texts[1:] else "".join(texts),
        )

    def _comparison(self, text: str) -> str:
        """Label one such as "g: b vs a". That of the user's own weights stays as it is."""
        named = (n for n in (*self.names.labels, *self.names.levels) if text.startswith(f"{n}: "))
        name = max(named, key=len, default=text.partition(": ")[0])
        levels = text[len(name) + 2 :]
        line = self._term(name, levels.split(" vs "))
        return f"{line.title}: {line.row}" if levels else text

    def lines(self, frame: pd.DataFrame) -> tuple[list[_Line], list[str]]:
        """Label each row. What all rows share, and what a profile stands for, goes in a note."""
        named = {"term", "contrast", "comparison", "profile", *_NO_LABELS}
        # `estimate` keeps an effect's variable there, when a dict's names take `term`.
        named |= (
            {"variable"}
            if "contrast" in frame and "variable" not in self.said.predictors
            else set()
        )
        named |= set((meanings := self._meanings(frame)).values())
        profiles, rows = frame.attrs.get("profiles", {}), frame.to_dict("records")
        notes = [
            f"{title}: {self._settings(each, list(each))}."
            for title, each in profiles.items()
            if each
        ]
        named |= {name for each in profiles.values() for name in each}
        columns = [c for c in frame.columns if c not in named and frame[c].notna().any()]
        fixed = [column for column in columns if frame[column].nunique(dropna=False) == 1]
        notes += [f"At {self._settings(rows[0], fixed)}."] * bool(fixed)
        columns = [column for column in columns if column not in fixed]
        if "term" not in frame and "profile" not in frame and not columns:
            several = frame["outcome"].duplicated().any() if "outcome" in frame else len(frame) > 1
            titles = [say(f"Row {label_text(at)}" if several else "Overall") for at in frame.index]
            return [_Line(title, title) for title in titles], notes
        return [self._line(row, columns, meanings) for row in rows], notes

    def _line(self, row: Mapping[str, Any], columns: list[str], meanings: dict[str, str]) -> _Line:
        # After `pd.concat`, a row has NaN in the columns that its own frame lacked.
        row = {name: value for name, value in row.items() if name in columns or not pd.isna(value)}
        if "term" in row:
            contrast = str(row.get("contrast", ""))
            sides = [row[meanings[n]] for n in ("level", "reference") if meanings.get(n) in row]
            whole = [contrast] * (contrast not in ("", "slope"))
            line = self._term(str(row["term"]), sides or whole)
            if "variable" in row and "variable" not in columns:
                inner = self._term(str(row["variable"]), sides or whole)
                line = line._replace(row=", ".join(filter(None, inner[1:])))
            if columns == [row["term"]] and not contrast:  # the points of a curve
                return line._replace(row=self._value(columns[0], row[columns[0]]))
            parts = [
                line.row,
                self._comparison(row.get("comparison", "")),
                row.get("profile"),
                self._settings(row, columns),
            ]
            return line._replace(row=one_line("; ".join(filter(None, parts))))
        if "profile" in row:
            return _Line(row["profile"], one_line(row["profile"]), self._settings(row, columns))
        if not columns:
            return _Line("Overall", say("Overall"))
        first, *others = columns
        if others:
            title = (
                self._settings(row, [first])
                or f"{self.names.column(unsuffixed(first))} {say(AS_OBSERVED)}"
            )
            return _Line(title, title, self._settings(row, others))
        value = say(AS_OBSERVED) if pd.isna(row[first]) else self._value(first, row[first])
        return _Line(first, self.names.column(unsuffixed(first)), value)

    def add_subgroups(
        self, found: FrameModels, name: str, frame: pd.DataFrame, counts: bool
    ) -> None:
        """Add a model for each level of the exposure, and the columns of n and p for
        interaction."""
        sizes: dict[Place, str] = {}
        tests: dict[str, dict[Place, str]] = {}
        events: dict[str, dict[Place, str]] = {}
        joint = []
        for term, rows in frame.groupby("term", sort=False):
            exposure, lines, notes = self._term(str(term)), [], []
            for row, heading in zip(rows.to_dict("records"), self._headings(rows), strict=True):
                line = self._subgroup(row["by"], row["level"])
                sizes[line.name, line.row] = count_text(row["n"])
                events.setdefault(heading, {})[line.name, line.row] = count_text(
                    row.get("events", np.nan)
                )
                tests.setdefault(heading, {})[line.name, None] = p_text(row["p_interaction"]) or "–"
                if p := p_text(row.get("p_joint", np.nan)):
                    joint.append(f"{line.title}, {p}")
                if isinstance(row.get("note"), str) and row["note"]:
                    notes.append(f"{line.title}, {line.row}: {say(row['note'])}")
                lines.append(line)
            several = frame["term"].nunique() > 1
            what = "" if several else f", {exposure.row or say('per unit')}"
            notes = [f"Exposure: {exposure.title}{what}.", *dict.fromkeys(notes)]
            title = ": ".join(filter(None, [name, (exposure.row or exposure.title) * several]))
            found.models.append(self.model(title, rows, lines, notes))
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
            found.joint.append(say("Joint p for interaction") + f"{where}: {'; '.join(joint)}.")

    def _subgroup(self, by: str, level: Any) -> _Line:
        """`by` is a column, or else a condition or a call."""
        is_code = by not in self.names.labels and re.search(r"[<>=]|%in%|\w\(", by) is not None
        value = self._value(by, level)
        title = self.names.term(by) if is_code else self.names.column(by)
        return _Line(by, title, say(value) if is_code and value in ("Yes", "No") else value)
