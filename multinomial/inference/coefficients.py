"""The fit's parameters, with their tests and intervals."""

import numpy as np
import pandas as pd

from multinomial.errors import check_choice
from multinomial.estimators.fit import Fit
from multinomial.inference import multiplicity
from multinomial.inference.analysis import Analysis, Estimand, Linear
from multinomial.inference.intervals import estimate
from multinomial.inference.profile import profile_intervals
from multinomial.inference.quantities import parameters_of
from multinomial.inference.variances.delta import ModelBased
from multinomial.numerics import Array


def relevelled(baseline: int) -> Estimand:
    return Linear(lambda analysis: parameters_of(analysis.fit.against(baseline)))


def coefficient_frame(
    analysis: Analysis, alpha: float, baseline: int | None = None, method: str = "wald"
) -> pd.DataFrame:
    """Return a row for each parameter, equation by equation."""
    fit = analysis.fit if baseline is None else analysis.fit.against(baseline)
    return pd.DataFrame(
        fit.parameters.keys | estimate(analysis, relevelled(fit.baseline), alpha, 0, method)
    )


def shown_figures(analysis: Analysis) -> tuple[Array, Array]:
    """Return `params` and `bse`, flat. An approximate fit shows even those with no meaning."""
    if not analysis.fit.approximate:
        columns = estimate(analysis, relevelled(analysis.fit.baseline), 0.05)
        return columns["estimate"], columns["std_error"]
    spread = ModelBased().spread(analysis, relevelled(analysis.fit.baseline))
    return spread.quantity.values, np.sqrt(spread.variances)


def centred_coefficients(fit: Fit) -> Array:
    """Return the K x p coefficients less their mean over the classes."""
    fit.require_unordered("softmax_params")
    centring = np.eye(fit.n_classes) - 1 / fit.n_classes
    weights = centring @ fit.solution.coef
    if not fit.approximate:
        weights[fit.solution.diverges(centring) | fit.unidentified_columns] = np.nan
    return weights


def tidy(analysis: Analysis, alpha: float, exponentiate: bool, method: str) -> pd.DataFrame:
    """Return the coefficients. As in broom, `std_error` stays on the log scale beside ratios."""
    check_choice("method", method, ["wald", "profile", "percentile"])
    frame = coefficient_frame(analysis, alpha, method=method)
    if method == "profile":
        frame[["conf_low", "conf_high"]] = profile_intervals(analysis, alpha)
    if not exponentiate:
        return frame
    with np.errstate(over="ignore"):
        return frame.assign(**{n: np.exp(frame[n]) for n in ("estimate", "conf_low", "conf_high")})


def pairwise(analysis: Analysis, adjust: str | None, alpha: float) -> pd.DataFrame:
    """Compare every pair of outcomes, adjusting p-values within each term."""
    analysis.fit.require_unordered("pairwise")
    multiplicity.check_method(adjust)
    spec, frames = analysis.spec, []
    for baseline in range(len(spec.classes) - 1):
        later = coefficient_frame(analysis, alpha, baseline)[baseline * len(spec.design.names) :]
        later.insert(1, "baseline", spec.labels[[baseline]].repeat(len(later)))
        frames.append(later)
    frame = pd.concat(frames, ignore_index=True)
    return multiplicity.adjusted(frame, frame["term"].tolist(), adjust)
