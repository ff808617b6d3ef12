"""Running the chosen method on a sample."""

from contextlib import nullcontext
from dataclasses import replace

from multinomial import progress
from multinomial.data.sample import Sample
from multinomial.estimators import descent
from multinomial.estimators.firth import fit_firth
from multinomial.estimators.fit import Fit
from multinomial.estimators.guards import check_spread, checked_size
from multinomial.estimators.maximum import maximum_likelihood, null_start
from multinomial.estimators.options import FitOptions
from multinomial.estimators.ridge import newton_objective, ridge_estimate, ridge_penalty
from multinomial.estimators.shared_columns import SharedColumns
from multinomial.estimators.tuning import choose_ridge
from multinomial.families.likelihood import Likelihood
from multinomial.inference.sandwich import sandwich
from multinomial.nnet.following import follow_nnet
from multinomial.numerics.basis import Basis
from multinomial.numerics.covariance import Covariance
from multinomial.numerics.newton import MAXITER, maximise
from multinomial.numerics.solution import Solution
from multinomial.numerics.threads import one_blas_thread

# To factor a matrix smaller than this, BLAS threads gain nothing, and they spin on
# the cores that blocks need.
_FEW_COEFFICIENTS = 1000
_TOO_SMALL_FOR_BLAS_THREADS = 50_000


def fit_sample(
    sample: Sample, baseline: int, options: FitOptions, shared: SharedColumns | None = None
) -> Fit:
    """Fit, in silence: warning the user is the caller's job."""
    cov_type = options.errors_for(sample.recipe.groups)
    size = checked_size(sample, options)
    shared = shared or SharedColumns()
    factored = len(sample.design.names) if options.ridge else size
    tiny = sample.dropped.kept * size < _TOO_SMALL_FOR_BLAS_THREADS
    threads = nullcontext() if tiny or factored >= _FEW_COEFFICIENTS else one_blas_thread()
    with progress.task("Fitting", options.progress), threads:
        if options.ridge:
            return _fit_ridge(sample, baseline, options, shared)
        estimate = fit_likelihood(*shared.prepare(sample, options.batch_size is None), options)
        if estimate.limit is not None:
            check_spread(sample, estimate)
        fitted = Fit(sample, options, estimate, baseline, cov_type, estimate.covariance)
        if options.method == "nnet":
            return follow_nnet(fitted)
        if cov_type == "nonrobust":
            return fitted
        return replace(fitted, covariance=Covariance(sandwich(fitted), estimate.basis.transform))


def fit_likelihood(basis: Basis, likelihood: Likelihood, options: FitOptions) -> Solution:
    """Fit by maximum likelihood or by Firth's method."""
    own_limit = options.maxiter if options.method in ("newton", "firth") else None
    if options.method == "firth":
        return fit_firth(likelihood, basis, own_limit or MAXITER)
    start = null_start(likelihood, basis.constant)
    optimum, limit = maximum_likelihood(likelihood, start, maxiter=own_limit or MAXITER)
    if options.method == "gd":
        # Descent can't tell separation from slow progress, so Newton's method decides that.
        settings = descent.Settings(**options.given(descent.Settings))
        limited = likelihood if limit is None else likelihood.without(limit.removed)
        optimum = descent.descend(limited, None, settings)
    return Solution.at(optimum, basis, likelihood, limit)


def _fit_ridge(sample: Sample, baseline: int, options: FitOptions, shared: SharedColumns) -> Fit:
    search = None
    if options.ridge == "cv":
        search = choose_ridge(sample, options.seed or 0)
    strength = float(options.ridge or 0 if search is None else search["log_loss"].idxmin())
    basis, likelihood = shared.prepare(sample, options.batch_size is None, strength)
    penalised = ridge_penalty(likelihood, basis, sample.intercept_at, strength)
    if options.method == "gd":
        settings = descent.Settings(**options.given(descent.Settings))
        optimum = descent.descend(likelihood, penalised, settings)
    else:
        objective = newton_objective(penalised, likelihood)
        start = null_start(likelihood, basis.constant)
        optimum = maximise(objective, start, maxiter=options.maxiter or MAXITER).checked()
    estimate = ridge_estimate(optimum, basis, penalised)
    return Fit(sample, options, estimate, baseline, "nonrobust", None, strength, search)
