"""For `method="nnet"`: where R's figures are not the right ones, why, and by how much."""

from dataclasses import dataclass

import numpy as np

from multinomial.errors import counted
from multinomial.fitting.fit import Fit
from multinomial.models.status import Status
from multinomial.numerics import Array
from multinomial.numerics.covariance import delta_variances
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
