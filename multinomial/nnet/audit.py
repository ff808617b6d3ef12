"""For `method="nnet"`: where R's figures are not the right ones, why, and by how much."""

from dataclasses import dataclass, replace

import numpy as np

from multinomial.errors import counted
from multinomial.estimators.fit import Fit
from multinomial.inference.quantities import Status, parameters_of
from multinomial.numerics import Array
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
    def of(cls, fit: Fit, solution: Solution) -> "_Figures":
        assert solution.covariance is not None
        quantity = parameters_of(replace(fit, solution=solution))
        errors, known = (
            np.sqrt(solution.covariance.variances(quantity.gradient)),
            quantity.status == Status.OK,
        )
        return cls(np.array(fit.parameters.names)[known], quantity.values[known], errors[known])


def audit_notes(fit: Fit, discarded: int) -> tuple[str, ...]:
    """Compare R's figures with the exact fit. R `discarded` this many singular values."""
    least = -2 * fit.exact.llf
    if fit.options.decay:
        return (
            "decay shrinks the coefficients, so they have no ordinary p-values. R's deviance "
            "includes the penalty, and its standard errors ignore it. Without the penalty, the "
            f"least deviance is {least:.7g}.",
        )
    r, right = _Figures.of(fit, fit.solution), _Figures.of(fit, fit.exact)
    notes = [_stopping_note(fit.solution, r, right, least), _errors_note(r, right, discarded)]
    if fit.spec.contrasts:
        notes.append(
            "R gives these standard errors only with Hess = TRUE. Without it, R ignores the "
            "contrasts argument when it computes them, and they are wrong."
        )
    if fit.exact.limit is not None:
        count = int((parameters_of(fit).status == Status.SEPARATED).sum())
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
