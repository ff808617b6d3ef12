"""Working columns, shared between fits that differ only in their outcome."""

from dataclasses import dataclass, replace

import numpy as np

from multinomial.data.sample import Sample
from multinomial.estimators.ridge import ridge_basis
from multinomial.families.likelihood import Likelihood
from multinomial.numerics.basis import Basis, whiten
from multinomial.numerics.blocks import LocalBlocks


@dataclass
class SharedColumns:
    """Keeps the last fit's working columns. All its samples must share a design and weights."""

    _last: tuple[Sample, float, Basis, Likelihood] | None = None

    def prepare(self, sample: Sample, collapse: bool, ridge: float = 0) -> tuple[Basis, Likelihood]:
        if self._last is not None and self._last[1] == ridge and _same_rows(sample, self._last[0]):
            basis, likelihood = self._last[2:]
            assert isinstance(likelihood.rows, LocalBlocks)
            counts = sample.chunks(collapse).sum(lambda chunk: [chunk.counts])
            blocks = [
                replace(b, counts=c) for b, c in zip(likelihood.rows.items, counts, strict=True)
            ]
            return basis, replace(likelihood, rows=LocalBlocks(blocks))
        self._last = None  # frees the old columns before the new are built
        rows, design = sample.blocks(collapse), sample.design
        if isinstance(rows, LocalBlocks) and len(rows.items) == 1:
            rows = rows.cache()  # small enough to keep, and not to build twice
        if ridge:
            basis = ridge_basis(rows, sample.intercept_at, ridge, sample.shape)
        else:
            basis = whiten(rows, design.intercept)
        likelihood = Likelihood.on(basis, rows, len(sample.classes))
        self._last = sample, ridge, basis, likelihood
        return basis, likelihood


def _same_rows(sample: Sample, last: Sample) -> bool:
    if not sample.is_local or sample.recipe.count_columns is not None:
        return False
    if sample.rows is None or last.rows is None:
        return sample.rows is last.rows
    return np.array_equal(sample.rows, last.rows)
