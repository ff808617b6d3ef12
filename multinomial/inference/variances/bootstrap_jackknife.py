"""The weights of bootstrap and jackknife replicates, by row, by cluster or within strata."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from multinomial.data.recipe import Chunk
from multinomial.data.sample import Sample
from multinomial.data.survey import Sampling
from multinomial.errors import MultinomialError
from multinomial.numerics import Array

REPLICATIONS = 1000


@dataclass(frozen=True)
class SamplingUnits:
    """What is resampled. An entry may stand for several equal units, or for unfitted ones."""

    strata: Array
    counts: Array
    sampling: Sampling

    @classmethod
    def of(cls, sample: Sample) -> "SamplingUnits":
        """List the clusters or else the fitted rows, and then each stratum's other rows."""
        sampling = sample.recipe.groups.sampling
        if sampling is not None and sampling.lone.any() and sampling.lone_cluster != "certainty":
            raise MultinomialError(
                'A lone cluster can\'t be resampled: use lone_cluster="certainty".'
            )
        if sampling is not None and sampling.stratum_of_cluster is not None:
            return cls(
                sampling.stratum_of_cluster, np.ones(len(sampling.stratum_of_cluster)), sampling
            )
        sample.require_local("Resampling by row")

        def of_chunk(chunk: Chunk) -> Array:
            ones, units = np.ones(chunk.table.n_rows), chunk.units
            return np.array(
                [
                    ones * (0 if units.strata is None else units.strata),
                    ones * (1 if units.copies is None else units.copies),
                ]
            )

        strata, counts = sample.by_row(of_chunk, "Resampling")
        strata, sampling = strata.astype(int), sampling or Sampling(np.array([counts.sum()]))
        others = sampling.sizes - np.bincount(strata, counts, len(sampling.sizes))
        where = np.flatnonzero(others > 0.5)
        return cls(np.append(strata, where), np.append(counts, others[where]), sampling)

    def bootstrap(self, count: int, seed: int, rescaled: bool) -> Iterator[Array]:
        """Yield what each replicate multiplies the units' weights by.

        Independent rows are drawn n from n. A design draws n - 1 from each stratum's n, and scales
        the weights so that the variance of a total is unbiased (Rao and Wu, 1988).
        """
        generator, sizes = np.random.default_rng(seed), self.sampling.sizes.round().astype(int)
        sizes_of_units, of_many = sizes[self.strata], sizes[self.strata] > 1
        reach = np.broadcast_to(np.sqrt(1 - self.sampling.fractions), len(sizes))[self.strata]
        expected = self.counts * (1 - rescaled / sizes_of_units.clip(2))
        slope, intercept = reach * of_many / expected, 1 - reach * of_many
        for drawn in islice(self._draws(generator, sizes, (sizes - rescaled).clip(0)), count):
            factors = intercept + slope * drawn
            yield np.where(factors < 1e-12, 0, factors)

    def _draws(self, generator: np.random.Generator, sizes: Array, draws: Array) -> Iterator[Array]:
        """Yield, without end, how often each entry is drawn when each stratum has these draws."""
        order, entries = (
            np.argsort(self.strata, kind="stable"),
            np.bincount(self.strata, minlength=len(sizes)),
        )
        starts = np.cumsum(entries) - entries
        if (self.counts == 1).all() and (entries == sizes).all():
            lowest = starts.repeat(draws)
            choices = sizes[0] if len(sizes) == 1 else sizes.repeat(draws)
            while True:
                places = lowest + generator.integers(choices, size=len(lowest))
                yield np.bincount(order[places], minlength=len(order))
        members = np.split(order, starts[1:])
        while True:
            drawn = np.zeros(len(order))
            for units, number in zip(members, draws, strict=True):
                if len(units):
                    drawn[units] = generator.multinomial(
                        number, self.counts[units] / self.counts[units].sum()
                    )
            yield drawn

    @cached_property
    def deleted(self) -> Array:
        """The units that the jackknife leaves out in turn."""
        return np.flatnonzero((self.sampling.factors * self.sampling.fitted)[self.strata] > 0)

    def jackknife(self) -> Iterator[Array]:
        """Leave out one unit, and let the rest of its stratum make up for it."""
        for unit in self.deleted:
            stratum = self.strata[unit]
            size = self.sampling.sizes[stratum]
            factors = np.where(self.strata == stratum, size / (size - 1), 1)
            factors[unit] *= 1 - 1 / self.counts[unit]
            yield factors

    @property
    def jackknife_scales(self) -> Array:
        """(1 - f) (n - 1) / n for each replicate, times the equal units that it stands for."""
        sizes = self.sampling.sizes.clip(1)
        by_stratum = (1 - self.sampling.fractions) * (sizes - 1) / sizes
        return (by_stratum[self.strata] * self.counts)[self.deleted]
