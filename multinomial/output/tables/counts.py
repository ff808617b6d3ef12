"""The observations at each level, as columns of a regression table."""

from collections.abc import Hashable
from itertools import permutations
from typing import NamedTuple

from multinomial.data.tallies import Tallies
from multinomial.output.entries import Place, ShownModel, TextColumn, headings_of
from multinomial.output.names import Names, variable_names
from multinomial.output.numbers import count_text
from multinomial.output.terms import level_row


class _Class(NamedTuple):
    label: str
    size: str


# For each class, its observations by the row of each level of each factor.
_Counts = dict[_Class, dict[Hashable, str]]


def count_columns(models: list[ShownModel], names: Names, places: list[Place]) -> list[TextColumn]:
    """Give one set of counts if the models agree on them, and otherwise one each."""
    found = {model.name: _level_counts(model, names) for model in models}
    merged: _Counts = {}
    for own in found.values():
        for each, cells in own.items():
            merged.setdefault(each, {}).update(cells)
    agree = all(
        own.keys() == merged.keys() and all(own[k].items() <= merged[k].items() for k in own)
        for own in found.values()
    )
    places = [place for place in places if _is_main(place)]
    columns = []
    for name, counts in ({"": merged} if agree else found).items():
        model = (name,) if name else ()
        columns += [
            TextColumn(
                ("Observations", *model, f"{each.label}\n(n = {each.size})"),
                {place: cells.get(place[1], "") for place in places},
                layout="wide",
            )
            for each, cells in counts.items()
        ]
        headings = headings_of([each for each in models if agree or each.name == name])
        columns += _stacked(counts, name, places, headings)
    return columns


def _stacked(
    counts: _Counts, model: str, places: list[Place], headings: list[str]
) -> list[TextColumn]:
    """Give the block "B vs A" the counts of B and A, as in "40/146"."""
    members = {each.label: [each] for each in counts}
    members |= {f"{a.label} vs {b.label}": [a, b] for a, b in permutations(counts, 2)}
    totals = "; ".join(f"{each.label}, {each.size}" for each in counts)
    columns = []
    for heading in headings:
        own = [counts[each] for each in members.get(heading, counts)]
        cells = {at: "/".join(c[at[1]] for c in own) for at in places if at[1] in own[0]}
        where = "the class compared/in the baseline" if own[1:] else "the class"
        where = where if heading in members else "each class, in order"
        note = f"n, observations in {where}." + f" In all: {totals}." * (not model)
        titles = (model, "n") if model else ("n",)
        columns.append(TextColumn(titles, cells, heading, "stacked", note, model))
    return columns


def _level_counts(model: ShownModel, names: Names) -> _Counts:
    found: _Counts = {}
    for sample in (fit.sample for fit in model.fits):
        by, plain = sample.recipe.tallied_by, variable_names(sample)
        tallies, classes = Tallies(sample, by=by), by.levels or () if by else names.classes(sample)
        for label, size in zip(classes, tallies.sizes(), strict=False):
            found.setdefault(_Class(label, count_text(size)), {})
        for text, variable in sample.design.variables.items():
            if variable.levels:
                sizes = tallies.by_level(variable.values, len(variable.levels))[0]
                rows = [level_row(plain[text], level) for level in variable.levels]
                for cells, own in zip(found.values(), sizes, strict=False):
                    cells |= dict(zip(rows, map(count_text, own), strict=False))
    return found


def _is_main(place: Place) -> bool:
    """Say whether a row is a main effect. Counts aren't repeated in interaction rows."""
    return isinstance(place[0], frozenset) and len(place[0]) == 1
