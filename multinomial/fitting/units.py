"""A sample's rows as the independent units of a model with a mixing."""

from collections.abc import Callable
from typing import Any

import numpy as np

from multinomial.data.sample import Sample
from multinomial.errors import MultinomialError
from multinomial.fitting.fit import Fit
from multinomial.fitting.unit_search import parts_of
from multinomial.formula.values import as_factor
from multinomial.models.likelihood import limited_block
from multinomial.models.mixing import Mixing
from multinomial.models.units import Batch, batches_of
from multinomial.numerics import Array
from multinomial.numerics.rows import join


def group_codes(sample: Sample) -> tuple[Array, Array]:
    """Return the codes of the groups that have fitted rows, and each row's number among those."""
    name = sample.recipe.groups.group_column
    codes = sample.by_row(
        lambda chunk: as_factor(chunk.table.columns[name]).codes, "A random intercept"
    )
    if codes.min() < 0:
        raise MultinomialError(f"{sample.formula.group} is missing in some fitted rows.")
    return np.unique(codes, return_inverse=True)


def cluster_of_groups(sample: Sample, groups: Array) -> Array:
    """Return each group's cluster, refusing a group that is in several."""
    clusters = sample.by_row(lambda chunk: np.asarray(chunk.units.clusters), "A random intercept")
    found = np.zeros(groups.max() + 1, int)
    found[groups] = clusters
    if (found[groups] != clusters).any():
        raise MultinomialError(
            f"Some {sample.formula.group} is in more than one cluster or stratum. Each must lie "
            "within one."
        )
    return found


class UnitRows:
    """All of a fit's rows: as the design has them, and on working columns in any limiting model."""

    def __init__(self, fit: Fit, sample: Sample) -> None:
        self._predictor, self.column = fit.model.predictor, str(sample.formula.group)
        self.raw = join(sample.blocks(collapse=False).sum(lambda block: [block]))
        working = self._predictor.working(self.raw)
        self.working = limited_block(self._predictor, fit.model.family, fit.solution.limit, working)
        self.groups = group_codes(sample)[1]
        self.n_groups = int(self.groups.max()) + 1
        # A weight counts repeats of a row within its group, unless it is that of a whole unit.
        self._outside = sample.recipe.groups.sampling_weights or not fit.supports("panels")
        if self._outside:
            self.check_constant(self.raw.totals[None], ["The sampling weight"])

    def check_constant(self, values: Array, names: list[str]) -> None:
        """Refuse any row of values that differs within a unit."""
        one_row = np.empty(self.n_groups, int)
        one_row[self.groups] = np.arange(len(self.groups))
        for name, own in zip(names, values, strict=True):
            if (own != own[..., one_row[self.groups]]).any():
                raise MultinomialError(
                    f"{name} must be the same in all rows of each {self.column}."
                )

    def batches(self, mixing: Mixing) -> list[Batch]:
        columns = mixing.columns(self.raw.x, len(self.groups))
        width = mixing.width(len(self.raw.counts))
        return batches_of(self._predictor, self.working, columns, self.groups, self._outside, width)


def by_unit(fit: Fit, sample: Sample, function: Callable[[Any], tuple[Array, ...]]) -> list[Array]:
    """Join a function's results for each batch of a fit's units, in the order of their numbers."""
    model, batches = fit.model, UnitRows(fit, sample).batches(fit.model.mixing)

    def of_part(part: Any) -> list[tuple[Array, ...]]:
        with np.errstate(over="ignore"):  # at points that have no weight
            return [(part.batch.numbers, *function(part))]

    parts = parts_of(batches, model.family, model.mixing, fit.solution.theta).sum(of_part)
    numbers, *found = map(np.concatenate, zip(*parts, strict=True))
    return [each[np.argsort(numbers)] for each in found]
