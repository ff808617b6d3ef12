"""For `method="nnet"`: where R's figures are not the right ones, why, and by how much."""

from dataclasses import replace

import numpy as np

from multinomial.errors import counted
from multinomial.estimators.fit import Fit
from multinomial.inference.coefficients import Coefficients
from multinomial.numerics import Array

# A gap of this many standard errors, or this much deviance, is not worth a note.
_CLOSE_ENOUGH = 0.001


def audit_notes(fitted: Fit) -> list[str]:
    if fitted.audit is None:
        return []
    estimate = fitted.audit.exact
    least = -2 * estimate.llf
    if fitted.options.decay:
        return [
            "decay shrinks the coefficients, so they have no ordinary p-values. R's deviance "
            "includes the penalty, and its standard errors ignore it. Without the penalty, the "
            f"least deviance is {least:.7g}."
        ]
    exact = replace(fitted, estimate=estimate, covariance=estimate.covariance, audit=None)
    r, right = (Coefficients.of(each, fitted.baseline) for each in (fitted, exact))
    notes = [_stopping_note(fitted, r, right, least), _errors_note(fitted, r, right)]
    if fitted.sample.contrasts:
        notes.append(
            "R gives these standard errors only with Hess = TRUE. Without it, R ignores the "
            "contrasts argument when it computes them, and they are wrong."
        )
    if estimate.limit is not None:
        separated = counted(int(np.isinf(right.errors).sum()), "separated coefficient")
        notes.append(
            f"R's figures for {separated} only show where its optimiser stopped: the right "
            'standard errors are infinite. Report method="newton" or "firth".'
        )
    return notes


def _worst(fitted: Fit, gaps: Array, estimable: Array) -> tuple[float, str, tuple[int, int]]:
    """Return the largest gap of an estimable coefficient, its name and its place."""
    gaps = np.where(estimable, gaps, 0)
    equation, column = divmod(int(gaps.argmax()), gaps.shape[1])
    outcome = fitted.sample.classes[fitted.others[equation]]
    return gaps.max(), f"{outcome}:{fitted.sample.design.names[column]}", (equation, column)


def _stopping_note(fitted: Fit, r: Coefficients, right: Coefficients, least: float) -> str:
    excess, converged = max(-2 * fitted.estimate.llf - least, 0), fitted.estimate.converged
    gap, name, at = _worst(fitted, np.abs(r.values - right.values) / right.errors, r.estimable)
    if converged and max(gap, excess) <= _CLOSE_ENOUGH:
        return ""
    why = "stopped short of the optimum" if converged else "was cut off at its iteration limit"
    note = f"nnet {why}: its deviance is {excess:.2g} above the least, {least:.7g}."
    if not gap:
        return note
    return (
        f"{note} The furthest coefficient, {name}, is {r.values[at]:.6g} where "
        f"{right.values[at]:.6g} is right, a gap of {gap:.2g} standard errors."
    )


def _errors_note(fitted: Fit, r: Coefficients, right: Coefficients) -> str:
    assert fitted.audit is not None
    ratios = (r.errors / right.errors).clip(1e-300)
    gap, name, at = _worst(fitted, np.abs(np.log(ratios)), r.estimable)
    if gap <= _CLOSE_ENOUGH:
        return ""
    why = "are taken away from the optimum"
    if fitted.audit.discarded:
        discarded = counted(fitted.audit.discarded, "small singular value")
        why = f"leave out {discarded} of the information matrix"
    return (
        f"R's standard errors are wrong, because they {why}. For {name} it gives "
        f"{r.errors[at]:.4g} where {right.errors[at]:.4g} is right."
    )
