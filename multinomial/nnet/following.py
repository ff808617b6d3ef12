"""`method="nnet"`: R's figures, with the exact fit kept beside them for an audit."""

from dataclasses import replace

import numpy as np

from multinomial.estimators.fit import Audit, Fit
from multinomial.families.likelihood import Block, Likelihood
from multinomial.nnet import optimiser as nnet
from multinomial.numerics.covariance import Covariance


def follow_nnet(exact: Fit) -> Fit:
    """Replace an exact fit's figures with those at which nnet stops."""
    sample, order = exact.sample, [exact.baseline, *exact.others]
    settings = nnet.Settings(**exact.options.given(nnet.Settings))

    def baseline_first(block: Block) -> Block:
        offset = None if block.offset is None else block.offset[order]
        return replace(block, counts=block.counts[order], offset=offset)

    width = len(sample.design.names)
    likelihood = Likelihood(sample.blocks(collapse=False).map(baseline_first), len(order), width)
    run = nnet.run_nnet(likelihood.rows, likelihood.size, exact.saturates, settings)
    if settings.trace:
        print(_trace(exact, run))
    inverse, discarded = nnet.truncated_inverse(likelihood, run.coef, exact.saturates)
    coef = np.zeros((len(order), width))
    coef[exact.others] = run.coef.reshape(-1, width)
    covariance = Covariance(inverse, np.eye(width), exact.baseline)
    estimate = replace(
        exact.estimate,
        coef=coef,
        drift=0.0,
        llf=-run.value,
        objective=-run.value,
        covariance=covariance,
        history=tuple(-value for value in dict(run.path).values()),
        converged=run.converged,
        limit=None if settings.decay else exact.estimate.limit,
    )
    audit = Audit(exact.estimate, discarded)
    return replace(exact, estimate=estimate, covariance=covariance, audit=audit)


def _trace(fitted: Fit, run: nnet.Run) -> str:
    # R counts the weights of its network: each output has a bias, and an input for
    # each column and each offset.
    outputs = 1 if fitted.saturates else fitted.n_classes
    inputs = len(fitted.sample.design.names) + outputs * bool(fitted.sample.recipe.offset.nodes)
    (_, initial), (last, _) = run.path[0], run.path[-1]
    return "\n".join(
        [
            f"# weights:  {outputs * (inputs + 1)} ({len(run.coef)} variable)",
            f"initial  value {initial:f} ",
            *(f"iter{number:4d} value {value:f}" for number, value in run.path if number % 10 == 0),
            f"final  value {run.value:f} ",
            "converged" if run.converged else f"stopped after {last} iterations",
        ]
    )
