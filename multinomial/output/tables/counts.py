"""The observations at each level, as columns of a regression table."""

from collections.abc import Hashable
from functools import partial
from itertools import permutations
from typing import NamedTuple

import numpy as np

from multinomial.data.tallies import Tallies
from multinomial.formula.design import Variable
from multinomial.formula.values import ColumnValues
from multinomial.numerics import Array
from multinomial.output.entries import Place, ShownModel, TextColumn, headings_of
from multinomial.output.language import joined, listed, say
from multinomial.output.names import Names, variable_names
from multinomial.output.numbers import count_text
from multinomial.output.terms import level_row


class _Class(NamedTuple):
    label: str
    size: str


# For each class, its observations by the row of each level of each factor.
_Counts = dict[_Class, dict[Hashable, str]]


def count_columns(
    models: list[ShownModel], names: Names, places: list[Place], compact: bool
) -> list[TextColumn]:
    """Give the counts once for each set of models that agree on them.

    A `compact` table leaves out those of a model whose rows are among an earlier one's.
    """
    sets: list[tuple[list[ShownModel], _Counts]] = []
    for model in models:
        own = _level_counts(model, names)
        if alike := [each for each in sets if _agree(each[1], own)]:
            alike[0][0].append(model)
            for each, cells in own.items():
                alike[0][1][each].update(cells)
        elif not (compact and any(_is_within(model, members[0]) for members, _ in sets)):
            sets.append(([model], own))
    places = [place for place in places if _is_main(place)]
    is_of_all, columns = len(sets[0][0]) == len(models), []
    for members, counts in sets:
        name = members[0].name if len(sets) > 1 else ""
        whose = "" if is_of_all else say(f"Counts are for {listed(e.name for e in members)}.")
        note = whose * (len(sets) == 1 or len(members) > 1)
        columns += [
            TextColumn(
                (say("Observations"), *[name] * bool(name), f"{each.label}\n(n = {each.size})"),
                {place: _cell(cells, place) for place in places},
                layout="wide",
                note=note,
            )
            for each, cells in counts.items()
        ]
        columns += _stacked(counts, name, places, headings_of(members), note)
    return columns


def _agree(one: _Counts, other: _Counts) -> bool:
    return one.keys() == other.keys() and all(
        other[each].get(row, text) == text for each in one for row, text in one[each].items()
    )


def _is_within(model: ShownModel, other: ShownModel) -> bool:
    inner, outer = (each.fits[0].copies[0].sample for each in (model, other))
    is_smaller = inner.is_local and outer.is_local and inner.dropped.kept < outer.dropped.kept
    same_data = inner.dropped.total == outer.dropped.total and inner.classes == outer.classes
    return is_smaller and same_data and bool(inner.index.isin(outer.index).all())


def _cell(cells: dict[Hashable, str], place: Place) -> str:
    """A level's count is under its row, and that of a 0/1 number's ones under its term."""
    return cells.get(place[0] if place[1] is None else place[1], "")


def _stacked(
    counts: _Counts, model: str, places: list[Place], headings: list[str], whose: str
) -> list[TextColumn]:
    """Give the block "B vs A" the counts of B and A, as in "40/146"."""
    members = {each.label: [each] for each in counts}
    members |= {f"{a.label} vs {b.label}": [a, b] for a, b in permutations(counts, 2)}
    totals = say("; ").join(each.label + say(", ") + each.size for each in counts)
    columns = []
    for heading in headings:
        own = [counts[each] for each in members.get(heading, counts)]
        cells = {at: "/".join(_cell(c, at) for c in own) for at in places if _cell(own[0], at)}
        where = "the class compared/in the baseline" if own[1:] else "the class"
        where = where if heading in members else "each class, in order"
        said = [f"n, observations in {where}.", *[f"In all: {totals}."] * (not model)]
        note = joined([*map(say, said), whose])
        titles = (model, "n") if model else ("n",)
        columns.append(TextColumn(titles, cells, heading, "stacked", note, model))
    return columns


def _level_counts(model: ShownModel, names: Names) -> _Counts:
    found: _Counts = {}
    for sample in (fit.sample for fit in model.fits):
        by, plain = sample.recipe.tallied_by, variable_names(sample)
        tallies, classes = (
            Tallies(sample, by=by),
            [say(each) for each in by.levels or ()] if by else names.classes(sample),
        )
        for label, size in zip(classes, tallies.sizes(), strict=False):
            found.setdefault(_Class(label, count_text(size)), {})
        for text, variable in sample.design.variables.items():
            if variable.levels:
                sizes = tallies.by_level(variable.values, len(variable.levels))[0]
                rows = [level_row(plain[text], level) for level in variable.levels]
            elif variable.coding.suffixes == ("",):
                sizes = tallies.by_level(partial(_zero_or_one, variable), 2)[0]
                if sizes[-1, 2]:
                    continue
                sizes, rows = sizes[:, 1:], [frozenset([(plain[text], "numbers")])]
            else:
                continue
            for cells, own in zip(found.values(), sizes, strict=False):
                cells |= dict(zip(rows, map(count_text, own), strict=False))
    return found


def _zero_or_one(variable: Variable, table: ColumnValues) -> Array:
    """Code 0 and 1 as themselves, and any other number as missing."""
    values = variable.values(table)[0]
    return np.where((values == 0) | (values == 1), values, -1)


def _is_main(place: Place) -> bool:
    """Say whether a row is a main effect. Counts aren't repeated in interaction rows."""
    return isinstance(place[0], frozenset) and len(place[0]) == 1
