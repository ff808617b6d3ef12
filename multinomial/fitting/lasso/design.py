"""The lasso's rows as one block, and the models that it refuses."""

import numpy as np
from scipy import linalg, sparse

from multinomial import limits
from multinomial.data.sample import Sample
from multinomial.errors import MultinomialError
from multinomial.fitting.lasso.problem import Problem, whole_terms
from multinomial.fitting.maximum_likelihood import maximum_likelihood
from multinomial.models.by_class import ByClass
from multinomial.models.likelihood import Likelihood
from multinomial.models.penalties import LassoOptions
from multinomial.numerics.blocks import LocalBlocks
from multinomial.numerics.columns import Columns
from multinomial.numerics.rows import Block

# Dense products are quicker if this share of the cells is filled, or there are this few.
_FILLED, FEW_CELLS = 0.125, 2**18


def check_sample(sample: Sample) -> None:
    sample.require_local("The lasso")
    if sample.intercept_at is None:
        raise MultinomialError("The lasso centres its columns, so it needs an intercept.")


def all_rows(sample: Sample, options: LassoOptions) -> Block:
    """Fill one design block by block, so that its dense columns are never held twice."""
    blocks, width = sample.blocks(collapse=False), sample.shape[1]
    n_rows = len(sample.source.frame if sample.rows is None else sample.rows)
    assert isinstance(blocks, LocalBlocks)
    # Decorrelating a whole term fills its columns.
    terms = () if whole_terms(sample, options) else sample.design.terms
    n_dense = width - sum(term.stop - term.start for term in terms if term.is_sparse)
    if n_rows * n_dense > limits.DENSE_CELLS:
        raise MultinomialError(
            f"The lasso holds its design in memory, and {n_rows:,} rows of {n_dense:,} columns "
            f"are over the limit of {limits.DENSE_CELLS:,} values. Use fewer rows or columns."
        )
    dense, counts = np.empty((n_dense, n_rows)), np.empty((len(sample.classes), n_rows))
    offset = np.empty_like(counts) if sample.recipe.offset.nodes else None
    start, parts = 0, []
    for block in map(blocks.make, blocks.items):
        rows = slice(start, start := start + len(block.totals))
        own = block.x if n_dense < width else Columns(block.x.to_array())
        dense[:, rows], counts[:, rows] = own.dense, block.counts
        parts.append(own.sparse)
        if offset is not None:
            offset[:, rows] = block.offset
    x = Columns(dense)
    if n_dense < width:
        x = Columns(dense, sparse.vstack(parts, "csr"), own.is_sparse)
        most = max((dense.size + x.sparse.nnz) / _FILLED, FEW_CELLS)
        if x.n_floats <= min(most, limits.DENSE_CELLS):
            x = Columns(x.to_array())
    return Block(x, counts, counts.sum(axis=0), offset)


def check_unpenalised(problem: Problem) -> None:
    """Refuse unpenalised columns that separate the classes: no penalty then gives a minimum."""
    if problem.free.sum() == 1:
        return
    (n_classes, _), n_rows = problem.shape, len(problem.weights)
    free = problem.x.take(np.flatnonzero(problem.free)).dense()
    x = linalg.orth(free.T, 1e-10).T * np.sqrt(n_rows)
    offset = problem.offset if isinstance(problem.offset, np.ndarray) else None
    rows = Block(Columns(x), n_rows * problem.shares, n_rows * problem.weights, offset)
    likelihood = Likelihood(LocalBlocks([rows]), ByClass.unlabelled(n_classes, len(x)))
    if maximum_likelihood(likelihood, np.zeros(likelihood.size))[1] is not None:
        raise MultinomialError(
            "The unpenalised terms separate the classes, so their estimates are infinite. "
            "Penalise them too, or merge sparse levels."
        )
