"""Reading sparse input, and making it dense where that is needed and it is small enough."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from multinomial import limits
from multinomial.errors import MultinomialError


def check_sparse_size(n_rows: int, n_columns: int) -> None:
    if n_rows * n_columns > limits.DENSE_CELLS or n_columns > limits.COLUMNS:
        raise MultinomialError(
            f"This makes sparse input dense, and {n_rows:,} rows of {n_columns:,} columns would "
            f"take {8e-9 * n_rows * n_columns:,.1f} GB. The limits are {limits.DENSE_CELLS:,} "
            f"values and {limits.COLUMNS:,} columns. Use fewer columns or rows, or fit SciPy's "
            "sparse matrix with a penalty, which keeps it sparse."
        )


def by_rows(values: Any) -> Any:
    """Return a private CSR copy of a table of numbers, with one entry for each that isn't 0."""
    if np.iscomplexobj(values) or values.ndim != 2:
        raise MultinomialError("exog must be a table of real numbers, with a row per observation.")
    if values.shape[1] > limits.COLUMNS:
        raise MultinomialError(
            f"exog has {values.shape[1]:,} columns, and the limit is {limits.COLUMNS:,}."
        )
    rows = sparse.csr_array(values, dtype=float, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows


def columns_of_ones(rows: Any) -> Any:
    """List the columns of a CSR array that are 1 in every row."""
    ones = np.bincount(rows.indices[rows.data == 1], minlength=rows.shape[1])
    return np.flatnonzero(ones == rows.shape[0])


def made_dense(values: Any) -> Any:
    """Return SciPy's sparse matrix as an array. A frame's sparse columns are only checked, since
    each is made dense as it is read."""
    if isinstance(values, pd.DataFrame):
        check_sparse_size(len(values), sum(isinstance(t, pd.SparseDtype) for t in values.dtypes))
    elif sparse.issparse(values):
        check_sparse_size(*(*values.shape, 1)[:2])
        return values.toarray(order="F")
    return values
