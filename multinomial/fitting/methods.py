"""Running the chosen method on a sample."""

from contextlib import nullcontext
from dataclasses import replace

from multinomial import progress
from multinomial.core import descent
from multinomial.core.basis import Basis
from multinomial.core.covariance import Covariance
from multinomial.core.estimate import Estimate
from multinomial.core.firth import fit_firth
from multinomial.core.likelihood import Likelihood
from multinomial.core.maximum import maximum_likelihood, null_start
from multinomial.core.newton import MAXITER, maximise
from multinomial.core.ridge import newton_objective, ridge_estimate, ridge_penalty
from multinomial.core.threads import one_blas_thread
from multinomial.data.sample import Sample
from multinomial.fitting.fitted import Fitted
from multinomial.fitting.guards import check_spread, checked_size
from multinomial.fitting.like_r import follow_nnet
from multinomial.fitting.options import FitOptions
from multinomial.fitting.robust import sandwich
from multinomial.fitting.tuning import choose_ridge
from multinomial.fitting.workspace import Workspace

# To factor a matrix smaller than this, BLAS threads gain nothing, and they spin on
# the cores that blocks need.
_FEW_COEFFICIENTS = 1000
_TOO_SMALL_FOR_BLAS_THREADS = 50_000


def fit_sample(
    sample: Sample, baseline: int, options: FitOptions, workspace: Workspace | None = None
) -> Fitted:
    """Fit, in silence: warning the user is the caller's job."""
    cov_type = options.errors_for(sample.recipe.groups)
    size = checked_size(sample, options)
    workspace = workspace or Workspace()
    factored = len(sample.design.names) if options.ridge else size
    tiny = sample.dropped.kept * size < _TOO_SMALL_FOR_BLAS_THREADS
    threads = nullcontext() if tiny or factored >= _FEW_COEFFICIENTS else one_blas_thread()
    with progress.task("Fitting", options.progress), threads:
        if options.ridge:
            return _fit_ridge(sample, baseline, options, workspace)
        estimate = fit_likelihood(*workspace.prepare(sample, options.batch_size is None), options)
        if estimate.limit is not None:
            check_spread(sample, estimate)
        fitted = Fitted(sample, options, estimate, baseline, cov_type, estimate.covariance)
        if options.method == "nnet":
            return follow_nnet(fitted)
        if cov_type == "nonrobust":
            return fitted
        return replace(fitted, covariance=Covariance(sandwich(fitted), estimate.basis.transform))


def fit_likelihood(basis: Basis, likelihood: Likelihood, options: FitOptions) -> Estimate:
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
    return Estimate.at(optimum, basis, likelihood, limit)


def _fit_ridge(sample: Sample, baseline: int, options: FitOptions, workspace: Workspace) -> Fitted:
    search = None
    if options.ridge == "cv":
        search = choose_ridge(sample, options.seed or 0)
    strength = float(options.ridge or 0 if search is None else search["log_loss"].idxmin())
    basis, likelihood = workspace.prepare(sample, options.batch_size is None, strength)
    penalised = ridge_penalty(likelihood, basis, sample.intercept_at, strength)
    if options.method == "gd":
        settings = descent.Settings(**options.given(descent.Settings))
        optimum = descent.descend(likelihood, penalised, settings)
    else:
        objective = newton_objective(penalised, likelihood)
        start = null_start(likelihood, basis.constant)
        optimum = maximise(objective, start, maxiter=options.maxiter or MAXITER).checked()
    estimate = ridge_estimate(optimum, basis, penalised)
    return Fitted(sample, options, estimate, baseline, "nonrobust", None, strength, search)
