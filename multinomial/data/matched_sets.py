"""Recognising matched sets, for which a model of single rows gives wrong odds ratios."""

from collections.abc import Callable

import numpy as np
from scipy import special

from multinomial.data.recipe import Chunk
from multinomial.data.sample import Sample
from multinomial.data.survey import CASE, STRATA
from multinomial.errors import MultinomialError
from multinomial.formula.values import ColumnValues, as_factor
from multinomial.numerics import Array

# In larger sets, a coefficient for each one biases the odds ratios little.
_LARGEST_MEAN_SIZE, _FEWEST_SETS = 20, 10


def check_not_matched(sample: Sample) -> None:
    """Refuse strata, or a factor, whose small sets have their classes fixed by design."""
    groups, readers = sample.recipe.groups, {}
    if groups.sampling_weights or CASE in groups.inner:
        return
    if groups.stratified and not groups.clustered and groups.sampling is not None:
        name = sample.outside.get(STRATA, "strata")
        readers[name] = _strata, len(groups.sampling.sizes)
    for text, variable in sample.design.variables.items():
        readers[text] = variable.values, len(variable.levels or ())
    for name, (codes, n_sets) in readers.items():
        is_small = n_sets >= max(_FEWEST_SETS, sample.nobs / _LARGEST_MEAN_SIZE)
        if is_small and _is_fixed_by_design(sample, codes, n_sets):
            raise MultinomialError(
                f"The levels of {name} look like matched sets: each has the same share of "
                f"{sample.recipe.outcome.text}. With them as strata or as a factor, the odds "
                "ratios would be biased. Matched sets need the conditional logit: "
                'mn.choice(formula, data, case="...").'
            )


def _strata(table: ColumnValues) -> Array:
    return as_factor(table.columns[STRATA]).codes


def _is_fixed_by_design(
    sample: Sample, codes: Callable[[ColumnValues], Array], n_sets: int
) -> bool:
    """Say whether the share of some class varies far less among the sets than by chance.

    Pearson's statistic for that class against the rest is then in the far lower tail.
    """

    def tally(chunk: Chunk) -> Array:
        return np.array([np.bincount(codes(chunk.table), own, n_sets) for own in chunk.counts])

    counts = sample.chunks(collapse=False).sum(tally)
    counts = counts[:, counts.any(axis=0)]
    sizes, shares = counts.sum(axis=0), counts.sum(axis=1, keepdims=True) / counts.sum()
    pearson = ((counts - shares * sizes) ** 2 / (shares * (1 - shares) * sizes)).sum(axis=1).min()
    df = len(sizes) - 1
    return bool(pearson < df / 3 and special.chdtr(df, pearson) < 1e-7)
