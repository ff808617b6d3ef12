"""Refusing to move a column while one that was computed from it, such as its square, stays."""

from collections.abc import Collection
from typing import Any

import numpy as np

from multinomial.data.recipe import Chunk
from multinomial.data.sample import Sample
from multinomial.effects.relations import Relation, Values, dummies_among, relations_among
from multinomial.errors import MultinomialError, quoted
from multinomial.formula.nodes import Column, columns_of
from multinomial.formula.tree import name_text
from multinomial.formula.values import Factor, Logical, as_factor, is_number, numbers
from multinomial.inference.analysis import Analysis, statistic
from multinomial.numerics import Array

# The search for products takes time as the cube of the columns.
_MOST_COLUMNS, _MOST_LEVELS = 500, 20
_MOST_ROWS, _MOST_VALUES = 5000, 500_000


def _some_rows(sample: Sample, names: list[str], transforms: list[str]) -> Array:
    """Return columns, and then variables of the formula, in a seeded choice of the fitted rows."""
    share = min(_MOST_ROWS, _MOST_VALUES / len(names)) / sample.dropped.kept
    variables = [sample.design.variables[text] for text in transforms]

    def of_chunk(chunk: Chunk) -> list[Array]:
        chosen = np.random.default_rng(0).random(chunk.table.n_rows) < share
        table = chunk.table.take(np.flatnonzero(chosen))
        columns = (table.columns[name] for name in names)
        plain = [numbers(each) if is_number(each) else as_factor(each).codes for each in columns]
        return [np.vstack([*plain, *(each.values(table) for each in variables)], dtype=float)]

    return np.hstack(sample.chunks(collapse=False).sum(of_chunk))


@statistic
def derived_columns(analysis: Analysis) -> tuple[tuple[Any, ...], ...]:
    """Find the fields of each `Relation` among the predictors. They hold no row's value."""
    spec, templates = analysis.spec, analysis.spec.templates
    names = [name for name in spec.recipe.predictors if is_number(templates[name])]
    n_numbers = len(names := names[:_MOST_COLUMNS])
    names += [n for n in spec.recipe.predictors if isinstance(templates[n], Factor | Logical)]
    if len(names) < 2:
        return ()
    transforms = {
        text: read[0]
        for text, each in spec.design.variables.items()
        if len(each.coding.suffixes) == 1 and not each.levels and not isinstance(each.node, Column)
        if len(read := columns_of(each.node)) == 1
    }
    x, *copies = (_some_rows(each.sample, names, list(transforms)) for each in analysis.copies[:2])
    # A square that was imputed as just another variable is a square only where it was observed.
    if (
        copies
        and x.shape == copies[0].shape
        and (observed := (x == copies[0]).all(axis=0)).sum() >= 30
    ):
        x = x[:, observed]
    plain: list[Values] = []
    factors: list[Values] = []
    others: list[Values] = []
    flags: list[Values] = []
    for at, (name, own) in enumerate(zip([*names, *transforms.values()], x, strict=True)):
        if not np.isfinite(own).all() or len(levels := np.unique(own)) < 2:
            continue
        is_plain = at < n_numbers or (len(levels) == 2 and len(plain) < _MOST_COLUMNS)
        kind = others if at >= len(names) else plain if is_plain else factors
        kind.append(Values(name, own))
        if kind is plain and list(levels) == [0, 1] and not isinstance(templates[name], Factor):
            flags.append(kind[-1])
        as_levels = any(spec.design.variables[t].levels for t in spec.design.readers.get(name, ()))
        if (kind is factors or (kind is plain and as_levels)) and 2 < len(levels) <= _MOST_LEVELS:
            others += [Values(name, 1.0 * (own == level)) for level in levels]
    found = relations_among(plain, factors, others[: _MOST_COLUMNS - len(plain)])
    return tuple(map(tuple, [*dummies_among(flags), *found]))


def check_moved(
    analysis: Analysis,
    moved: Collection[str],
    slope: bool = False,
    by_row: Collection[str] = (),
    crossed: Collection[str] = (),
    at_means: bool = False,
) -> None:
    """Refuse to move some columns together, if that would break a relation with another.

    A step, such as an age group beside age, has an effect of its own. It leaves a `slope` alone,
    and its mean is a share; so too for dummies. Values `by_row` can allow for a column that stays.
    """
    try:
        relations = derived_columns(analysis) if moved or at_means else ()
    except MultinomialError:  # the fit was stored with neither relations nor rows
        return
    for made, sources, term, is_step, are_dummies in (Relation(*each) for each in relations):
        moving, is_share = {made, *sources}.intersection(moved), is_step or are_dummies
        if (slope and is_share) or (is_step and moving == {made}):
            continue
        if 0 < len(moving) <= (1 if moving.intersection(by_row) else len(sources)):
            problem = "one can't change while the rest stay fixed"
        elif moving.intersection(crossed):
            problem = "their values can't be crossed; margins takes matching ones as profiles"
        elif at_means and not is_share and not moving.difference(by_row):
            problem = "their means don't go together"
        else:
            continue
        tie = f"{made!r} is a function of {quoted(sources)}"
        example = "I(a * b) or I(a / b)" if sources[1:] else "I(abs(a)) or a spline, ns(a, 3)"
        if term and moving != {made}:
            example = f"{term} in place of {name_text(made)}, if that is the one"
        advice = f"Whichever you computed, write its expression in the formula, such as {example}"
        if are_dummies:
            tie = f"{quoted([made, *sources])} are never 1 together, like a factor's dummies"
            advice = "Use one factor in their place in the formula"
        raise MultinomialError(f"In the fitted rows {tie}, so {problem}. {advice}.")
