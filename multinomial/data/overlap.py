"""Whether two fits' data are rows of one table, or separate samples."""

import math

import numpy as np
import pandas as pd

from multinomial.data.sample import Sample
from multinomial.errors import MultinomialError
from multinomial.formula.frames import column_labels
from multinomial.numerics import Array

# Fewer shared rows than this share of the smaller sample leave a covariance too small to matter.
_NEGLIGIBLE = 0.02


def cannot_tell(reason: str) -> MultinomialError:
    return MultinomialError(
        f"Can't tell whether the fits share observations: {reason}. Put all the rows in one "
        "frame, and fit each model to it with subset=. If one person has several rows, add "
        "cluster=."
    )


def are_one_table(first: Sample, second: Sample) -> bool:
    """Say whether the frames' indexes identify their rows, so that equal labels mean one row.

    Otherwise they are separate samples. If neither is clear, refuse.
    """
    one, other = first.source.frame, second.source.frame
    if one is other:
        return True
    places = [column_labels(frame) for frame in (one, other)]
    names = [n for n, own in places[0].items() if len(own) == len(places[1].get(n, ())) == 1]
    if not names:
        raise cannot_tell("their data have no column in common, or a stored fit lacks its data")
    left, right = (
        np.array([_hashes(frame.iloc[:, own[name][0]]) for name in names])
        for frame, own in zip((one, other), places, strict=True)
    )
    clash = one.index.isin(other.index)
    if one.index.equals(other.index):
        paired = left, right
    elif clash.any() and one.index.is_unique and other.index.is_unique:
        paired = left[:, clash], right[:, other.index.get_indexer(one.index[clash])]
    else:
        paired = None
    if paired is not None and _agree(*paired):
        return True
    is_clustered = first.recipe.groups.clustered and second.recipe.groups.clustered
    if is_clustered and not clash.any():
        return True
    left, right = (
        own if each.rows is None else own[:, each.rows]
        for own, each in ((left, first), (right, second))
    )
    wholes = [pd.util.hash_pandas_object(pd.DataFrame(own.T), index=False) for own in (left, right)]
    for name, a, b in zip(names, left, right, strict=True):
        if _match_beyond_chance(a[a != 0], b[b != 0]):
            raise cannot_tell(
                f"their indexes don't pair the rows, but {name!r} has the same values"
            )
    if _match_beyond_chance(*(each.to_numpy() for each in wholes)) or (
        clash.any() and wholes[0].isin(wholes[1]).sum() > _NEGLIGIBLE * min(map(len, wholes))
    ):
        raise cannot_tell("their indexes don't pair the rows, but many rows have the same values")
    return not clash.any()


def _hashes(column: pd.Series) -> Array:
    """Hash values whatever their type. A missing one gives 0."""
    is_number = pd.api.types.is_numeric_dtype(column)
    values = (
        column.to_numpy(float, na_value=np.nan) + 0.0
        if is_number
        else column.astype(str).to_numpy(object)
    )
    return np.where(column.isna(), np.uint64(0), pd.util.hash_array(values) | np.uint64(1))


def _agree(left: Array, right: Array) -> bool:
    """Say whether paired rows are the same in most columns. Others may have been recoded."""
    same = ((left == right) | (left == 0) | (right == 0)).all(axis=1)
    varies = (left != left[:, :1]).any(axis=1) | (right != right[:, :1]).any(axis=1)
    if same.all() or 2 * (same & varies).sum() > varies.sum():
        return True
    if left.shape[1] >= 20 and (same & varies).any():
        raise cannot_tell("under the same index, they agree in a few columns and not in the rest")
    return False


def _match_beyond_chance(first: Array, second: Array) -> bool:
    """Say whether values recur across two samples far more often than within each."""
    counts = [pd.Series(each).value_counts() for each in (first, second)]
    within = sum(float(each @ (each - 1.0)) for each in counts)
    pairs = sum(len(each) * (len(each) - 1.0) for each in (first, second))
    expected = within / max(pairs, 1) * len(first) * len(second)
    across = float(counts[0].astype(float).mul(counts[1]).sum())
    return across > 2 * expected + 3 * math.sqrt(expected) + 3
