"""Sandwich covariances: HC0, HC1, clustered and design-based."""

from dataclasses import replace

from multinomial.data.recipe import Chunk
from multinomial.errors import MultinomialError
from multinomial.estimators.fit import Fit
from multinomial.families.likelihood import Block
from multinomial.inference.scores import Units, own_residuals, score_spread
from multinomial.numerics import Array
from multinomial.numerics.blocks import Blocks


def rows_with_units(fitted: Fit) -> Blocks[tuple[Block, Units]]:
    """Return the working blocks of the limiting model, with their sampling units."""
    recipe, basis, limit = fitted.sample.recipe, fitted.estimate.basis, fitted.estimate.limit

    def working(chunk: Chunk) -> tuple[Block, Units]:
        block = recipe.block(chunk)
        block = replace(block, x=basis.apply(block.x))
        return block if limit is None else block.without(limit.removed(block)), chunk.units

    return fitted.sample.chunks(collapse=recipe.groups.sampling is None).map(working)


def sandwich(fitted: Fit) -> Array:
    """Return the covariance of the working coefficients that `cov_type` names."""
    estimate, sample = fitted.estimate, fitted.sample
    assert estimate.covariance is not None
    residuals = own_residuals(estimate.working)
    meat = score_spread(rows_with_units(fitted), residuals, sample.recipe.groups.sampling)
    if fitted.cov_type == "HC1":
        if sample.nobs <= fitted.n_params:
            raise MultinomialError("HC1 needs more observations than coefficients.")
        meat *= sample.nobs / (sample.nobs - fitted.n_params)
    bread = estimate.covariance.matrix
    return bread @ meat @ bread
