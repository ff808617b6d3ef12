"""The lasso's rows as one dense block, and the models that it refuses."""

import numpy as np
from scipy import linalg

from multinomial import limits
from multinomial.data.sample import Sample
from multinomial.errors import MultinomialError
from multinomial.fitting.lasso.problem import Problem
from multinomial.fitting.maximum_likelihood import maximum_likelihood
from multinomial.models.by_class import ByClass
from multinomial.models.likelihood import Likelihood
from multinomial.numerics.blocks import LocalBlocks
from multinomial.numerics.columns import Columns
from multinomial.numerics.rows import Block


def check_sample(sample: Sample) -> None:
    sample.require_local("The lasso")
    if sample.intercept_at is None:
        raise MultinomialError("The lasso centres its columns, so it needs an intercept.")
    n_rows, width = sample.shape[0] * sample.copies, sample.shape[1]
    if n_rows * width > limits.DENSE_CELLS:
        raise MultinomialError(
            f"The lasso holds its design in memory, and {n_rows:,} rows of {width:,} columns "
            f"are over the limit of {limits.DENSE_CELLS:,} values. Use fewer rows or columns."
        )


def dense_rows(sample: Sample) -> Block:
    """Fill one design block by block, so that it is never held twice."""
    blocks, width = sample.blocks(collapse=False), sample.shape[1]
    n_rows = len(sample.source.frame if sample.rows is None else sample.rows)
    assert isinstance(blocks, LocalBlocks)
    x, counts = np.empty((width, n_rows)), np.empty((len(sample.classes), n_rows))
    offset = np.empty_like(counts) if sample.recipe.offset.nodes else None
    start = 0
    for block in map(blocks.make, blocks.items):
        rows = slice(start, start := start + len(block.totals))
        x[:, rows], counts[:, rows] = block.x.to_array(), block.counts
        if offset is not None:
            offset[:, rows] = block.offset
    return Block(Columns(x), counts, counts.sum(axis=0), offset)


def check_unpenalised(problem: Problem) -> None:
    """Refuse unpenalised columns that separate the classes: no penalty then gives a minimum."""
    if problem.free_columns.sum() == 1:
        return
    (n_classes, _), n_rows = problem.shape, len(problem.weights)
    x = linalg.orth(problem.x[problem.free_columns].T, 1e-10).T * np.sqrt(n_rows)
    offset = problem.offset if isinstance(problem.offset, np.ndarray) else None
    rows = Block(Columns(x), n_rows * problem.shares, n_rows * problem.weights, offset)
    likelihood = Likelihood(LocalBlocks([rows]), ByClass.unlabelled(n_classes, len(x)))
    if maximum_likelihood(likelihood, np.zeros(likelihood.size))[1] is not None:
        raise MultinomialError(
            "The unpenalised terms separate the classes, so their estimates are infinite. "
            "Penalise them too, or merge sparse levels."
        )
