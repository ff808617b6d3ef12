"""The change in a predictor whose effect is wanted: what `change=` asks for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy import special

from multinomial.data.recipe import Chunk
from multinomial.data.sample import Sample
from multinomial.effects.averaging import Scenario
from multinomial.effects.grid import AtGrid
from multinomial.effects.variables import Steps, changeable, effect_variables, names_list
from multinomial.errors import MultinomialError, quoted, unknown
from multinomial.formula.labels import label_text
from multinomial.formula.values import is_number, numbers
from multinomial.numerics import Array

# Each ratio is a difference on this scale.
LINKS = {"ratio": np.log, "odds ratio": special.logit}
Measure: TypeAlias = Literal["difference", "ratio", "odds ratio", "elasticity"]


@dataclass(frozen=True)
class Change:
    """The states that a column is put in, each labelled contrast as (label, from, to), and any
    names of the states."""

    states: list[Scenario]
    contrasts: list[tuple[str, int, int]]
    levels: Sequence[str | None] = (None, None)

    @classmethod
    def of_steps(cls, name: str, steps: Steps, all_pairs: bool = False) -> "Change":
        pairs = combinations(range(len(steps.labels)), 2)
        return cls(
            [Scenario({name: value}) for value in steps.values],
            [
                (f"{steps.labels[end]} vs {steps.labels[start]}", start, end)
                for start, end in pairs
                if all_pairs or not start
            ],
            steps.labels,
        )

    @classmethod
    def of_shift(cls, name: str, amount: float, label: str) -> "Change":
        return cls([Scenario({}), Scenario({}, shifts={name: amount})], [(label, 0, 1)])


def changes_of(
    sample: Sample, variables: Any, change: Any, all_pairs: bool, measure: str = "difference"
) -> dict[str, float | Change]:
    """Return each variable's change or, for a slope, its scale."""
    known, named = changeable(sample), names_list(variables)
    by_name = {str(k): v for k, v in change.items()} if isinstance(change, Mapping) else {}
    for name in (*named, *by_name):
        if name not in known:
            raise unknown("predictor", name, known)
        if named and name not in named:
            raise MultinomialError(f"change has {name!r}, which is not among the variables.")
    shared = None if isinstance(change, Mapping) else change
    if shared is not None and named:
        # Among other variables, a factor keeps its levels. Alone, it may take (from, to).
        by_name = {n: shared for n in named if len(named) == 1 or is_number(sample.templates[n])}
    given = {name: how for name, how in by_name.items() if not _is(how, "slope")}
    rest = [name for name in named if name not in given]
    kinds = (
        effect_variables(sample, rest if named else None, skip=given) if rest or not named else {}
    )
    slopes = [name for name, kind in kinds.items() if not isinstance(kind, Steps)]
    binary = _zero_or_one(sample, slopes)
    found: dict[str, float | Change] = {}
    for name in (name for name in named or known if name in kinds or name in given):
        kind, how = kinds.get(name), by_name.get(name, shared)
        if isinstance(kind, Steps) and name not in by_name:
            found[name] = Change.of_steps(name, kind, all_pairs)
        elif isinstance(kind, Steps):
            raise MultinomialError(f"{name!r} enters the model as levels, so it has no slope.")
        elif name in binary and name not in by_name and not _is(how, "slope"):
            found[name] = _change(sample, name, (0, 1))
        elif how is None and measure in LINKS:  # a slope has no ratio
            found[name] = _change(sample, name, 1)
        elif kind is not None and (how is None or _is(how, "slope")):
            found[name] = kind
        else:
            found[name] = _change(sample, name, how)
    if shared is not None and not by_name and not slopes:
        raise MultinomialError(f"change is for numbers, but {quoted(found)} enter as levels.")
    return _suiting(
        found, measure, {*named, *by_name} if shared is None or _is(shared, "slope") else set(found)
    )


def _suiting(
    found: dict[str, float | Change], measure: str, asked: set[str]
) -> dict[str, float | Change]:
    """Leave out what has no such measure, or refuse it if it was asked for."""
    slopes = {name: kind for name, kind in found.items() if not isinstance(kind, Change)}
    if slopes and measure in LINKS:
        raise MultinomialError(
            f"A ratio compares two values of {quoted(slopes)}, and a slope doesn't. Give change= "
            'an amount, "sd" or (from, to).'
        )
    if measure != "elasticity":
        return found
    if not slopes or asked - slopes.keys():
        raise MultinomialError(
            f"An elasticity is a slope, but {quoted(sorted(asked - slopes.keys()) or found)} would "
            'change by steps. Use measure="ratio" for those.'
        )
    return dict(slopes)


def _is(how: Any, word: str) -> bool:
    return isinstance(how, str) and how.lower() == word


def _change(sample: Sample, name: str, how: Any) -> Change:
    if isinstance(how, tuple | list | np.ndarray) and len(how) == 2:
        grid = AtGrid.of(sample, {name: list(how)})
        labels = [label_text(label) for (label,) in grid.labels]
        return Change.of_steps(name, Steps(labels, [each[name] for each in grid.settings]))
    amount = np.ndim(how) == 0 and np.asarray(how).dtype.kind in "iuf" and 0 < abs(how) < np.inf
    if not amount and not _is(how, "sd"):
        raise MultinomialError(
            f'change must be "slope", "sd", an amount other than 0, or (from, to), not {how!r}.'
        )
    if not is_number(sample.templates[name]):
        raise MultinomialError(f"{name!r} is not a number, so its change must be (from, to).")
    if amount:
        return Change.of_shift(name, float(how), f"{float(how):+.10g}")
    spread = standard_deviation(sample, name)
    return Change.of_shift(name, spread, f"+1 SD ({float(f'{spread:.3g}'):,.10g})")


def standard_deviation(sample: Sample, name: str) -> float:
    """Return a column's weighted SD, with n - 1: among the observations or, if it varies within
    those, among their rows."""

    def varies(chunk: Chunk) -> bool:
        return chunk.varies(numbers(chunk.design_rows.columns[name])[None])

    def total(power: int, centre: float) -> float:
        def of_chunk(chunk: Chunk) -> float:
            return float((numbers(chunk.table.columns[name]) - centre) ** power @ chunk.totals)

        return chunks.sum(of_chunk)

    chunks = sample.chunks() if sample.observations().sum(varies) else sample.observations()
    count = total(0, 0)
    return float(np.sqrt(total(2, total(1, 0) / count) / (count - 1)))


def _zero_or_one(sample: Sample, names: list[str]) -> list[str]:
    """List the columns that have 0 and 1, and nothing else."""

    def counts(chunk: Chunk) -> Array:
        columns = (numbers(chunk.table.columns[name]) for name in names)
        return np.array([[(x == 0).sum(), (x == 1).sum(), len(x)] for x in columns])

    found: Any = sample.chunks().sum(counts) if names else []
    return [name for name, (a, b, n) in zip(names, found, strict=True) if a and b and a + b == n]
