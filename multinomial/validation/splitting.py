"""Splitting data into training and test rows."""

from typing import Any

import numpy as np
import pandas as pd

from multinomial.data.sources.imputed import copy_column
from multinomial.errors import MultinomialError, check_fraction, check_whole, unknown
from multinomial.formula.frames import as_frame, column_labels, only_place


def train_test_split(
    data: Any, *, stratify: str | None = None, train_size: float = 0.8, seed: int = 0
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Split rows at random, keeping their order and index.

    Parameters
    ----------
    data : data frame
    stratify : str, optional
        A column whose groups are each split in the same proportion. Every group keeps
        at least one training row, and missing values form a group.
    train_size : float
        The share of rows for training.
    seed : int

    Returns
    -------
    train, test : DataFrame
    """
    frame = as_frame(data)
    check_fraction("train_size", train_size)
    check_whole("seed", seed, 0)
    if (copies := copy_column(frame)) is not None:
        raise MultinomialError(
            f"Column {copies!r} numbers imputed copies, so a person would be in both parts. Split "
            "one copy, and pick its people from the others, as in data[data.id.isin(train.id)]. "
            "If the rows are separate people, rename that column."
        )
    groups = np.zeros(len(frame), int)
    if stratify is not None:
        places = column_labels(frame)
        if np.ndim(stratify):
            raise MultinomialError("stratify must be the name of a column.")
        if str(stratify) not in places:
            raise unknown("column", str(stratify), places)
        column = frame.iloc[:, only_place(places, str(stratify))]
        groups = pd.factorize(column, use_na_sentinel=False)[0]
    generator, sizes = np.random.default_rng(seed), np.bincount(groups)
    # Rows left over from rounding down go to the groups that lost most.
    quotas, lost = np.divmod(sizes * train_size + 1e-9, 1)
    spare = round(len(frame) * train_size) - int(quotas.sum())
    quotas[np.argsort(-lost, kind="stable")[:spare]] += 1
    order = generator.permutation(len(frame))
    ranks = pd.Series(groups[order]).groupby(groups[order]).cumcount().to_numpy()
    training = np.zeros(len(frame), bool)
    training[order] = ranks < np.maximum(quotas, 1)[groups[order]]
    if training.all():
        raise MultinomialError(
            "No row is left for testing. Lower train_size, or stratify by fewer groups."
        )
    return frame[training].copy(), frame[~training].copy()
