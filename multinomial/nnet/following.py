"""`method="nnet"`: R's figures, with the exact fit kept beside them for an audit."""

from dataclasses import replace

import numpy as np

from multinomial.data.sample import Specification
from multinomial.families.likelihood import Likelihood
from multinomial.inference.analysis import Analysis
from multinomial.nnet.audit import audit_notes
from multinomial.nnet.optimiser import NnetLogistic, NnetSettings, Run, run_nnet, truncated_inverse
from multinomial.numerics.covariance import Covariance
from multinomial.numerics.rows import Block


def follow_nnet(exact: Analysis) -> Analysis:
    """Replace an exact fit's figures with those at which nnet stops."""
    fit, sample, others = exact.fit, exact.sample, exact.fit.parameters.others
    settings, order = NnetSettings(**fit.options.given(NnetSettings)), [fit.baseline, *others]
    binary = fit.n_classes == 2 and sample.recipe.count_columns is None

    def baseline_first(block: Block) -> Block:
        offset = None if block.offset is None else block.offset[order]
        return replace(block, counts=block.counts[order], offset=offset)

    width = len(sample.design.names)
    likelihood = Likelihood(sample.blocks(collapse=False).map(baseline_first), len(order), width)
    run = run_nnet(likelihood.rows, likelihood.size, binary, settings)
    if settings.trace:
        print(_trace(sample, run, 1 if binary else fit.n_classes))
    inverse, discarded = truncated_inverse(likelihood, run.coef, binary)
    coef = np.zeros((len(order), width))
    coef[others] = run.coef.reshape(-1, width)
    solution = replace(
        fit.solution,
        coef=coef,
        drift=0.0,
        llf=-run.value,
        objective=-run.value,
        covariance=Covariance(inverse, np.eye(width), fit.baseline),
        history=tuple(-value for value in dict(run.path).values()),
        converged=run.converged,
        limit=None if settings.decay else fit.solution.limit,
    )
    family = NnetLogistic if binary else fit.family
    fit = replace(fit, family=family, solution=solution, maximum=fit.solution)
    return Analysis(replace(fit, notes=audit_notes(fit, discarded)), exact.variance, exact.rows)


def _trace(spec: Specification, run: Run, outputs: int) -> str:
    # R counts the weights of its network: each output has a bias, and an input for
    # each column and each offset.
    inputs = len(spec.design.names) + outputs * bool(spec.recipe.offset.nodes)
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
