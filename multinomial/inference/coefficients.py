"""The fit's parameters, with their tests and intervals."""

import numpy as np
import pandas as pd

from multinomial.errors import check_choice
from multinomial.fitting.fit import Fit
from multinomial.fitting.profile import profile_intervals
from multinomial.inference import multiplicity
from multinomial.inference.analysis import Analysis, Estimand, Linear
from multinomial.inference.distributions import critical_value, two_sided_p
from multinomial.inference.intervals import estimate, exponentiated
from multinomial.inference.quantities import parameters_of
from multinomial.inference.variances.delta import ModelBased
from multinomial.models.status import Status
from multinomial.numerics import Array
from multinomial.numerics.covariance import delta_variances


def relevelled(baseline: int) -> Estimand:
    return Linear(lambda analysis: parameters_of(analysis.fit.against(baseline)))


def coefficient_frame(
    analysis: Analysis, alpha: float, baseline: int | None = None, method: str = "wald"
) -> pd.DataFrame:
    """Return a row for each parameter, equation by equation."""
    fit = analysis.fit if baseline is None else analysis.fit.against(baseline)
    return pd.DataFrame(fit.parameters.keys | coefficient_columns(analysis, fit, alpha, method))


def coefficient_columns(
    analysis: Analysis, fit: Fit, alpha: float, method: str = "wald"
) -> dict[str, Array]:
    """`fit` is the analysis's, against any baseline."""
    columns = estimate(analysis, relevelled(fit.baseline), alpha, 0, method)
    for at, each in fit.parameters.extras:
        if each.is_ratio:  # its test and interval are made on its logarithm
            value, df = columns["estimate"][at], columns["df"][at]
            error = columns["std_error"][at] / value
            columns["statistic"][at] = statistic = np.log(value) / error
            columns["p_value"][at] = two_sided_p(statistic, df)
            ends = value * np.exp(critical_value(alpha, df) * error * np.array([-1, 1]))
        else:
            ends = np.clip([columns["conf_low"][at], columns["conf_high"][at]], *each.bounds)
        columns["conf_low"][at], columns["conf_high"][at] = ends
    return columns


def shown_figures(
    analysis: Analysis, columns: dict[str, Array] | None = None
) -> tuple[Array, Array]:
    """Return `params` and `bse`, flat. A fit that follows another program shows its figures, even
    those with no meaning."""
    fit = analysis.fit
    if fit.approximate:
        return fit.estimates, np.sqrt(delta_variances(fit.gradient, fit.covariance))
    columns = columns or estimate(analysis, relevelled(fit.baseline), 0.05)
    return columns["estimate"], columns["std_error"]


def parameter_covariance(analysis: Analysis) -> Array:
    """Return the covariance that goes with `shown_figures`."""
    fit, errors = analysis.fit, shown_figures(analysis)[1]
    variance = ModelBased() if fit.approximate else analysis.variance
    matrix = variance.covariance(analysis, relevelled(fit.baseline))[1]
    lost = np.flatnonzero(~np.isfinite(errors))
    matrix[lost] = matrix[:, lost] = np.nan
    matrix[lost, lost] = errors[lost]
    return matrix


def centred_coefficients(fit: Fit) -> Array:
    """Return the K x p coefficients less their mean over the classes."""
    values = np.insert(fit.estimates.reshape(fit.n_classes - 1, -1), fit.baseline, 0, axis=0)
    centred = values - values.mean(axis=0)
    if fit.approximate:
        return centred
    centred[:, fit.unidentified.reshape(fit.n_classes - 1, -1).any(axis=0)] = np.nan
    if fit.is_separated:
        centring = np.delete(np.eye(fit.n_classes) - 1 / fit.n_classes, fit.baseline, axis=1)
        status = fit.status_of(np.kron(centring, np.eye(values.shape[1])))
        centred[status.reshape(centred.shape) == Status.SEPARATED] = np.nan
    return centred


def tidy(analysis: Analysis, alpha: float, exponentiate: bool, method: str) -> pd.DataFrame:
    """Return the coefficients. As in broom, `std_error` stays on the log scale beside ratios."""
    check_choice("method", method, ["wald", "profile", "percentile"])
    frame = coefficient_frame(analysis, alpha, method=method)
    if method == "profile":
        analysis.require_likelihood_ratios("A profile interval")
        analysis.fit.require("profile intervals", "A profile interval")
        frame[["conf_low", "conf_high"]] = profile_intervals(
            analysis.refits(),
            float(critical_value(alpha, analysis.variance.df)) * analysis.variance.dispersion**0.5,
        )
    return exponentiated(frame) if exponentiate else frame


def pairwise(analysis: Analysis, adjust: str | None, alpha: float) -> pd.DataFrame:
    """Compare every pair of outcomes, adjusting p-values within each term."""
    multiplicity.check_method(adjust)
    spec, frames = analysis.spec, []
    for baseline in range(len(spec.classes) - 1):
        later = coefficient_frame(analysis, alpha, baseline)[baseline * len(spec.design.names) :]
        later.insert(1, "baseline", spec.labels[[baseline]].repeat(len(later)))
        frames.append(later)
    frame = pd.concat(frames, ignore_index=True)
    return multiplicity.adjusted(frame, frame["term"].tolist(), adjust, alpha)
