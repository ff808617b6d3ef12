"""From a plain fit, which has found any aliasing and separation, on to one with a mixing."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from multinomial.data.sample import Sample
from multinomial.errors import MultinomialError, listing, quoted
from multinomial.fitting import random_effects
from multinomial.fitting.fit import Fit
from multinomial.fitting.latent_classes import best_peak, latent_classes
from multinomial.fitting.separation.detection import drift
from multinomial.fitting.unit_search import Peak, UnitSearch
from multinomial.fitting.units import UnitRows, cluster_of_groups
from multinomial.models.likelihood import Likelihood
from multinomial.models.mixing import Mixing
from multinomial.models.model import Model
from multinomial.models.nests import Nests
from multinomial.models.penalties import Ridge
from multinomial.models.status import Status
from multinomial.models.structures import design_columns
from multinomial.numerics.solution import Solution


def with_mixing(plain: Fit, sample: Sample, likelihood: Likelihood, near: Fit | None = None) -> Fit:
    """`near` is a similar model's fit, to start from."""
    rows, predictor, limit = UnitRows(plain, sample), plain.model.predictor, plain.solution.limit
    cluster_of_groups(sample, rows.groups)
    moving = np.eye(predictor.size) if limit is None else linalg.null_space(limit.null.T)
    strength, asked = plain.model.penalty.strength, plain.settings.structure.mixing

    def search(mixing: Mixing) -> UnitSearch:
        penalty = predictor.ridge(strength) if strength else None
        return UnitSearch(rows.batches(mixing), plain.model.family, moving, penalty)

    distributions = asked.distributions(sample, plain.parameters)
    if limit is not None and not asked.suits_separation:
        raise MultinomialError(
            "The data are separated, so "
            f"{listing(plain.parameters.naming(plain.status == Status.SEPARATED))} has no finite "
            "estimate. Take it out, or merge its levels. The conditional logit says more."
        )
    if asked.latent_classes:
        columns = np.array(design_columns(sample, asked.membership), int)
        classes = latent_classes(plain, rows, asked.latent_classes, columns)
        peak = best_peak(search(classes), classes, plain, rows)
    elif (nests := asked.nests_of(sample.classes)) is not None:
        peak = _nested_peak(search(nests), nests, plain)
    elif distributions or not asked:
        mixing, starts = (
            random_effects.random_coefficients(plain, rows, distributions)
            if asked
            else random_effects.random_effects(plain, sample, rows, near)
        )
        peak = random_effects.accurate_peak(search(mixing), mixing, starts, plain)
    else:
        return plain  # a refit has lost all that was random or nested
    fit = _fit_at(peak, plain, likelihood)
    random_effects.check_signs(fit, distributions)
    return fit


def _nested_peak(search: UnitSearch, nests: Nests, plain: Fit) -> Peak:
    peak = search.climb(nests, np.append(plain.solution.theta, np.ones(nests.size)), 1e-12)
    scales = nests.own(peak.theta)
    if not peak.converged:
        worst = np.abs(np.log(scales)).argmax()
        raise MultinomialError(
            f"The scale of nest {nests.names[worst]!r} has no estimate: it runs off to "
            f"{'0' if scales[worst] < 1 else 'infinity'}. Try other nests, or none."
        )
    if peak.root.shape[1] < len(peak.theta):
        raise MultinomialError(
            f"The data don't determine the scales of {quoted(nests.names)}. A nest needs a "
            "predictor that varies among its alternatives, and cases that have several of them."
        )
    return peak


def _fit_at(peak: Peak, plain: Fit, likelihood: Likelihood) -> Fit:
    predictor, penalty, limit = plain.model.predictor, plain.model.penalty, plain.solution.limit
    root, own, count = peak.root, peak.theta[: predictor.size], peak.mixing.size
    history = plain.solution.llf, peak.value
    solution = Solution(peak.theta, peak.value, peak.value, root @ root.T, history)
    if limit is not None:
        # Twice as far, so that no random effect brings a removed cell back.
        moved = np.pad(2 * drift(likelihood, limit, own), (0, count))
        solution = replace(solution, limit=limit.padded(count), drift=moved)
    if isinstance(penalty, Ridge):
        ridge, root = predictor.ridge(penalty.strength), root[: predictor.size]
        lost = np.vdot(root, ridge.matrix @ root)
        penalty = replace(penalty, effective_df=float(predictor.size - lost))
        solution = replace(solution, llf=peak.value + ridge.at(own)[0], covariance=None)
    model = Model(predictor, plain.model.family, peak.mixing, penalty)
    return replace(plain, model=model, solution=solution)
