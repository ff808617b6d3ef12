"""What each person's choices reveal of their coefficients, or of their latent class."""

from typing import Any

import numpy as np
import pandas as pd

from multinomial.fitting.units import by_unit
from multinomial.inference.analysis import Analysis
from multinomial.inference.variance_components import group_labels
from multinomial.models.mixed_parameters import class_name
from multinomial.models.status import Status
from multinomial.numerics import Array


def _people(analysis: Analysis) -> pd.Index:
    return group_labels(analysis).rename(analysis.spec.formula.group)


def memberships(analysis: Analysis) -> pd.DataFrame:
    [found] = by_unit(analysis.fit, analysis.sample, lambda people: (people.posterior,))
    return pd.DataFrame(found, _people(analysis), list(map(class_name, range(found.shape[1]))))


def _moments(analysis: Analysis) -> Array:
    """Return the posterior means and variances, by person and by parameter of the predictor."""
    fit, mixing = analysis.fit, analysis.fit.model.mixing
    size = len(fit.model.predictor.aliased)
    own = np.where(fit.status < Status.SEPARATED, fit.estimates, np.nan)[: size * mixing.n_copies]
    given = own.reshape(-1, size), fit.model.predictor.parameters.names
    return np.array(by_unit(fit, analysis.sample, lambda part: mixing.tastes(part, *given)))


def person_coefficients(analysis: Analysis) -> pd.DataFrame:
    means, variances = np.array([_moments(copy) for copy in analysis.copies]).swapaxes(0, 1)
    spread = np.sqrt(variances.mean(axis=0) + means.var(axis=0))
    names, people = analysis.fit.model.predictor.parameters.names, _people(analysis)
    varies: Any = np.flatnonzero(~np.isnan(spread).all(axis=0))
    return pd.DataFrame(
        {
            "person": people.repeat(len(varies)),
            "term": np.tile(np.array(names)[varies], len(people)),
            "estimate": means.mean(axis=0)[:, varies].ravel(),
            "sd": spread[:, varies].ravel(),
        }
    )
