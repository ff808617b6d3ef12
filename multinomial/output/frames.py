"""Reading our long frames, such as contrasts or subgroups, as the rows of a table or a forest."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from multinomial.errors import MultinomialError, quoted
from multinomial.formula.design import INTERCEPT
from multinomial.formula.labels import label_text
from multinomial.inference.intervals import exponentiated, meaning_column
from multinomial.models.parameters import ALL
from multinomial.output.descriptions import Description, unsuffixed
from multinomial.output.entries import Place, ShownModel, TextColumn, entries_of
from multinomial.output.footnotes import shared_first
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
    """Frames as models. `measure` and `alpha` are those of their `Description`."""

    models: list[ShownModel]
    measure: str
    alpha: float | None
    before: list[TextColumn]
    after: list[TextColumn]
    # Tests of all the comparisons together, which belong to no one panel or block.
    joint: list[str] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        return self.joint + shared_first(self.models, lambda model: model.notes)


def are_frames(given: Any) -> bool:
    members = list(given.values()) if isinstance(given, Mapping) else [given]
    return bool(members) and all(isinstance(each, pd.DataFrame) for each in members)


def refuse_options(needed: str = "a fit", /, **options: Any) -> None:
    for name in (name for name, value in options.items() if value):
        raise MultinomialError(f"{name} needs {needed}. A frame's figures are shown as they are.")


def read_frames(given: Any, kind: str | None, labels: Any, level_labels: Any) -> FrameModels:
    frames = (
        {one_line(str(k)): v for k, v in given.items()}
        if isinstance(given, Mapping)
        else {"": given}
    )
    said = {name: Description.read(frame) for name, frame in frames.items()}
    if len(meanings := {(each.measure, each.alpha) for each in said.values()}) > 1:
        raise MultinomialError("Frames side by side must have the same kind of estimate and alpha.")
    (measure, alpha), names = meanings.pop(), Names.of([], labels, level_labels)
    kind = None if kind == "rr" and measure == "ratio" else kind
    kind = None if kind == "coef" and MEASURES[measure].is_coefficient else kind
    exponentiate = measure == "coef" and kind in ("or", "rrr")
    if kind not in (None, measure) and not exponentiate and (measure, kind) != ("or", "rrr"):
        raise MultinomialError(f"This frame's estimates can't be shown as kind={kind!r}.")
    found = FrameModels([], kind or measure, alpha, [], [])
    for name, frame in frames.items():
        frame = _with_all_columns(frame)
        if exponentiate:
            frame = exponentiated(frame)
        reader = _Reader(said[name], replace(names, labels=said[name].labels | names.labels))
        if set(frame.columns) >= _OF_SUBGROUPS:
            reader.add_subgroups(found, name, frame)
        else:
            found.models.append(reader.model(name, frame, *reader.lines(frame)))
    return found


def _with_all_columns(frame: pd.DataFrame) -> pd.DataFrame:
    if "estimate" not in frame or frame.empty:
        raise MultinomialError(
            "This needs a fit, or a frame of results with rows and an estimate column, such as "
            "margins() gives. table also takes one frame of tests or of fit statistics, not in a "
            "dict. To describe data, use table_one."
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

    def model(
        self, name: str, frame: pd.DataFrame, lines: list[_Line], notes: list[str]
    ) -> ShownModel:
        outcome = self.names.labels.get(self.said.outcome, self.said.outcome)
        model = ShownModel(name, has_errors=bool(frame["std_error"].notna().any()))
        model.notes += [f"Outcome: {outcome}."] * bool(outcome) + [*notes, *self.said.notes]
        for line, heading, entry in zip(
            lines, self._headings(frame), entries_of(frame), strict=True
        ):
            group = model.groups.setdefault(line.name, Group(line.name, line.title, {line.name}))
            row: Hashable = line.row or None
            if entry.std_error == 0 and entry.status == "ok":  # a curve's own reference value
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

    def _meanings(self, frame: pd.DataFrame) -> dict[str, str]:
        """Find the columns that say what the estimates are."""
        names = ["measure", "conf_level", *["level", "reference"] * ("contrast" in frame)]
        names += ["baseline"] * MEASURES[self.said.measure].by_equation
        return {n: meaning_column(frame, n) for n in names if meaning_column(frame, n) in frame}

    def _headings(self, frame: pd.DataFrame) -> list[str]:
        def named(label: Any) -> str:
            return (
                self.said.shared_title
                if str(label) == ALL
                else self.names.level(self.said.outcome, label)
            )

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
        return self.names.level(unsuffixed(column), rounded)

    def _settings(self, row: Mapping[str, Any], columns: list[str]) -> str:
        present = (column for column in columns if not pd.isna(row[column]))
        return ", ".join(
            f"{self.names.column(unsuffixed(c))} = {self._value(c, row[c])}" for c in present
        )

    def _term(self, term: str, sides: Sequence[Any] = ()) -> _Line:
        """Split a coefficient's name into its variable and its levels."""
        name, *levels = self.said.terms.get(term, [unsuffixed(term)])
        levels = list(sides) or levels
        row = " vs ".join(self.names.level(name, level) for level in levels)
        return _Line(INTERCEPT if term == INTERCEPT else name, self.names.column(name), row)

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
        named |= set((meanings := self._meanings(frame)).values())
        profiles, rows = frame.attrs.get("profiles", {}), frame.to_dict("records")
        notes = [
            f"{title}: {self._settings(each, list(each))}." for title, each in profiles.items()
        ]
        named |= {name for each in profiles.values() for name in each}
        columns = [column for column in frame.columns if column not in named]
        fixed = [column for column in columns if frame[column].nunique(dropna=False) == 1]
        notes += [f"At {self._settings(rows[0], fixed)}."] * bool(fixed)
        columns = [column for column in columns if column not in fixed]
        if "term" not in frame and "profile" not in frame and not columns:
            several = frame["outcome"].duplicated().any() if "outcome" in frame else len(frame) > 1
            titles = [f"Row {label_text(at)}" if several else "Overall" for at in frame.index]
            return [_Line(title, title) for title in titles], notes
        return [self._line(row, columns, meanings) for row in rows], notes

    def _line(self, row: Mapping[str, Any], columns: list[str], meanings: dict[str, str]) -> _Line:
        # After `pd.concat`, a row has NaN in the columns that its own frame lacked.
        row = {name: value for name, value in row.items() if name in columns or not pd.isna(value)}
        if "term" in row:
            contrast = str(row.get("contrast", ""))
            sides = [row[meanings[n]] for n in ("level", "reference") if meanings.get(n) in row]
            whole = [contrast] * (contrast not in ("", "slope"))
            line = self._term(str(row["term"]), sides if len(sides) == 2 else whole)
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
            return _Line("Overall", "Overall")
        first, *others = columns
        if others:
            title = (
                self._settings(row, [first])
                or f"{self.names.column(unsuffixed(first))} as observed"
            )
            return _Line(title, title, self._settings(row, others))
        value = "as observed" if pd.isna(row[first]) else self._value(first, row[first])
        return _Line(first, self.names.column(unsuffixed(first)), value)

    def add_subgroups(self, found: FrameModels, name: str, frame: pd.DataFrame) -> None:
        """Add a model for each level of the exposure, and the columns of n and p for
        interaction."""
        sizes, joint = {}, []
        tests: dict[str, dict[Place, str]] = {}
        for term, rows in frame.groupby("term", sort=False):
            exposure, lines, notes = self._term(str(term)), [], []
            for row, heading in zip(rows.to_dict("records"), self._headings(rows), strict=True):
                line = _Line(
                    row["by"], self.names.column(row["by"]), self._value(row["by"], row["level"])
                )
                sizes[line.name, line.row] = count_text(row["n"])
                tests.setdefault(heading, {})[line.name, None] = p_text(row["p_interaction"]) or "–"
                if p := p_text(row.get("p_joint", np.nan)):
                    joint.append(f"{line.title}, {p}")
                notes += [f"{line.title}, {line.row}: {row['note']}"] if row.get("note") else []
                lines.append(line)
            several = frame["term"].nunique() > 1
            what = "" if several else f", {exposure.row or 'per unit'}"
            notes = [f"Exposure: {exposure.title}{what}.", *dict.fromkeys(notes)]
            title = ": ".join(filter(None, [name, (exposure.row or exposure.title) * several]))
            found.models.append(self.model(title, rows, lines, notes))
        above = (name,) * bool(name)
        found.before.append(TextColumn((*above, "n"), dict(sizes.items())))
        titles = (*above, "p for\ninteraction")
        found.after.extend(TextColumn(titles, cells, heading) for heading, cells in tests.items())
        if joint:
            where = f" ({name})" * bool(name)
            found.joint.append(f"Joint p for interaction{where}: {'; '.join(joint)}.")
