"""Updating a model for new rows: its linear predictors η_k become a_k + b η_k."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from multinomial.data.sample import Rows
from multinomial.data.sources.imputed import copies_in
from multinomial.effects.derived import derived_columns
from multinomial.effects.predictions import new_rows, predict
from multinomial.effects.ranges import fitted_ranges
from multinomial.errors import MultinomialError, counted, quoted
from multinomial.fitting.fit import Fit
from multinomial.fitting.maximum_likelihood import maximum_likelihood
from multinomial.inference.analysis import Analysis
from multinomial.inference.variances.delta import Shrunk
from multinomial.models.penalties import is_finite_number
from multinomial.numerics import Array
from multinomial.numerics.solution import Solution
from multinomial.validation.calibration import recalibration_likelihood
from multinomial.validation.evaluation import complete_rows, observed_counts

WITHOUT_ROWS = (
    "This needs the fitted rows, and a recalibrated fit has none: its slopes and intercepts come "
    "from different fits. Give predict or evaluate some data, or ask the original fit."
)


def require_finite(analysis: Analysis, what: str) -> None:
    if any(copy.fit.is_separated for copy in analysis.copies):
        raise MultinomialError(
            f"{what} needs finite coefficients, but the data are separated. Merge the sparse "
            'levels, or fit with ridge= or method="firth".'
        )


def _slope_of(shrinkage: Any) -> float:
    """Read a number, or the corrected calibration slope in a frame from `validate`."""
    if isinstance(shrinkage, pd.DataFrame) and "corrected" in shrinkage:
        shrinkage = float(shrinkage["corrected"].get("calibration_slope", np.nan))
        if not shrinkage > 0:
            raise MultinomialError(
                "This validation has no corrected calibration slope above 0, as for a model with "
                "little signal, so it gives no shrinkage."
            )
    if not is_finite_number(shrinkage) or shrinkage <= 0:
        raise MultinomialError(
            "shrinkage must be a number above 0, such as 0.9, or the frame from validate(), not "
            f"{shrinkage if np.isscalar(shrinkage) else type(shrinkage).__name__!r}."
        )
    return float(shrinkage)


def _plain_fit(analysis: Analysis) -> Fit:
    """Return one fit with the pooled coefficients, free of constraints that an update may break."""
    fit = analysis.fit
    predictor, theta = fit.model.predictor, fit.solution.theta
    models = np.array([copy.fit.coefficients for copy in analysis.copies])
    if fit.parameters.constraints or np.ptp(models, axis=0).any():
        free: Any = getattr(predictor, "inner", predictor)
        predictor = replace(free, parameters=replace(fit.parameters, constraints=()))
        theta = free.reduce(free.basis.to_working(models.mean(axis=0)[1:].T).T)
    return Fit(
        fit.spec,
        fit.settings.with_structure(replace(fit.settings.structure, constraints=())),
        replace(fit.model, predictor=predictor),
        Solution(theta, np.nan, np.nan, None, ()),
    )


def _rows_of(analysis: Analysis, fit: Fit, data: Any) -> list[Array]:
    """Return the K x n counts, linear predictors and offsets. Imputed copies stand side by side."""
    sources = [(analysis, copy) for copy in copies_in(data, analysis.spec)]
    if data is None:
        analysis.sample.require_local("Recalibration on the fitted rows")
        sources = [(copy, None) for copy in analysis.copies]

    def parts(x: Any, offset: Array | None) -> Array:
        linear = fit.at(x, None).fixed_part
        return np.array([linear, 0 * linear if offset is None else offset])

    found = []
    for own, copy in sources:
        counts = observed_counts(own.spec, own.rows, copy)
        usable = complete_rows(counts, predict(own, copy, "probs").to_numpy().T)
        values = np.array([counts / len(sources), *new_rows(own, copy, "recalibrate").apply(parts)])
        found.append(values[..., usable & counts.any(axis=0)])
    sampled = analysis.spec.recipe.groups.sampling_weights
    counts, linear, offset = np.concatenate(found, axis=-1)
    if sampled and counts.any():  # to a mean of 1, so that the counts add up to the people
        counts = counts * counts.shape[1] / len(sources) / counts.sum()
    return [counts, linear, offset]


def _estimated(
    fit: Fit, counts: Array, linear: Array, offset: Array, slope: float | None
) -> tuple[Array, float]:
    """Return the a_k, and b unless it is given as `slope`."""
    if len(absent := fit.spec.labels[~counts.any(axis=1)]):
        raise MultinomialError(
            f"The data have no row of class {quoted(absent)}, so its intercept can't be estimated."
        )
    if slope is not None:
        features, offset = np.empty((0, *linear.shape)), offset + slope * linear
    elif np.ptp(linear, axis=1).max() > 1e-10:
        features = linear[None]
    else:
        raise MultinomialError("The predictions are the same in every row, so they have no slope.")
    likelihood = recalibration_likelihood(features, offset, counts, fit.model.family)
    start = np.append(np.ones(len(features)), np.zeros(len(counts) - 1))
    optimum, limit = maximum_likelihood(likelihood, start)
    if limit is not None:
        raise MultinomialError(
            "The predictions separate the classes in these data, so the slope is infinite. Use "
            "more rows, or update only the intercepts."
        )
    slope = float(optimum.coef[0]) if slope is None else slope
    if slope <= 0:
        raise MultinomialError(
            f"The calibration slope in these data is {slope:.3g}, so the model doesn't tell their "
            "classes apart. Check their coding, or fit a new model."
        )
    return optimum.coef[len(features) :], slope


def recalibrated(
    analysis: Analysis, data: Any, slopes: bool, shrinkage: Any, rows: Rows
) -> Analysis:
    """Return the updated analysis, which has the stand-in `rows`."""
    if not isinstance(slopes, bool | np.bool_):
        raise MultinomialError(
            f"slopes must be True or False, not {slopes!r}. A factor goes in shrinkage=."
        )
    if slopes and shrinkage is not None:
        raise MultinomialError("Give slopes=True or shrinkage, not both: each sets the slopes.")
    is_validation = isinstance(data, pd.DataFrame) and data.index.name == "score"
    if shrinkage is None and (data is None or (is_validation and "corrected" in data)):
        raise MultinomialError(
            "recalibrate needs new data with their outcomes, or shrinkage=fit.validate()."
        )
    given = None if slopes else 1.0 if shrinkage is None else _slope_of(shrinkage)
    require_finite(analysis, "recalibrate")
    if analysis.spec.intercept_at is None:
        raise MultinomialError("recalibrate needs a model with an intercept.")
    fit = _plain_fit(analysis)
    counts, linear, offset = _rows_of(analysis, fit, data)
    intercepts, slope = _estimated(fit, counts, linear, offset, given)
    theta = slope * fit.solution.theta + fit.model.predictor.start(intercepts)

    notes = list(analysis.fit.notes) * analysis.fit.recalibrated
    if analysis.spec.copies > 1:
        notes.append(f"Pooled over {analysis.spec.copies} imputations.")
    where = "the fitted rows" if data is None else counted(round(counts.sum()), "new observation")
    how = f"the slopes were multiplied by {slope:.3f}, and " * (slopes or shrinkage is not None)
    notes.append(f"Recalibrated on {where}: {how}the intercepts were estimated again.")
    statistics: dict[str, Any] = {"n_parameters": np.nan, "separation": None}
    for compute in (fitted_ranges, derived_columns):
        with suppress(MultinomialError):  # the fit was stored with neither these nor its rows
            statistics[compute.__name__] = compute(analysis)
    solution = replace(fit.solution, theta=theta)
    fit = replace(fit, spec=rows.spec, solution=solution, notes=tuple(notes), recalibrated=True)
    return Analysis(fit, Shrunk("none", False), rows, statistics)
