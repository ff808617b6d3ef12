"""What `compare=` asks for: weighted sums of the cells that `at` and `by` make."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations, groupby
from typing import Any

import numpy as np

from multinomial import limits
from multinomial.effects.grid import AS_OBSERVED
from multinomial.errors import MultinomialError
from multinomial.formula.labels import label_text
from multinomial.inference.multiplicity import check_method

# A cell's labels, under the columns of `by` and then of `at`.
Cell = tuple[Any, ...]


@dataclass(frozen=True)
class Comparison:
    """Weights by the cells' places, a label, the labels that those cells share, and any two
    sides."""

    weights: dict[int, float]
    label: str
    shared: Cell
    sides: tuple[str | None, str | None] = (None, None)


@dataclass(frozen=True)
class Comparisons:
    """The columns that are compared, those that are held fixed, and each comparison."""

    varied: list[str]
    fixed: list[str]
    each: list[Comparison]


def check_adjust(compare: Any, adjust: str | None) -> None:
    check_method(adjust)
    if adjust == "tukey" and not is_pairwise(compare):
        raise MultinomialError('Tukey\'s method is for all pairs: add compare="pairwise".')


def is_pairwise(compare: Any) -> bool:
    return isinstance(compare, str) and compare == "pairwise"


def comparisons_of(compare: Any, names: list[str], cells: list[Cell], n_points: int) -> Comparisons:
    """Compare the points of `at` within each group or, if there is one point, the groups.

    Weights for all the cells may also reach across both.
    """
    if len(cells) < 2:
        raise MultinomialError(
            "compare needs something to compare: give at several values, or by a column."
        )
    weights = None if isinstance(compare, str) else _weights(compare, {n_points, len(cells)} - {1})
    size = len(next(iter(weights.values()))) if weights else n_points
    size = len(cells) if size == 1 else size
    if is_pairwise(compare) and len(cells) * (size - 1) / 2 > limits.GRID_POINTS:
        raise MultinomialError(
            f"compare makes more than the limit of {limits.GRID_POINTS:,} pairs."
        )
    sets = [
        [place for place, _ in members]
        for _, members in groupby(enumerate(cells), lambda item: item[0] // size)
    ]
    varies = [len({cells[at][j] for at in sets[0]}) > 1 for j in range(len(names))]
    varied, fixed = ([j for j, v in enumerate(varies) if v == wanted] for wanted in (True, False))
    if "profile" in [names[j] for j in varied]:
        varied = [names.index("profile")]

    def text(place: int) -> str:
        values = [label_text(AS_OBSERVED if (v := cells[place][j]) is None else v) for j in varied]
        return values[0] if len(values) == 1 else f"({', '.join(values)})"

    each = []
    for places in sets:
        shared = tuple(cells[places[0]][j] for j in fixed)
        if weights is not None:
            rows = weights.items()
            each += [Comparison(dict(zip(places, w, strict=True)), n, shared) for n, w in rows]
        else:
            each += [
                Comparison(
                    {start: -1, end: 1},
                    f"{text(end)} vs {text(start)}",
                    shared,
                    (text(end), text(start)),
                )
                for start, end in combinations(places, 2)
                if is_pairwise(compare) or start == places[0]
            ]
    return Comparisons([names[j] for j in varied], [names[j] for j in fixed], each)


def _weights(compare: Any, lengths: set[int]) -> dict[str, list[float]]:
    named = isinstance(compare, Mapping)
    try:
        rows = np.atleast_2d(np.array(list(compare.values()) if named else compare, float))
    except (TypeError, ValueError):
        rows = np.empty((0, 0))
    usable = rows.ndim == 2 and np.isfinite(rows).all() and rows.any(axis=1).all()
    if not usable or rows.shape[1] not in lengths:
        raise MultinomialError(
            'compare must be "pairwise", "reference", or weights: a list of '
            f"{' or '.join(map(str, sorted(lengths)))} numbers that are not all 0, in the order of "
            "the rows without compare. For several contrasts, give a dict of such lists."
        )
    titles = map(str, compare) if named else (f"contrast {at + 1}" for at in range(len(rows)))
    return dict(zip(titles, rows.tolist(), strict=True))
