"""Numerics on arrays, with no labels.

Shapes, for n rows, K classes, p design columns and r working columns:

- Rows run along the last, fast axis: a block's design is p x n and its counts K x n.
- Class 0 is the reference, whatever baseline the user chose.
- Solvers use *working* columns: centred and whitened, see `basis`. The design's own are *raw*.
- θ is a model's m parameters on working columns, as one flat vector.
- A *cell* is one class in one row.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from multinomial import limits
from multinomial.errors import MultinomialError

Array: TypeAlias = NDArray[Any]


def as_array(matrix: Any) -> Array:
    """Return a matrix that may be sparse as a dense one."""
    if isinstance(matrix, np.ndarray):
        return matrix
    n_rows, n_columns = matrix.shape
    if n_rows * n_columns > limits.DENSE_CELLS:
        raise MultinomialError(
            f"This would make a sparse matrix of {n_rows:,} by {n_columns:,} dense, and the limit "
            f"is {limits.DENSE_CELLS:,} values."
        )
    return matrix.toarray()


def as_slice(places: Any) -> Any:
    """Return some places as a slice, which is quicker to take, if they follow one another."""
    follow = len(places) and (np.diff(places) == 1).all()
    return slice(places[0], places[-1] + 1) if follow else places
