"""`method="nnet"`: R's figures, with the exact fit kept beside them for an audit."""

from dataclasses import replace

import numpy as np

from multinomial.data.sample import Sample, Specification
from multinomial.fitting.fit import Fit
from multinomial.fitting.nnet.audit import audit_notes
from multinomial.fitting.nnet.optimiser import (
    NnetLogistic,
    NnetSettings,
    Run,
    run_nnet,
    truncated_inverse,
)
from multinomial.models.by_class import ByClass
from multinomial.models.likelihood import Likelihood
from multinomial.models.model import Model
from multinomial.models.penalties import Decay, Penalty
from multinomial.models.softmax import SOFTMAX
from multinomial.numerics.basis import Basis
from multinomial.numerics.rows import Block
from multinomial.numerics.solution import Solution


def follow_nnet(exact: Fit, sample: Sample) -> Fit:
    """Replace an exact fit's figures with those at which nnet stops."""
    settings, order = exact.settings.given(NnetSettings), [exact.baseline, *exact.parameters.others]
    binary = exact.n_classes == 2 and sample.recipe.count_columns is None

    def baseline_first(block: Block) -> Block:
        offset = None if block.offset is None else block.offset[order]
        return replace(block, counts=block.counts[order], offset=offset)

    plain = ByClass.unlabelled(len(order), len(sample.design.names))
    likelihood = Likelihood(sample.blocks(collapse=False).map(baseline_first), plain)
    run = run_nnet(likelihood.rows, likelihood.size, binary, settings)
    if settings.trace:
        print(_trace(sample, run, 1 if binary else exact.n_classes))
    inverse, discarded = truncated_inverse(likelihood, run.coef, binary)
    history = tuple(-value for value in dict(run.path).values())
    solution = Solution(run.coef, -run.value, -run.value, inverse, history, run.converged)
    fit = as_nnet_has_it(exact, solution, exact.baseline)
    return replace(fit, notes=audit_notes(fit, discarded))


def as_nnet_has_it(exact: Fit, solution: Solution, reference: int) -> Fit:
    """Return the fit whose θ is R's coefficients against `reference`, with the exact one beside
    it."""
    decay, width = exact.settings.model.decay, len(exact.spec.design.names)
    binary = exact.n_classes == 2 and exact.spec.recipe.count_columns is None
    model = Model(
        ByClass(exact.parameters, Basis.of_columns(np.eye(width)), reference),
        NnetLogistic() if binary else SOFTMAX,
        penalty=Decay(decay) if decay else Penalty(),
    )
    # The statuses of R's figures are those of the exact fit, unless decay keeps them finite.
    solution = replace(solution, limit=None if decay else exact.solution.limit)
    return replace(exact, model=model, solution=solution, maximum=exact)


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
