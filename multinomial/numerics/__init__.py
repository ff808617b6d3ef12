"""Numerics on arrays, with no labels.

Shapes, for n rows, K classes, p design columns and r working columns:

- Rows run along the last, fast axis: a block's design is p x n and its counts K x n.
- Class 0 is the reference, whatever baseline the user chose.
- Solvers use *working* columns (centred and whitened, see `basis`). Their
  coefficients are (K-1) x r, flattened class by class into m = (K-1) r numbers.
- Everything outside the solvers uses *raw* coefficients, K x p, on the design columns.
- A *cell* is one class in one row.
"""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
