"""`method="nnet"`: R's figures, with the exact fit kept beside them for an audit."""

from dataclasses import dataclass, replace

import numpy as np

from multinomial.data.sample import Sample, Specification
from multinomial.errors import counted
from multinomial.fitting.fit import Fit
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
from multinomial.models.status import Status
from multinomial.numerics import Array
from multinomial.numerics.basis import Basis
from multinomial.numerics.covariance import delta_variances
from multinomial.numerics.rows import Block
from multinomial.numerics.solution import Solution

# No note is given for a gap of less than this, in standard errors or in deviance.
_CLOSE_ENOUGH = 0.001


@dataclass(frozen=True)
class _Figures:
    """The estimable parameters: their names, values and standard errors."""

    names: Array
    values: Array
    errors: Array

    @classmethod
    def of(cls, fit: Fit, known: Array) -> "_Figures":
        errors = np.sqrt(delta_variances(fit.gradient, fit.covariance))
        return cls(np.array(fit.parameters.names)[known], fit.estimates[known], errors[known])


def audit_notes(fit: Fit, discarded: int) -> tuple[str, ...]:
    """Compare R's figures with the exact fit. R `discarded` this many singular values."""
    least = -2 * fit.exact.solution.llf
    if fit.settings.model.decay:
        return (
            "decay shrinks the coefficients, so they have no ordinary p-values. R's deviance "
            "includes the penalty, and its standard errors ignore it. Without the penalty, the "
            f"least deviance is {least:.7g}.",
        )
    r, right = (_Figures.of(each, fit.status == Status.OK) for each in (fit, fit.exact))
    notes = [_stopping_note(fit.solution, r, right, least), _errors_note(r, right, discarded)]
    if fit.spec.contrasts:
        notes.append(
            "R gives these standard errors only with Hess = TRUE. Without it, R ignores the "
            "contrasts argument when it computes them, and they are wrong."
        )
    if fit.is_separated:
        count = int((fit.status == Status.SEPARATED).sum())
        notes.append(
            f"R's figures for {counted(count, 'separated coefficient')} only show where its "
            'optimiser stopped: the right standard errors are infinite. Report method="newton" '
            'or "firth".'
        )
    return tuple(note for note in notes if note)


def _stopping_note(solution: Solution, r: _Figures, right: _Figures, least: float) -> str:
    excess, gaps = max(-2 * solution.llf - least, 0), np.abs(r.values - right.values) / right.errors
    if solution.converged and max(gaps.max(initial=0), excess) <= _CLOSE_ENOUGH:
        return ""
    why = (
        "stopped short of the optimum"
        if solution.converged
        else "was cut off at its iteration limit"
    )
    note = f"nnet {why}: its deviance is {excess:.2g} above the least, {least:.7g}."
    if not gaps.any():
        return note
    at = gaps.argmax()
    return (
        f"{note} The furthest coefficient, {r.names[at]}, is {r.values[at]:.6g} where "
        f"{right.values[at]:.6g} is right, a gap of {gaps[at]:.2g} standard errors."
    )


def _errors_note(r: _Figures, right: _Figures, discarded: int) -> str:
    gaps = np.abs(np.log((r.errors / right.errors).clip(1e-300)))
    if gaps.max(initial=0) <= _CLOSE_ENOUGH:
        return ""
    why, at = "are taken away from the optimum", gaps.argmax()
    if discarded:
        why = f"leave out {counted(discarded, 'small singular value')} of the information matrix"
    return (
        f"R's standard errors are wrong, because they {why}. For {r.names[at]} it gives "
        f"{r.errors[at]:.4g} where {right.errors[at]:.4g} is right."
    )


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
