"""Finding, from some rows, the columns that were computed from others.

A relation must hold to within the rounding of the columns, and over too many distinct values
to be chance. A linear one is left to aliasing, which already withholds what it makes unknown.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from multinomial.formula.tree import name_text
from multinomial.numerics import Array

# Each gives the terms that it adds to a line. With the line, they allow any centre and scale.
_FORMS: dict[str, Callable[..., list[Array]]] = {
    "I({}^2)": lambda x: [x**2],
    "log({})": lambda x: [np.log(x)],
    "log({} + 1)": lambda x: [np.log1p(x)],
    "sqrt({})": lambda x: [np.sqrt(x)],
    "I(1 / {})": lambda x: [1 / x],
    "exp({})": lambda x: [np.exp(x)],
    "I({}^3)": lambda x: [x**3],
    "I(({} - centre)^3)": lambda x: [x**2, x**3],
}
# A relation must have a chance below 10^-4, and leave under 5% of the column's SD.
_EVIDENCE, _MOST_LEFT = 4, 0.05
# With fewer values, a series such as a population is smooth in the year.
_LEAST_FOR_A_CURVE = 30
_MOST_STEPS, _SKETCH = 20, 16


@dataclass(frozen=True, eq=False)
class Values:
    """A number or a dummy in some rows, and the `column` it comes from."""

    column: str
    x: Array

    @cached_property
    def unit(self) -> Array:
        """Each value's last place, if the column was rounded to some decimals or digits."""
        x = self.x
        leading = 10 ** np.floor(np.log10(np.abs(x).clip(1e-30)))
        unit = 2e-7 * np.abs(x)  # as in float32
        if self.is_whole and not np.diff(np.unique(x), 2).any():
            return unit  # evenly spaced, as years and dummies are
        for first in (np.ones(len(x)), leading):
            places = (first / 10**digits for digits in range(7))
            fits = (p for p in places if np.allclose((x / p).round() * p, x, 2e-7, 0))
            unit = np.maximum(unit, next(fits, 0))
        return unit

    @cached_property
    def is_whole(self) -> bool:
        return not (self.x % 1).any()

    @property
    def blur(self) -> Array:
        """How far it may be from the values that another column was computed from."""
        return self.unit * (not self.is_whole)


class Relation(NamedTuple):
    """`made` is a function of `sources`, which `term` writes if it is known, or else all
    `are_dummies` of one factor. The values can't show which column the user computed."""

    made: str
    sources: tuple[str, ...]
    term: str = ""
    is_step: bool = False
    are_dummies: bool = False


def _size(x: Array) -> float:
    return float(np.sqrt(np.mean(x**2)))


def _fitted(terms: Array, y: Array) -> Array:
    lengths = np.linalg.norm(terms, axis=1).clip(1e-300)
    return np.linalg.lstsq(terms.T / lengths, y, rcond=1e-13)[0] / lengths


def _evidence(made: Values, sources: list[Values], form: Callable[..., list[Array]]) -> float:
    """Return -log10 of the chance that a form fits as well as it does, or 0 if it doesn't fit.

    Each distinct value beyond the number of coefficients adds the digits gained on a line.
    """

    def terms_at(*xs: Array) -> Array:
        return np.array([np.ones(len(y)), *xs, *form(*xs)])

    y, xs = made.x, [each.x for each in sources]
    terms, line = terms_at(*xs), slice(1 + len(xs))
    if not np.isfinite(terms).all():
        return 0
    off_line = _size(y - _fitted(terms[line], y) @ terms[line])
    if off_line < 1e-9 * _size(y):
        return 0
    sizes = np.unique(xs[0] + np.pi * xs[-1], return_counts=True)[1]
    # A product of two dummies fits any four values, but not by chance in every row of each cell.
    n_distinct, best = len(sizes) + 2 * bool(len(xs) == 2 and sizes.min() >= 5), 0.0
    for used in (slice(None), slice(-1, None)):
        coef = _fitted(terms[used], y)
        left, rounding = _size(y - coef @ terms[used]), _size(made.unit)
        for at, source in enumerate(sources):
            moved = terms_at(*xs[:at], xs[at] + source.blur, *xs[at + 1 :])
            rounding += _size(coef @ (moved - terms)[used])
        # Rounding to a unit leaves an error of 0.29 units.
        if left <= min(0.4 * rounding, _MOST_LEFT * y.std(), off_line / 3):
            # Small whole numbers can fit exactly by chance.
            digits = min(np.log10(off_line / max(left, 1e-300)), 2 if made.is_whole else 6)
            best = max(best, digits * (n_distinct - len(coef)))
    return best


def _is_curve(made: Values, source: Values) -> bool:
    """Say whether each five points in a row mostly lie on a cubic, as those of a spline do."""
    x, first, group = np.unique(source.x, return_index=True, return_inverse=True)
    y = made.x[first]
    if len(x) < _LEAST_FOR_A_CURVE or len(np.unique(y)) < 10:
        return False
    xs, ys = sliding_window_view(x, 5), sliding_window_view(y, 5)
    # The weights of a fourth divided difference, scaled so that noise keeps its size.
    gaps = (xs[:, :, None] - xs[:, None]) / np.ptp(xs, axis=1)[:, None, None]
    weights = 1 / (gaps + np.eye(5)).prod(axis=2)
    errors = np.abs((weights * ys).sum(axis=1)) / np.linalg.norm(weights, axis=1)
    rise, middle = np.ptp(ys, axis=1), first[2:-2]
    allowed = made.unit[middle] / 2 + rise * (1e-3 + source.blur[middle] / np.ptp(xs, axis=1) / 2)
    line = np.array([np.ones(len(group)), source.x])
    off_line = _size(made.x - _fitted(line, made.x) @ line)
    left = max(_size(errors), _size(made.x - y[group]), 1e-9 * _size(y))
    smooth = np.mean((errors <= allowed)[rise > 0]) > 0.75
    return bool(smooth and left <= min(_MOST_LEFT * made.x.std(), off_line / 3))


def _is_step(made: Array, source: Array) -> bool:
    """Say whether each value of `made` has an interval of `source` to itself."""
    _, first, group = np.unique(source, return_index=True, return_inverse=True)
    y = made[first]
    sizes = np.unique(y, return_counts=True)[1]
    n_runs = 1 + np.count_nonzero(np.diff(y))
    if (made != y[group]).any() or n_runs > min(len(sizes), _MOST_STEPS):
        return False
    # Of the n! orders of the values, m! Π n_k! keep each of the m groups together.
    together = special.gammaln(np.append(sizes, len(sizes)) + 1).sum()
    return bool(special.gammaln(len(y) + 1) - together > _EVIDENCE * np.log(10))


def _standard(columns: list[Values]) -> Array:
    x = np.array([each.x for each in columns])
    return (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)


def _likely_pairs(made: list[Values], sources: list[Values]) -> Iterator[tuple[Values, Values]]:
    """Yield a column and a source if its residuals from a line run smoothly along the source,
    by Durbin and Watson's statistic, which is near 2 for noise."""
    y = _standard(made)
    for source, x in zip(sources, _standard(sources), strict=True):
        left = (y - np.outer(y @ x / len(x), x))[:, np.argsort(x)]
        smooth = (np.diff(left) ** 2).sum(axis=1) < 1.5 * (left**2).sum(axis=1)
        for at in np.flatnonzero(smooth | (len(x) < 30)):
            if made[at].column != source.column:
                yield made[at], source


def _likely_products(
    made: list[Values], sources: list[Values]
) -> Iterator[tuple[Values, Values, Values]]:
    """Yield a column and two sources if their product explains most of what they leave of it.

    A linear relation among the rows also holds among a few random sums of them.
    """
    x = _standard(sources)
    mixing = np.random.default_rng(0).normal(size=(x.shape[1], _SKETCH))
    y, sums = _standard(made) @ mixing, x @ mixing
    total = (y**2).sum(axis=1)
    columns, own = (np.array([each.column for each in side]) for side in (sources, made))
    for at, first in enumerate(sources[:-1]):
        later = slice(at + 1, None)
        terms = mixing.sum(axis=0), sums[at], sums[later], x[later] @ (x[at, :, None] * mixing)
        axes = np.linalg.qr(np.stack(np.broadcast_arrays(*terms), axis=2))[0]
        parts = (axes.transpose(2, 0, 1).reshape(-1, _SKETCH) @ y.T).reshape(4, -1, len(y)) ** 2
        gain = parts[3] / (np.abs(total - parts.sum(axis=0)) + 1e-12 * total)
        for second, place in np.argwhere(gain > 4):
            if len({own[place], first.column, columns[later][second]}) == 3:
                yield made[place], first, sources[at + 1 + second]


def dummies_among(flags: list[Values]) -> Iterator[Relation]:
    """Find the sets of 0/1 columns of which no two are 1 together, beyond chance."""
    left = {each.column: each.x == 1 for each in flags}
    for first in list(left):
        if first not in left:
            continue
        taken, sizes = left[first] & False, {}
        for name, ones in left.items():
            if not (taken & ones).any():
                taken, sizes[name] = taken | ones, ones.sum()
        # The chance that a column's k ones all miss the others' is C(free + k, k) / C(n, k).
        n, free = len(taken), np.count_nonzero(~taken)
        digits = {
            name: np.log10((n - np.arange(k)) / (free + k - np.arange(k))).sum()
            for name, k in sizes.items()
        }
        tied = [name for name in sizes if digits[name] > _EVIDENCE - 1]
        found = len(tied) > 1 and max(digits.values()) > _EVIDENCE + 2 * np.log10(len(flags) / 2)
        if found:
            yield Relation(tied[0], tuple(tied[1:]), are_dummies=True)
        left = {name: x for name, x in left.items() if name not in (tied if found else [first])}


def relations_among(
    numbers: list[Values], factors: list[Values], others: list[Values]
) -> list[Relation]:
    """Find the `numbers` that are computed from others, and the `factors` that are cut from them.

    A factor is given as its codes. `others` are dummies and transforms that a product may use.
    """
    # A column that is constant but for a few rows can equal a product by chance.
    made = [each for each in numbers if np.count_nonzero(each.x != np.median(each.x)) > 2]
    if not numbers or not made + factors:
        return []
    pairs = list(_likely_pairs(made + factors, numbers))
    # Of two columns that determine each other, the one named after the other is taken to be
    # derived, or else the later one.
    pairs.sort(key=lambda pair: numbers.index(pair[1]))
    pairs.sort(key=lambda pair: pair[1].column not in pair[0].column)
    found: dict[frozenset[str], Relation] = {}

    def add(y: Values, sources: list[Values], term: str = "", is_step: bool = False) -> None:
        names = tuple(each.column for each in sources)
        found.setdefault(frozenset([y.column, *names]), Relation(y.column, names, term, is_step))

    with np.errstate(all="ignore"):
        for y, x in (pair for pair in pairs if pair[0] not in factors):
            evidence = {term: _evidence(y, [x], form) for term, form in _FORMS.items()}
            enough = max(_EVIDENCE, 0.9 * max(evidence.values()))
            if terms := [term for term in evidence if evidence[term] >= enough]:
                add(y, [x], terms[0].format(name_text(x.column)))
        triples = list(_likely_products(made, numbers + others)) if made else []
        for y, *both in sorted(triples, key=lambda triple: -made.index(triple[0])):
            is_new = all(y.column != each.made for each in found.values())
            if is_new and _evidence(y, both, lambda a, b: [a * b]) >= _EVIDENCE:
                add(y, both)
        for y, x in pairs:
            if y not in factors and _is_curve(y, x):
                add(y, [x])
            elif _is_step(y.x, x.x):
                add(y, [x], f"cut({name_text(x.column)}, ...)", is_step=True)
    return list(found.values())
