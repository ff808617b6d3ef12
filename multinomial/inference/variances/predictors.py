"""The variance that an average gets from the sampling of the rows that it is taken over.

A row with the share s of its group's weight, and the value h, moves the average by s (h - mean).
These terms join the scores in the design's spread (Graubard and Korn, 1999).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import sparse

from multinomial.data.recipe import Chunk
from multinomial.fitting.unit_scores import contribution_of
from multinomial.inference.analysis import Analysis
from multinomial.inference.quantities import POSITION, Quantity, RowTerms
from multinomial.inference.variances.scores import centred, cluster_scores, summed_scores, units_of
from multinomial.models.predictor import group_sums
from multinomial.numerics import Array
from multinomial.numerics.blocks import Blocks, add
from multinomial.numerics.covariance import delta_variances, times

_FLOATS_AT_ONCE = 2**21


@dataclass(frozen=True)
class _Terms:
    """All of a quantity's sets of averages as one. A row is in one group of each set."""

    sets: tuple[RowTerms, ...]
    width: int
    mixing: sparse.csr_array

    @classmethod
    def of(cls, quantity: Quantity) -> "_Terms":
        widths = [own.shape[1] // terms.n_groups for terms, own in quantity.by_row.items()]
        padded = [
            own
            @ sparse.kron(sparse.eye_array(terms.n_groups), sparse.eye_array(width, max(widths)))
            for (terms, own), width in zip(quantity.by_row.items(), widths, strict=True)
        ]
        return cls(tuple(quantity.by_row), max(widths), sparse.csr_array(sparse.hstack(padded)))

    @property
    def n_groups(self) -> int:
        return sum(each.n_groups for each in self.sets)

    def chunks(self, analysis: Analysis) -> Blocks[Chunk]:
        sample, names = analysis.sample, tuple(n for each in self.sets for n in each.columns)
        if POSITION in names:
            sample = replace(sample, source=sample.source.forked())
            sample.source.keep_as(POSITION, np.arange(len(sample.source.frame)))
        return sample.observations(False, names)

    def of_rows(self, chunk: Chunk) -> tuple[Array, Array]:
        """Return the rows' terms and groups for one set after another."""
        if len(self.sets) == 1:
            return self.sets[0].of_rows(chunk)
        found, codes, start = [], [], 0
        for each in self.sets:
            values, own = each.of_rows(chunk)
            found.append(np.insert(values, [-1] * (self.width + 1 - values.shape[1]), 0, axis=1))
            codes.append(own + start)
            start += each.n_groups
        return np.vstack(found), np.concatenate(codes)


def row_influences(analysis: Analysis, quantity: Quantity) -> Array:
    """Return how far each fitted row moves the quantities through their averages, n x q."""
    terms = _Terms.of(quantity)

    def of_piece(piece: Chunk, values: Array, codes: Array) -> Array:
        count = piece.table.n_rows
        rows = np.resize(np.arange(count), len(codes))
        found = _by_unit(values[:, :-1], rows, codes, count, terms.n_groups) @ terms.mixing.T
        return found.toarray() if sparse.issparse(found) else found

    chunks = terms.chunks(analysis)
    return np.vstack(chunks.sum(lambda chunk: [of_piece(*e) for e in _pieces(terms, chunk)]))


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
    if not quantity.by_row:
        return variances, df
    terms = _Terms.of(quantity)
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
    fewest, entries = np.full(len(total), np.inf), terms.mixing.tocoo()
    np.minimum.at(fewest, entries.row, by_group[entries.col // terms.width].clip(1))
    with np.errstate(invalid="ignore"):
        combined = (variances + own) ** 2 / (variances**2 / df + own**2 / fewest)
    return total.clip(0), np.minimum(combined, sampling.df)


def _sums(analysis: Analysis, terms: _Terms, by_scores: bool, corrects: bool) -> tuple[Array, ...]:
    """Return the terms' variances, their covariances with the total score, and each group's sums of
    its units' squared shares and of their fourth powers."""
    # What goes to Dask's workers must not hold the analysis or its frame.
    fit, recipe, chunks = analysis.fit, analysis.spec.recipe, terms.chunks(analysis)
    groups, size = recipe.groups, fit.model.size
    sampling: Any = groups.sampling
    factors = np.ones(1) if sampling is None else sampling.factors
    # Plain model-based errors take each observation in a row of counts for a unit.
    by_count = recipe.count_columns is not None and not by_scores
    by_count = by_count and analysis.variance.dispersion == 1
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
            rows, each = contribution_of(fit, recipe, piece), np.arange(piece.table.n_rows)
            scores = rows.scores_by(each, len(each)) if by_scores else None
            copies = rows.sizes / rows.weights if by_count else rows.copies
            return of_units(values, np.resize(each, len(codes)), codes, rows.strata, copies, scores)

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


def _pieces(terms: _Terms, chunk: Chunk) -> Iterator[tuple[Chunk, Array, Array]]:
    """Yield runs of a chunk's rows, with their terms and their groups."""
    n_rows = chunk.table.n_rows
    step = max(64, _FLOATS_AT_ONCE // (terms.width * len(terms.sets)))
    for at in range(0, max(n_rows, 1), step):
        piece = chunk if step >= n_rows else chunk.take(np.arange(at, min(at + step, n_rows)))
        yield piece, *terms.of_rows(piece)


def _by_cluster(terms: _Terms, chunk: Chunk) -> tuple[Array, Array]:
    """Add up the terms by pair of a cluster and a group. Return the pairs' keys, and their sums."""
    found = (
        _summed(
            np.resize(np.asarray(piece.units.clusters), len(codes)) * terms.n_groups + codes, values
        )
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
