"""Numerics on arrays, with no labels.

Shapes, for n rows, K classes, p design columns and r working columns:

- Rows run along the last, fast axis: a block's design is p x n and its counts K x n.
- Class 0 is the reference, whatever baseline the user chose.
- Solvers use *working* columns: centred and whitened, see `basis`. The design's own are *raw*.
- θ is a model's m parameters on working columns, as one flat vector.
- A *cell* is one class in one row.
"""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
