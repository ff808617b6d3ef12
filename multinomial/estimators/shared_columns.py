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
    """Remembers the last fit's columns. Give it only samples with one design and weights."""

    _last: tuple[Sample, float, Basis, Likelihood] | None = None

    def prepare(self, sample: Sample, collapse: bool, ridge: float = 0) -> tuple[Basis, Likelihood]:
        if self._last is not None and self._fits(sample, ridge):
            basis, likelihood = self._last[2:]
            assert isinstance(likelihood.rows, LocalBlocks)
            counts = sample.chunks(collapse).sum(lambda chunk: [chunk.counts])
            blocks = [
                replace(b, counts=c) for b, c in zip(likelihood.rows.items, counts, strict=True)
            ]
            return basis, replace(likelihood, rows=LocalBlocks(blocks))
        self._last = None  # frees the old columns before the new are built
        rows, design = sample.blocks(collapse), sample.design
        if ridge:
            basis = ridge_basis(rows, sample.intercept_at, ridge, sample.shape)
        else:
            basis = whiten(rows, design.intercept)
        likelihood = Likelihood.on(basis, rows, len(sample.classes))
        self._last = sample, ridge, basis, likelihood
        return basis, likelihood

    def _fits(self, sample: Sample, ridge: float) -> bool:
        assert self._last is not None
        last, last_ridge = self._last[:2]
        plain = sample.is_local and sample.recipe.count_columns is None
        if sample.rows is None or last.rows is None:
            return plain and ridge == last_ridge and sample.rows is last.rows
        return plain and ridge == last_ridge and np.array_equal(sample.rows, last.rows)
