"""Sparse input, which is made dense unless it is too large for that."""

from typing import Any

import pandas as pd
from scipy import sparse

from multinomial import limits
from multinomial.errors import MultinomialError


def check_sparse_size(n_rows: int, n_columns: int) -> None:
    if n_rows * n_columns > limits.DENSE_CELLS or n_columns > limits.COLUMNS:
        raise MultinomialError(
            f"Sparse input is made dense, and {n_rows:,} rows of {n_columns:,} columns would take "
            f"{8e-9 * n_rows * n_columns:,.1f} GB. The limits are {limits.DENSE_CELLS:,} values "
            f"and {limits.COLUMNS:,} columns. Use fewer columns or rows."
        )


def made_dense(values: Any) -> Any:
    """Return SciPy's sparse matrix as an array. A frame's sparse columns are only checked, since
    each is made dense as it is read."""
    if isinstance(values, pd.DataFrame):
        check_sparse_size(len(values), sum(isinstance(t, pd.SparseDtype) for t in values.dtypes))
    elif sparse.issparse(values):
        check_sparse_size(*(*values.shape, 1)[:2])
        return values.toarray(order="F")
    return values
