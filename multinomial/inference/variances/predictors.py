"""The variance that an average gets from the sampling of the rows that it is taken over.

A row with the share s of its group's weight, and the value h, moves the average by s (h - mean).
These terms join the scores in the design's spread (Graubard and Korn, 1999).
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any, cast

import numpy as np
from scipy import sparse

from multinomial.data.recipe import Chunk
from multinomial.fitting.unit_scores import contribution_of
from multinomial.inference.analysis import Analysis
from multinomial.inference.quantities import Quantity, RowTerms
from multinomial.inference.variances.scores import centred, cluster_scores, summed_scores, units_of
from multinomial.models.predictor import group_sums
from multinomial.numerics import Array
from multinomial.numerics.blocks import add
from multinomial.numerics.covariance import delta_variances, times

_FLOATS_AT_ONCE = 2**21


def with_sampled_predictors(
    analysis: Analysis,
    quantity: Quantity,
    variances: Array,
    df: Any,
    by_scores: bool,
    corrects: bool,
) -> tuple[Array, Any]:
    """Add the rows' part to the variances that θ gives, and return them with their df.

    If `by_scores`, the two parts have the correlation that the units show. If it `corrects`, a
    unit's term is divided by the root of 1 - s, as CR2's is, and the df follow the units' shares.
    """
    terms = quantity.by_row
    if terms is None:
        return variances, df
    own, crossed, (squares, fourths) = _sums(analysis, terms, by_scores, corrects)
    total = variances + own
    if by_scores:
        bread, spec = analysis.fit.covariance, analysis.spec
        meat = centred(*summed_scores(analysis), spec.recipe.groups.sampling)
        plain = delta_variances(quantity.gradient, bread @ meat @ bread)
        ratio = np.divide(variances, plain, out=np.zeros(len(plain)), where=plain > 0)
        total += 2 * np.vecdot(times(quantity.gradient, bread), crossed) * np.sqrt(ratio)
    if not corrects:
        return total.clip(0), df
    sampling: Any = analysis.spec.recipe.groups.sampling
    # A term's variance may go with the square of its share, as when a unit's rows are all alike.
    by_group = (
        squares**2 / fourths.clip(1e-300) * sampling.df / (sampling.sizes * sampling.fitted).sum()
    )
    used = terms.mixing.indices // (terms.mixing.shape[1] // terms.n_groups)
    fewest = np.minimum.reduceat(by_group[used], terms.mixing.indptr[:-1]).clip(1)
    with np.errstate(invalid="ignore"):
        combined = (variances + own) ** 2 / (variances**2 / df + own**2 / fewest)
    return total.clip(0), np.minimum(combined, sampling.df)


def _sums(
    analysis: Analysis, terms: RowTerms, by_scores: bool, corrects: bool
) -> tuple[Array, ...]:
    """Return the terms' variances, their covariances with the total score, and each group's sums of
    its units' squared shares and of their fourth powers."""
    # What goes to Dask's workers must not hold the analysis or its frame.
    fit, recipe, chunks = analysis.fit, analysis.spec.recipe, terms.chunks
    groups, size, terms = recipe.groups, fit.model.size, replace(terms, chunks=cast(Any, None))
    sampling: Any = groups.sampling
    factors = np.ones(1) if sampling is None else sampling.factors
    even = 1 / sampling.sizes.sum() if corrects else 0

    def of_units(
        values: Array, units: Array, codes: Array, strata: Array, copies: Array, scores: Any
    ) -> Any:
        """Take the terms, and last the share, of each pair of a unit and a group."""
        values, shares = values[:, :-1], values[:, -1] / copies[units]
        if corrects:
            values = (
                values
                * np.sqrt((1 - even) / np.where(shares < 1 - 1e-9, 1 - shares, np.inf))[:, None]
            )
        own = _by_unit(values, units, codes, len(strata), terms.n_groups) @ terms.mixing.T
        weights = factors[strata] / copies
        crossed = own.T @ (scores * weights[:, None]) if by_scores else 0.0
        totals = (
            sparse.csc_array(
                (np.ones(len(strata)), strata, np.arange(len(strata) + 1)),
                (len(factors), len(strata)),
            )
            @ own
        )
        powers = [np.bincount(codes, copies[units] * shares**n, terms.n_groups) for n in (2, 4)]
        return weights @ (own * own), crossed, np.array(powers), totals

    if groups.clustered:
        found, count = (
            chunks.sum(partial(_by_cluster, terms), _joined),
            len(sampling.stratum_of_cluster),
        )
        runs = (
            cluster_scores(analysis.spec, units_of(analysis), size)
            if by_scores
            else [(slice(0, count), None)]
        )
        clusters, codes = np.divmod(found[0], terms.n_groups)

        def of_run(run: slice, scores: Any) -> Any:
            inside, strata = (
                (run.start <= clusters) & (clusters < run.stop),
                sampling.stratum_of_cluster[run],
            )
            pairs = found[1][inside], clusters[inside] - run.start, codes[inside]
            return of_units(*pairs, strata, np.ones(len(strata)), scores)

        own, crossed, powers, totals = reduce(add, (of_run(*each) for each in runs))
    else:

        def of_piece(piece: Chunk, values: Array, codes: Array) -> Any:
            rows, each = contribution_of(fit, recipe, piece), np.arange(len(codes))
            scores = rows.scores_by(each, len(each)) if by_scores else None
            return of_units(values, each, codes, rows.strata, rows.copies, scores)

        own, crossed, powers, totals = chunks.sum(
            lambda chunk: reduce(add, (of_piece(*each) for each in _pieces(terms, chunk)))
        )
    if groups.stratified:
        own = own - sampling.centring @ (totals * totals)
        if by_scores:
            crossed = crossed - totals.T @ (
                summed_scores(analysis).totals * sampling.centring[:, None]
            )
    return own.clip(0), crossed, powers


def _pieces(terms: RowTerms, chunk: Chunk) -> Iterator[tuple[Chunk, Array, Array]]:
    """Yield runs of a chunk's rows, with their terms and their groups."""
    n_rows, start = chunk.table.n_rows, getattr(chunk.rows, "start", 0)
    step = max(64, _FLOATS_AT_ONCE * terms.n_groups // terms.mixing.shape[1])
    for at in range(0, max(n_rows, 1), step):
        end = min(at + step, n_rows)
        piece = chunk if step >= n_rows else chunk.take(np.arange(at, end))
        yield piece, *terms.of_rows(replace(piece, rows=slice(start + at, start + end)))


def _by_cluster(terms: RowTerms, chunk: Chunk) -> tuple[Array, Array]:
    """Add up the terms by pair of a cluster and a group. Return the pairs' keys, and their sums."""
    found = (
        _summed(np.asarray(piece.units.clusters) * terms.n_groups + codes, values)
        for piece, values, codes in _pieces(terms, chunk)
    )
    return reduce(_joined, found)


def _summed(keys: Array, values: Array) -> tuple[Array, Array]:
    present, position = np.unique(keys, return_inverse=True)
    return present, group_sums(position, len(present), np.ones(len(keys)), values)


def _joined(left: tuple[Array, Array], right: tuple[Array, Array]) -> tuple[Array, Array]:
    return _summed(np.append(left[0], right[0]), np.vstack([left[1], right[1]]))


def _by_unit(values: Array, units: Array, codes: Array, n_units: int, n_groups: int) -> Any:
    """Give each group columns of its own. With several groups, most entries are 0."""
    if n_groups == 1:
        return (
            values
            if len(values) == n_units
            else group_sums(units, n_units, np.ones(len(units)), values)
        )
    width = values.shape[1]
    places = units.repeat(width), (codes[:, None] * width + np.arange(width)).ravel()
    return sparse.csr_array((values.ravel(), places), (n_units, n_groups * width))
