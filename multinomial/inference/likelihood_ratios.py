"""Likelihood-ratio statistics. For a Firth fit they use the penalised likelihood."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from multinomial.estimators.firth import Firth, highest_peak
from multinomial.estimators.fit import Fit
from multinomial.estimators.maximum import maximum_likelihood, null_start
from multinomial.estimators.options import FitOptions
from multinomial.families.likelihood import Block, Likelihood
from multinomial.fitting import fit_likelihood
from multinomial.numerics import Array
from multinomial.numerics.basis import whiten
from multinomial.numerics.blocks import Blocks, LocalBlocks
from multinomial.numerics.columns import Columns
from multinomial.numerics.newton import Point, maximise, project
from multinomial.numerics.solution import Solution


def exact_estimate(fitted: Fit) -> Solution:
    return fitted.estimate if fitted.audit is None else fitted.audit.exact


def restricted_maximum(fitted: Fit, likelihood: Likelihood, start: Array, fixed: Array) -> Point:
    """Climb the fit's objective from `start`, without moving along `fixed`."""
    if fitted.options.method == "firth":
        return maximise(Firth(likelihood), start, fixed=fixed, enough=1e-12).checked().point
    return maximum_likelihood(likelihood, start, fixed)[0].point


def best_restricted(fitted: Fit, likelihood: Likelihood, found: Point, fixed: Array) -> Point:
    """Look for a higher peak than `found`, where the objective can have several."""
    firth = fitted.options.method == "firth"
    return highest_peak(Firth(likelihood), found, fixed) if firth else found


def zero_statistic(
    fitted: Fit, estimate: Solution, likelihood: Likelihood, working: Array
) -> float:
    """Test that independent contrasts, q x m on working columns, are all 0.

    Firth's restricted fit keeps the full model's penalty (Heinze and Schemper, 2002).
    """
    if not len(working):
        return 0.0
    fixed = linalg.qr(working.T, mode="economic")[0]
    start = project(null_start(likelihood, estimate.basis.constant), fixed)
    found = restricted_maximum(fitted, likelihood, start, fixed)
    return 2 * (estimate.objective - best_restricted(fitted, likelihood, found, fixed).value)


def contrasts_statistic(fitted: Fit, likelihood: Likelihood, contrasts: Array) -> float:
    estimate = exact_estimate(fitted)
    working = (contrasts[:, 1:] @ estimate.basis.transform).reshape(-1, likelihood.size)
    return zero_statistic(fitted, estimate, likelihood, working)


class Submodels:
    """Fits to subsets of a fit's columns, each made once."""

    def __init__(self, fitted: Fit) -> None:
        self.fitted = fitted
        everything = np.ones(len(fitted.sample.design.names), bool)
        self._found = {everything.tobytes(): exact_estimate(fitted)}

    def _rows(self, columns: Array) -> Blocks[Block]:
        rows = self.fitted.sample.blocks()
        return rows.map(lambda block: replace(block, x=block.x.select(columns)))

    def estimate(self, columns: Array) -> Solution:
        if columns.tobytes() not in self._found:
            fitted = self.fitted
            options = FitOptions("firth" if fitted.options.method == "firth" else "newton")
            rows = self._rows(columns)
            basis = whiten(rows, fitted.sample.design.intercept)
            likelihood = basis.likelihood(rows, fitted.n_classes)
            self._found[columns.tobytes()] = fit_likelihood(basis, likelihood, options)
        return self._found[columns.tobytes()]

    def statistic(self, columns: Array, tested: Array) -> tuple[float, int]:
        """Test some of the columns of the model that has `columns`."""
        fitted, rest = self.fitted, columns & ~tested
        larger, equations = self.estimate(columns), fitted.n_classes - 1
        if fitted.options.method != "firth" and rest.any():
            smaller = self.estimate(rest)
            df = equations * (larger.basis.width - smaller.basis.width)
            return 2 * (larger.llf - smaller.llf), df
        likelihood = larger.basis.likelihood(self._rows(columns), fitted.n_classes)
        outside = larger.basis.outside(np.eye(columns.sum())[:, rest[columns]])
        working = np.kron(np.eye(equations), outside)
        return zero_statistic(fitted, larger, likelihood, working), len(working)


def nesting(smaller: Fit, larger: Fit) -> Array | None:
    """Write the smaller design as combinations of the larger's columns, if it is nested.

    Both fits must be to the same local rows.
    """
    width = len(larger.sample.design.names)
    x, y = (
        fitted.sample.by_row(
            lambda chunk, recipe=fitted.sample.recipe: _with_offsets(recipe.block(chunk)),  # type: ignore[misc]
            "compare",
        )
        for fitted in (larger, smaller)
    )
    n_offsets = larger.n_classes - 1
    shift = y[-n_offsets:] - x[-n_offsets:]
    if larger.options.method == "firth" and shift.any():
        return None
    joint = np.vstack([x[:width], y[:-n_offsets], shift])
    ones = np.ones(joint.shape[1])
    basis = whiten(
        LocalBlocks([Block(Columns(joint), ones[None], ones)]), larger.sample.design.intercept
    )
    if basis.kept[width:].any():
        return None
    return -basis.aliases[:width, width - len(joint) : -n_offsets]


def _with_offsets(block: Block) -> Array:
    offset = np.zeros_like(block.counts) if block.offset is None else block.offset
    return np.vstack([block.x.to_array(), offset[1:] - offset[0]])


def nested_statistic(smaller: Fit, larger: Fit, combinations: Array | None = None) -> float:
    """Return the statistic for two fits that are known to be nested."""
    if larger.options.method != "firth":
        return 2 * (larger.estimate.llf - smaller.estimate.llf)
    if combinations is None:
        combinations = nesting(smaller, larger)
    if combinations is None:
        return np.nan
    working = np.kron(np.eye(larger.n_classes - 1), larger.estimate.basis.outside(combinations))
    return zero_statistic(larger, larger.estimate, larger.likelihood(), working)
