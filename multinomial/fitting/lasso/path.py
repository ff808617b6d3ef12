"""The path of penalties, its cross-validation, and the fit at one penalty."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from multinomial import progress
from multinomial.data.folds import held_out_counts
from multinomial.data.sample import Sample
from multinomial.errors import MultinomialError, quoted
from multinomial.fitting.fit import Fit
from multinomial.fitting.lasso.design import all_rows, check_sample, check_unpenalised
from multinomial.fitting.lasso.problem import Scaling, cross_entropy, set_up
from multinomial.fitting.lasso.solver import PathSolver
from multinomial.fitting.settings import Settings
from multinomial.models.by_class import ByClass
from multinomial.models.model import Model
from multinomial.models.penalties import Lasso, LassoOptions
from multinomial.models.softmax import SOFTMAX
from multinomial.numerics import Array
from multinomial.numerics.basis import Basis
from multinomial.numerics.solution import Solution

N_PENALTIES = 100


@dataclass(frozen=True)
class CoefficientPath:
    """At each penalty: the K x p raw coefficients, and the share of the deviance explained.

    `deviations` has the standard deviation of each column.
    """

    penalties: Array
    coef: Array
    explained: Array
    deviations: Array


def _solver(sample: Sample, options: LassoOptions) -> tuple[PathSolver, Scaling]:
    check_sample(sample)
    problem, scaling = set_up(all_rows(sample, options), sample, options)
    check_unpenalised(problem)
    return PathSolver(problem, scaling.intercept_at), scaling


def _penalties(sample: Sample, solver: PathSolver) -> Array:
    """Return glmnet's grid, which stops sooner if there are more columns than observations."""
    if solver.top < 1e-9:
        raise MultinomialError(
            "The lasso has nothing to select: no penalised column varies with the outcome."
        )
    wide = sample.nobs < len(sample.design.names) - 1
    return solver.top * np.geomspace(1, 1e-2 if wide else 1e-4, N_PENALTIES)


def trace_path(sample: Sample, options: LassoOptions) -> CoefficientPath:
    solver, scaling = _solver(sample, options)
    penalties, problem = _penalties(sample, solver), solver.problem
    coef, losses = np.empty((len(penalties), *problem.shape)), np.empty(len(penalties))
    for at, point in enumerate(solver.along(penalties)):
        coef[at], losses[at] = scaling.raw(point.coef), point.loss
        progress.advance()
    deviations = 1 / np.where(scaling.scales > 0, scaling.scales, np.inf)
    return CoefficientPath(penalties, coef, 1 - losses / solver.null.loss, deviations)


def cross_validate(sample: Sample, options: LassoOptions, penalties: Array) -> pd.DataFrame:
    """Return each penalty's held-out log-loss, and its standard error over the folds."""
    if options.cv is None:
        raise MultinomialError("Choosing the penalty needs cross-validation, so cv can't be None.")
    rows, sizes, losses = all_rows(sample, options), [], []
    for held_out in held_out_counts(sample, rows.counts, options.cv, options.seed):
        training, test = (
            replace(rows, counts=counts, totals=counts.sum(axis=0)).take(
                np.flatnonzero(counts.any(axis=0))
            )
            for counts in (rows.counts - held_out, held_out)
        )
        if len(absent := sample.labels[~training.counts.any(axis=1)]):
            raise MultinomialError(
                f"Cross-validation needs class {quoted(absent)} in two rows or more, and in two "
                "clusters if there are any. Merge or drop the class, or fix the penalty with "
                "mn.lasso(..., cv=None).at(penalty)."
            )
        # Each fold standardises anew, so that it learns nothing from the rows held out.
        problem, scaling = set_up(training, sample, options)
        offset = 0 if test.offset is None else test.offset
        for point in PathSolver(problem, scaling.intercept_at).along(penalties):
            linear = test.x.times(scaling.raw(point.coef)) + offset
            losses.append(cross_entropy(linear, test.counts)[0] / test.totals.sum())
            progress.advance()
        sizes.append(test.totals.sum())
    by_fold = np.reshape(losses, (len(sizes), -1))
    mean = np.average(by_fold, axis=0, weights=sizes)
    variance = np.average((by_fold - mean) ** 2, axis=0, weights=sizes) / (len(sizes) - 1)
    index = pd.Index(penalties, name="penalty")
    return pd.DataFrame({"log_loss": mean, "std_error": np.sqrt(variance)}, index)


def chosen_penalty(validation: pd.DataFrame, rule: str) -> float:
    """Return the penalty of least loss or, for "1se", the largest within a standard error."""
    losses, errors = validation["log_loss"].to_numpy(), validation["std_error"].to_numpy()
    least = losses.argmin()
    allowed = losses[least] + (errors[least] if rule == "1se" else 0)
    return float(validation.index[losses <= allowed].max())


def lasso_fit(sample: Sample, baseline: int, settings: Settings) -> Fit:
    """Fit at the settings' penalty, which cross-validation first chooses if it is a rule."""
    options = settings.model.lasso
    assert options is not None
    (solver, scaling), strength = _solver(sample, options), options.penalty
    if isinstance(strength, str):
        validation = cross_validate(sample, options, _penalties(sample, solver))
        strength = chosen_penalty(validation, strength)
    coef, loss, _ = solver.at(strength)
    objective = -sample.nobs * (loss + strength * solver.problem.penalty.value(coef))
    raw = scaling.raw(coef)
    raw = raw - raw[0]
    # The working columns are the selected ones, as they are. None counts as aliased.
    width, intercept_at = raw.shape[1], scaling.intercept_at
    used = np.union1d(np.flatnonzero(raw.any(axis=0)), [intercept_at])
    selector = sparse.eye_array(width, format="csc")[:, used]
    basis = Basis.of_columns(
        selector if sample.is_sparse else selector.toarray(), (used == intercept_at).astype(float)
    )
    parameters = settings.structure.parameters(sample, baseline)
    predictor = ByClass(parameters, basis)
    model = Model(predictor, SOFTMAX, penalty=Lasso(float(strength), options))
    solution = Solution(raw[1:, used].ravel(), -sample.nobs * loss, objective, None, (objective,))
    return Fit(sample.specification(), settings, model, solution)
