"""From a sample and the fit's keywords to an analysis: run the method, then add the variance."""

from contextlib import nullcontext
from dataclasses import replace

from multinomial import progress
from multinomial.data.matched_sets import check_not_matched
from multinomial.data.sample import Rows, Sample
from multinomial.errors import MultinomialError
from multinomial.estimators.descent import DescentSettings, descend
from multinomial.estimators.fit import Fit
from multinomial.estimators.guards import check_spread, checked_size
from multinomial.estimators.lasso.path import lasso_fit
from multinomial.estimators.maximum import null_start, solution_at
from multinomial.estimators.methods import METHODS
from multinomial.estimators.options import FitOptions
from multinomial.estimators.random_intercepts import fit_random_intercepts
from multinomial.estimators.ridge import newton_objective, ridge_penalty, ridge_solution
from multinomial.estimators.shared_columns import SharedColumns
from multinomial.estimators.tuning import choose_ridge
from multinomial.families.likelihood import Likelihood
from multinomial.inference.analysis import Analysis
from multinomial.inference.structure import family_and_parameters, settled
from multinomial.inference.variances.choosing import variance_for
from multinomial.inference.variances.delta import plain_variance
from multinomial.inference.variances.imputations import pooled
from multinomial.nnet.following import follow_nnet
from multinomial.numerics.basis import Basis
from multinomial.numerics.newton import MAXITER, maximise
from multinomial.numerics.solution import Solution
from multinomial.numerics.threads import blas_threads_for

# With fewer rows x coefficients than this, BLAS starts no threads, so none need holding back.
_TINY = 50_000


def analyse(
    sample: Sample, baseline: int, options: FitOptions, shared: SharedColumns | None = None
) -> Analysis:
    """Fit, in silence: warning the user is the caller's job."""
    if options.lasso:
        with progress.task("Fitting", options.progress):
            fit = lasso_fit(sample, baseline, options)
        return Analysis(fit, plain_variance(options), Rows.of(sample))
    sample, options = settled(sample, baseline, options)
    add_variance = variance_for(sample, options)
    if sample.copies > 1:
        return _analyse_imputations(sample, baseline, options)
    size = checked_size(sample, options)
    if not options.shrinks and options.method != "nnet":
        check_not_matched(sample)
    factored = len(sample.design.names) if options.ridge else size
    tiny = sample.dropped.kept * size < _TINY
    threads = nullcontext() if tiny else blas_threads_for(factored)
    with progress.task("Fitting", options.progress), threads:
        fit = _fit(sample, baseline, options, shared or SharedColumns())
        analysis = Analysis(fit, plain_variance(options), Rows.of(sample))
        if options.method == "nnet":
            return follow_nnet(analysis)
        return add_variance(analysis)


def _analyse_imputations(sample: Sample, baseline: int, options: FitOptions) -> Analysis:
    analyses = []
    with progress.task("Fitting", options.progress, "imputation", sample.copies):
        for number in range(sample.copies):
            copy = sample.imputation(number)
            if not copy.class_totals.all():
                absent = sample.classes[copy.class_totals.argmin()]
                raise MultinomialError(f"Imputation {number + 1} has no row of class {absent!r}.")
            analyses.append(analyse(copy, baseline, options))
            progress.advance("imputation")
    return pooled(analyses, Rows.of(sample))


def _fit(sample: Sample, baseline: int, options: FitOptions, shared: SharedColumns) -> Fit:
    search = choose_ridge(sample, options.seed or 0) if options.ridge == "cv" else None
    ridge = float(options.ridge or 0 if search is None else search["log_loss"].idxmin())
    basis, likelihood = shared.prepare(sample, options.batch_size is None, ridge)
    family, parameters = family_and_parameters(sample, baseline, options)
    likelihood = replace(likelihood, family=family, restriction=parameters.restriction(basis))
    likelihood = likelihood.with_known(sample.class_totals)
    if ridge:
        solution = _shrunk_solution(likelihood, basis, sample.intercept_at, ridge, options)
    else:
        solution = _solution(likelihood, basis, options)
    if solution.limit is not None:
        check_spread(sample, solution)
    if sample.formula.group is not None:
        solution = fit_random_intercepts(sample, parameters, options, likelihood, solution)
    fit = Fit(sample.specification(), options, family, parameters, solution, None, ridge, search)
    return replace(fit, crossing=likelihood.crossing(solution.working)) if options.nominal else fit


def _solution(likelihood: Likelihood, basis: Basis, options: FitOptions) -> Solution:
    # For nnet and descent, maxiter limits their own steps, not those of the exact fit.
    maxiter = options.maxiter if options.method not in ("nnet", "gd") else None
    exact = METHODS[options.method].objective.fit(likelihood, basis, maxiter or MAXITER)
    if options.method != "gd":
        return exact
    # Descent can't tell separation from slow progress, so the exact fit decides that.
    limited = likelihood if exact.limit is None else likelihood.limited(exact.limit)
    optimum = descend(limited, None, DescentSettings(**options.given(DescentSettings)))
    return solution_at(optimum, basis, likelihood, exact.limit)


def _shrunk_solution(
    likelihood: Likelihood, basis: Basis, intercept: int | None, ridge: float, options: FitOptions
) -> Solution:
    penalised = ridge_penalty(likelihood, basis, intercept, ridge)
    if options.method == "gd":
        optimum = descend(likelihood, penalised, DescentSettings(**options.given(DescentSettings)))
    else:
        objective = newton_objective(penalised, likelihood)
        start = null_start(likelihood, basis.constant)
        optimum = maximise(objective, start, maxiter=options.maxiter or MAXITER).checked()
    return ridge_solution(optimum, basis, penalised)
