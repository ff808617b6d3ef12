"""Labelling each row of a long frame: its heading, its group and its place in that."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from multinomial.effects.grid import AS_OBSERVED, CHANGED
from multinomial.effects.markets import ALTERNATIVE
from multinomial.errors import MultinomialError, quoted
from multinomial.formula.design import INTERCEPT
from multinomial.formula.labels import label_text
from multinomial.inference.intervals import meaning_column
from multinomial.models.parameters import ALL
from multinomial.output.descriptions import Description, unsuffixed
from multinomial.output.entries import (
    LAST,
    ShownModel,
    entries_of,
    heading_text,
    outcome_text,
)
from multinomial.output.language import listed, say
from multinomial.output.measures import MEASURES
from multinomial.output.names import Names
from multinomial.output.tables.cells import REFERENCE, Entry
from multinomial.output.terms import Group
from multinomial.text import one_line

NUMBERS = ["estimate", "std_error", "conf_low", "conf_high", "p_value"]
# Any other column labels the rows.
_NO_LABELS = {*NUMBERS, *"outcome statistic df fmi status".split()}
_THRESHOLDS = "Thresholds"
_Row = Mapping[Any, Any]


class Line(NamedTuple):
    """A group's name and label, and the row within it; "" if it is the group's only one."""

    name: str
    title: str
    row: str = ""
    # What tells apart the groups of one name, such as an effect's at two ages.
    part: str = ""


@dataclass(frozen=True)
class RowReader:
    said: Description
    names: Names
    measure: str

    def model(
        self, name: str, frame: pd.DataFrame, lines: list[Line], notes: list[str]
    ) -> ShownModel:
        said, errors = self.said, bool(frame["std_error"].notna().any())
        outcome = [f"Outcome: {self.names.column(said.outcome)}."] * bool(said.outcome)
        model = ShownModel(name, [], has_errors=errors, measure=self.measure)
        model.is_matrix = self._names_alternatives(frame) and frame[ALTERNATIVE].nunique() > 1
        model.notes, model.details = (
            [*outcome, *own, *notes, *self._adjustment(frame), *_mixture(frame)]
            for own in (said.notes, said.details)
        )
        sections = {section for section, *_ in said.sections.values()}
        for line, heading, entry in zip(
            lines, self.headings(frame), entries_of(frame), strict=True
        ):
            key, row = (line.name, line.part) if line.part else line.name, line.row or None
            aliases = {line.name, LAST} if line.name in sections else {line.name}
            model.groups.setdefault(key, Group(key, line.title, aliases)).rows[row] = line.row
            if (key, row) in (block := model.entries.setdefault(heading, {})):
                raise MultinomialError(
                    f"The frame has two rows for {quoted(filter(None, [heading, *line[1:3]]))}. "
                    "Give frames of one kind side by side as a dict, and others a table each."
                )
            block[key, row] = Entry(mark=REFERENCE) if self._is_reference(entry) else entry
        return model

    def _names_alternatives(self, frame: Any) -> bool:
        """Say whether a frame or a row says whose attribute changes."""
        return bool(self.said.alternatives) and ALTERNATIVE in frame

    def _is_reference(self, entry: Entry) -> bool:
        # A curve's own reference value has no error.
        is_exact = entry.std_error == 0 and entry.status == "ok"
        return entry.status == REFERENCE or (is_exact and self.measure in ("or", "rrr", "exp"))

    def _adjustment(self, frame: pd.DataFrame) -> list[str]:
        """Name the predictors that the frame doesn't show."""
        terms = {self.said.terms.get(t, [t, t])[1] for t in map(str, frame.get("term", ()))}
        shown = {*map(unsuffixed, map(str, frame.columns)), *terms}
        shown |= {name.strip("`") for term in terms for name in re.findall(r"`.+?`|[\w.]+", term)}
        others = [self.names.column(n) for n in self.said.predictors if n not in shown]
        is_adjusted = others and self.measure != "random effect"
        is_predicted = not (shown & set(self.said.predictors))
        return [f"Adjusted for {listed(others)}."] if is_adjusted and not is_predicted else []

    def _meanings(self, frame: pd.DataFrame) -> dict[str, str]:
        """Find the columns that say what the estimates are."""
        names = ["measure", "conf_level", *["level", "reference"] * ("contrast" in frame)]
        names += ["baseline"] * MEASURES[self.said.measure].by_equation
        return {n: meaning_column(frame, n) for n in names if meaning_column(frame, n) in frame}

    def headings(self, frame: pd.DataFrame) -> list[str]:
        said = self.said

        def named(label: Any) -> str:
            if str(label) in said.thresholds:
                comparison = said.thresholds[label][0].format(*self._sides(label))
                return comparison or say(said.shared_title)
            if str(label) in said.owners:
                heading, *own = said.owners[label]
                return say(", ").join([say(heading), *map(named, own)])
            if str(label) == ALL:
                return say(said.shared_title)
            return outcome_text(self.names, said.alternatives or said.outcome, label)

        if "outcome" not in frame:
            return [""] * len(frame)
        if column := self._meanings(frame).get("baseline"):
            baselines = list(frame[column])
        else:
            terms = frame.get("term", [""] * len(frame))
            baselines = [said.baselines.get(term, said.baseline) for term in terms]
        return [
            named(outcome) + ("" if pd.isna(baseline) else f" vs {named(baseline)}")
            for outcome, baseline in zip(frame["outcome"], baselines, strict=True)
        ]

    def _sides(self, threshold: str) -> list[str]:
        """Label the classes below and above a threshold."""
        return [self.names.level(self.said.outcome, e) for e in self.said.thresholds[threshold][1:]]

    def value(self, column: str, value: Any) -> str:
        rounded = float(f"{value:.6g}") if isinstance(value, float) and value % 1 else value
        if isinstance(value, str) and value.startswith(CHANGED) and column not in self.names.levels:
            return say(value)
        return self.names.level(unsuffixed(column), rounded)

    def _settings(self, row: _Row, columns: list[str]) -> str:
        present = (column for column in columns if not pd.isna(row[column]))
        return say(", ").join(
            f"{self.names.column(unsuffixed(c))} = {self.value(c, row[c])}" for c in present
        )

    def term(self, term: str, sides: Sequence[Any] = ()) -> Line:
        """Split a coefficient's name into its variable and its levels."""
        if term == INTERCEPT:
            return Line(INTERCEPT, self.names.labels.get(term) or say("Intercept"))
        if term in self.said.thresholds:
            return Line(INTERCEPT, say(_THRESHOLDS), "|".join(self._sides(term)), _THRESHOLDS)
        if term in self.said.sections:
            section, *parts = self.said.sections[term]
            return Line(section, say(section), listed(self._parameter(*each) for each in parts))
        name, code, *levels = self.said.terms.get(term, [unsuffixed(term), ""])
        title = self.names.term(code) if code else self.names.column(name)
        is_component = self.measure == "random effect" and not code
        title = say(term) if is_component else self.names.labels.get(name, title)
        texts = [self.names.level(name, level) for level in list(sides) or levels]
        texts = [say(each) if each in (CHANGED, AS_OBSERVED) else each for each in texts]
        return Line(
            name,
            say("Scenario") if name == "profile" else title,
            heading_text(" vs ".join(texts)) if texts[1:] else "".join(texts),
        )

    def _parameter(self, outcome: str, column: str) -> str:
        line = self.term(column)
        owner = self.names.level(self.said.alternatives or self.said.outcome, outcome) * (
            outcome != ALL
        )
        return say(", ").join(filter(None, [line.title, line.row, owner]))

    def _comparison(self, text: str) -> str:
        """Label one such as "g: b vs a". That of the user's own weights stays as it is."""
        named = (n for n in (*self.names.labels, *self.names.levels) if text.startswith(f"{n}: "))
        name = max(named, key=len, default=text.partition(": ")[0])
        levels = text[len(name) + 2 :]
        line = self.term(name, levels.split(" vs "))
        return line.title + say(": ") + line.row if levels else text

    def lines(self, frame: pd.DataFrame) -> tuple[list[Line], list[str]]:
        """Label each row. What all rows share, and what a profile stands for, goes in a note."""
        named = {"term", "contrast", "comparison", "profile", *_NO_LABELS}
        # `estimate` keeps its results' own terms there, when a dict's names take `term`.
        has_terms = "contrast" in frame or self.said.terms.keys() & {*frame.get("variable", ())}
        if has_terms and "variable" not in self.said.predictors:
            named.add("variable")
        named |= set((meanings := self._meanings(frame)).values())
        if self._names_alternatives(frame) and (
            "term" in frame or frame[ALTERNATIVE].nunique() < 2
        ):
            named.add(ALTERNATIVE)
        profiles, rows = frame.attrs.get("profiles", {}), frame.to_dict("records")
        notes = [
            title + say(": ") + self._settings(each, list(each)) + say(".")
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
            return [Line(title, title) for title in titles], notes
        # After `pd.concat`, a row has NaN in the columns that its own frame lacked.
        rows = [{k: v for k, v in row.items() if k in columns or not pd.isna(v)} for row in rows]
        found = [
            self._effect(row, columns, meanings)
            if "term" in row
            else (self._line(row, columns), "")
            for row in rows
        ]
        return _nested(found), notes

    def _effect(self, row: _Row, columns: list[str], meanings: dict[str, str]) -> tuple[Line, str]:
        """Label a row that has a term, and say where it is taken, as in "sex = f"."""
        contrast = str(row.get("contrast", ""))
        sides = [row[meanings[n]] for n in ("level", "reference") if meanings.get(n) in row]
        sides = sides or [say(contrast) if contrast.startswith("+") else contrast] * (
            contrast not in ("", "slope")
        )
        line = self.term(str(row["term"]), sides)
        if "variable" in row and "variable" not in columns:
            inner = self.term(str(row["variable"]), sides)
            line = line._replace(row=say(", ").join(filter(None, [inner.title, inner.row])))
        if self._names_alternatives(row):
            whose = self.names.level(self.said.alternatives, row[ALTERNATIVE])
            line = line._replace(row=say(", ").join(filter(None, [whose, line.row])))
        if columns == [row["term"]] and not contrast:  # the points of a curve
            return line._replace(row=self.value(columns[0], row[columns[0]])), ""
        if (columns, self.measure) == (["group"], "random effect"):
            return line, self.value("group", row["group"])
        comparison = self._comparison(row.get("comparison", ""))
        where = [comparison, row.get("profile"), self._settings(row, columns)]
        return line, one_line(say("; ").join(filter(None, where)))

    def _line(self, row: _Row, columns: list[str]) -> Line:
        if "profile" in row:
            return Line(row["profile"], one_line(row["profile"]), self._settings(row, columns))
        if not columns:
            return Line("Overall", say("Overall"))
        first, *others = columns
        if others:
            title = (
                self._settings(row, [first])
                or f"{self.names.column(unsuffixed(first))} {say(AS_OBSERVED)}"
            )
            return Line(title, title, self._settings(row, others))
        value = say(AS_OBSERVED) if pd.isna(row[first]) else self.value(first, row[first])
        is_group = (first, self.measure) == ("group", "random effect")
        return Line(
            first, say("Group") if is_group else self.names.column(unsuffixed(first)), value
        )


def _mixture(frame: pd.DataFrame) -> list[str]:
    """Explain second differences that stand among effects."""
    is_mixed = "comparison" in frame and frame["comparison"].isna().nunique() > 1
    return ["A row that compares two settings has the difference of their effects."] * is_mixed


def _nested(lines: list[tuple[Line, str]]) -> list[Line]:
    """Place rows that have both a contrast and a setting, so that neither is said in every row.

    A term's only contrast joins its title, over the settings. Several go under each setting.
    """
    contrasts = Counter(name for name, _ in {(line.name, line.row) for line, _ in lines})
    found = []
    for line, where in lines:
        if where and line.row:
            part, row = (line.row, where) if contrasts[line.name] == 1 else (where, line.row)
            after = say(", ") + part if part.endswith((")", "）")) else f" ({part})"
            found.append(Line(line.name, line.title + after, row, part))
        else:
            found.append(line._replace(row=line.row or where))
    return found
