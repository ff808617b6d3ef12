"""Recognising matched sets, for which a model of single rows gives wrong odds ratios."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from multinomial.data.recipe import Chunk
from multinomial.data.sample import Sample
from multinomial.data.survey import CASE, CLUSTER, GROUP
from multinomial.errors import MultinomialError
from multinomial.formula.values import ColumnValues, as_factor
from multinomial.numerics import Array

# A coefficient for each set of m rows inflates the log odds ratios by about m / (m - 1).
_MATCHED_SIZE, _TINY_SIZE, _FEWEST_SETS = 12, 5, 10


def check_not_matched(sample: Sample, is_firth: bool) -> None:
    """Refuse small sets whose classes are fixed by design, and a coefficient for each tiny one."""
    groups = sample.recipe.groups
    if CASE in groups.inner:
        return
    roles = [] if groups.sampling_weights else [*groups.unit_columns[:1], *groups.inner]
    sets: dict[str, Any] = {r: (partial(_codes, r), sample.source.template(r)) for r in roles}
    sets |= {text: (each.values, each) for text, each in sample.design.variables.items()}
    for name, (codes, factor) in sets.items():
        n_sets = len(factor.levels or ())
        if n_sets < max(_FEWEST_SETS, sample.nobs / _MATCHED_SIZE):
            continue
        counts = sample.chunks(collapse=False).sum(partial(_tally, codes, n_sets))
        is_matched = _has_one_case_each if name in (CLUSTER, GROUP) else _is_fixed_by_design
        matched = is_matched(counts[:, counts.any(axis=0)])
        tiny = n_sets >= max(2 * _FEWEST_SETS, sample.nobs / _TINY_SIZE) and name not in roles
        if matched or (tiny and not is_firth and len(sample.design.variables) > 1):
            fault = "look like matched sets" if matched else "have too few rows for a factor"
            method = "nnet" if matched else "firth"
            way_on = "leave the sets out" if name in roles else f'give multinom method="{method}"'
            raise MultinomialError(
                f"The levels of {sample.outside.get(name, name)} {fault}, so the odds ratios would "
                'be biased. Use the conditional logit, as in mn.choice("case ~ exposure", data, '
                'case="set"), for matched sets, or (1 | id) for repeated measures. If you need no '
                f"conditional model, as in a check of balance, {way_on}."
            )


def _codes(role: str, table: ColumnValues) -> Array:
    return as_factor(table.columns[role]).codes


def _tally(codes: Callable[[ColumnValues], Array], n_sets: int, chunk: Chunk) -> Array:
    return np.array([np.bincount(codes(chunk.table), own, n_sets) for own in chunk.counts])


def _has_one_case_each(counts: Array) -> bool:
    """Tell matched sets from the periods of survival data, whose number varies by person."""
    sizes = counts.sum(axis=0)
    alike = (counts == 1) & (sizes == np.median(sizes)) & (sizes > 1)
    return len(counts) == 2 and len(sizes) >= 2 * _FEWEST_SETS and bool(alike.mean(1).max() >= 0.9)


def _is_fixed_by_design(counts: Array) -> bool:
    """Say whether the share of some class varies far less among the sets than by chance.

    Pearson's statistic for that class against the rest is then in the far lower tail.
    """
    sizes, shares = counts.sum(axis=0), counts.sum(axis=1, keepdims=True) / counts.sum()
    pearson = ((counts - shares * sizes) ** 2 / (shares * (1 - shares) * sizes)).sum(axis=1).min()
    df = len(sizes) - 1
    return bool(pearson < df / 3 and special.chdtr(df, pearson) < 1e-7)
