"""Whether two fits' data are rows of one table, or separate samples.

Equal labels in the indexes may be an accident of numbering, and different ones may hide the same
rows. So the labels are believed only where the values bear them out.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from multinomial.data.sample import Sample
from multinomial.errors import MultinomialError
from multinomial.formula.frames import column_labels
from multinomial.numerics import Array

# Fewer shared rows than this share of the smaller sample leave a covariance too small to matter.
_NEGLIGIBLE = 0.02
# Fewer rows than this can agree by chance.
_RUN = 30
_BINS = 4
# Unrelated columns pass this chi-squared, on at most 9 df, less than once in a million.
_RELATED = 45
_MISSING = np.uint64(0)


def cannot_tell(reason: str) -> MultinomialError:
    return MultinomialError(
        f"Can't tell whether the fits share observations: {reason}. Put all the rows in one "
        "frame, and fit each model to it with subset=. If one person has several rows, add "
        "cluster=."
    )


@dataclass(frozen=True)
class _Columns:
    """The columns that a frame has in common with another, as c x n hashes and coarse codes."""

    hashes: Array
    bins: Array

    @classmethod
    def of(cls, columns: list[pd.Series]) -> "_Columns":
        return cls(np.array(list(map(_hashes, columns))), np.array(list(map(_bins, columns))))

    def take(self, rows: Array | None) -> "_Columns":
        return self if rows is None else _Columns(self.hashes[:, rows], self.bins[:, rows])


def are_one_table(first: Sample, second: Sample) -> bool:
    """Say whether the frames' indexes identify their rows, so that equal labels mean one row.

    Otherwise they are separate samples. If neither is clear, refuse.
    """
    one, other = first.source.frame, second.source.frame
    if one is other or (len(one.columns) and one.equals(other)):
        return True
    common = _in_common(one, other)
    left, right = (_Columns.of([pair[side] for pair in common.values()]) for side in (0, 1))
    labels, others = one.index.to_flat_index(), other.index.to_flat_index()
    clash = labels.isin(others)
    paired = (left, right) if labels.equals(others) else None
    if paired is None and clash.any() and labels.is_unique and others.is_unique:
        paired = left.take(clash), right.take(others.get_indexer(labels[clash]))
    if paired is not None and _are_same_rows(*paired):
        return True
    are_apart = not clash.any() and labels.inferred_type == others.inferred_type
    a, b = left.take(first.rows).hashes, right.take(second.rows).hashes
    # One cluster's rows may well share values, and its label ties them together.
    if are_apart and first.recipe.groups.clustered and second.recipe.groups.clustered:
        if _are_copies(a, b):
            raise cannot_tell("their indexes differ, but their rows have the same values")
        return True
    _check_no_recurrence(list(common), a, b, are_apart)
    return are_apart


def _in_common(one: pd.DataFrame, other: pd.DataFrame) -> dict[str, list[pd.Series]]:
    """Pair the columns by name, but for those that a row's place alone gives in each frame."""
    places = column_labels(one), column_labels(other)
    found = {
        name: [one.iloc[:, own[0]], other.iloc[:, places[1][name][0]]]
        for name, own in places[0].items()
        if len(own) == len(places[1].get(name, ())) == 1
    }
    if not found:
        raise cannot_tell("their data have no column in common, or a stored fit lacks its data")
    return {n: pair for n, pair in found.items() if not all(map(_goes_by_place, pair))} or found


def _numbers(column: pd.Series) -> Array | None:
    is_real = column.dtype.kind in "biuf"
    return column.to_numpy(float, na_value=np.nan) + 0.0 if is_real else None


def _goes_by_place(column: pd.Series) -> bool:
    """Say whether a column counts the rows, or cycles through its values as alternatives do."""
    values = _numbers(column)
    if values is not None and values[0] in (0, 1) and (np.diff(values) == 1).all():
        return True
    codes, levels = pd.factorize(_hashes(column))
    return (
        2 < 2 * len(levels) <= len(codes) and (codes == np.arange(len(codes)) % len(levels)).all()
    )


def _hashes(column: pd.Series) -> Array:
    """Hash values whatever their type. Fractions are taken in single precision, as files may."""
    if (values := _numbers(column)) is None:
        values = column.astype(str).to_numpy(object)
    else:
        with np.errstate(all="ignore"):
            values = np.where(values % 1 == 0, values, values.astype(np.float32))
    return np.where(column.isna(), _MISSING, pd.util.hash_array(values) | np.uint64(1))


def _bins(column: pd.Series) -> Array:
    """Group numbers by rank and other values by first appearance, which recoding mostly keeps."""
    if (values := _numbers(column)) is None:
        return pd.factorize(column.astype(str))[0].clip(0, _BINS - 1).astype(np.int8)
    shares = pd.Series(values).rank(pct=True).fillna(0).to_numpy()
    return (shares * _BINS).clip(0, _BINS - 1).astype(np.int8)


def _are_same_rows(left: _Columns, right: _Columns) -> bool:
    """Say whether paired rows are the same in most columns. Others may have been recoded."""
    a, b = left.hashes, right.hashes
    known = (a != _MISSING) & (b != _MISSING)
    same = ((a == b) | ~known).all(axis=1)
    varies = np.array(
        [len(np.union1d(x[own], y[own])) > 1 for x, y, own in zip(a, b, known, strict=True)]
    )
    if same.all() or 2 * (same & varies).sum() > varies.sum():
        return True
    # Separate samples may be sorted alike.
    steps = np.diff(left.bins)
    telling = varies & (steps > 0).any(axis=1) & (steps < 0).any(axis=1)
    related = same | np.array(list(map(_are_related, left.bins, right.bins)))
    some_same = a.shape[1] >= _RUN and (same & telling).any()
    most_related = 2 * (related & telling).sum() > telling.sum()
    if some_same and most_related:
        return True
    if some_same or most_related:
        raise cannot_tell("under the same index, they agree in part")
    return False


def _are_related(first: Array, second: Array) -> bool:
    table = np.bincount(first * _BINS + second, minlength=_BINS**2).reshape(_BINS, _BINS)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / len(first)
    return bool(((table - expected) ** 2 / expected.clip(1)).sum() > _RELATED)


def _check_no_recurrence(names: list[str], a: Array, b: Array, are_apart: bool) -> None:
    """Refuse if rows may recur under other labels. `are_apart` if the labels say that none does."""
    unpaired = "their indexes don't pair the rows, but"
    for name, x, y in zip(names, a, b, strict=True):
        if _match_beyond_chance(x[x != _MISSING], y[y != _MISSING]):
            raise cannot_tell(f"{unpaired} {name!r} has the same values")
    # A column with few values in common may have been recoded, so look without those.
    # NumPy 2.0 overflows on large hashes unless it sorts them.
    intact = np.array(
        [np.isin(x, y, kind="sort").mean() > _NEGLIGIBLE for x, y in zip(a, b, strict=True)]
    )
    x, y = _of_rows(a[intact]), _of_rows(b[intact])
    alike = np.isin(_of_rows(a), _of_rows(b), kind="sort").sum() > _NEGLIGIBLE * min(len(x), len(y))
    if (
        _are_copies(a, b)
        or _match_beyond_chance(x, y)
        or _match_beyond_chance(_of_runs(x), _of_runs(y), _RUN)
        or (alike and not are_apart)
    ):
        raise cannot_tell(f"{unpaired} many rows have the same values")


def _of_rows(hashes: Array) -> Array:
    found = np.zeros(hashes.shape[1], np.uint64)
    for each in hashes:
        found = pd.util.hash_array(found ^ each)
    return found


def _of_runs(rows: Array) -> Array:
    """Hash each run of consecutive rows. Rows with few values show themselves by their order."""
    count = max(len(rows) - _RUN + 1, 0)
    return _of_rows(np.lib.stride_tricks.sliding_window_view(rows, count))


def _are_copies(a: Array, b: Array) -> bool:
    return np.array_equal(np.sort(_of_rows(a)), np.sort(_of_rows(b)))


def _match_beyond_chance(first: Array, second: Array, allowance: int = 3) -> bool:
    """Say whether values recur across two samples far more often than within each."""
    counts = [pd.Series(each).value_counts() for each in (first, second)]
    within = sum(float(each @ (each - 1.0)) for each in counts)
    pairs = sum(len(each) * (len(each) - 1.0) for each in (first, second))
    expected = within / max(pairs, 1) * len(first) * len(second)
    across = float(counts[0].astype(float).mul(counts[1]).sum())
    return across > 2 * expected + 3 * math.sqrt(expected) + allowance
