"""Random intercepts and slopes, and a choice model's random coefficients: their starts, and
which way to integrate over them."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from scipy import linalg

from multinomial import limits
from multinomial.data.sample import Sample
from multinomial.errors import MultinomialError, check_whole, quoted
from multinomial.fitting import integration
from multinomial.fitting.fit import Fit
from multinomial.fitting.integration import INSTEAD, POINTS
from multinomial.fitting.unit_search import Peak, UnitSearch
from multinomial.fitting.units import UnitRows
from multinomial.models.effects import CONSTANT, Effects
from multinomial.models.normal_effects import NormalEffects
from multinomial.models.ordinal_parameters import OrdinalParameters
from multinomial.models.parameters import ALL, Parameters
from multinomial.models.random_coefficients import RandomCoefficients
from multinomial.models.random_likelihood import Rule
from multinomial.models.status import Status
from multinomial.models.structures import design_columns
from multinomial.numerics import Array
from multinomial.numerics.rows import Block

# Up to so many dimensions, quadrature is tried first. Intercepts make its points far cheaper.
_QUADRATURE, _QUADRATURE_OF_INTERCEPTS = 2, 5


def _check_classes_meet(sample: Sample, block: Block, groups: Array, plain: Fit) -> None:
    """Refuse data in which the intercepts' variance is infinite, or has nothing to estimate it."""
    from scipy.sparse import csgraph

    name, classes = sample.formula.group, np.array(sample.classes, object)
    totals = np.array([np.bincount(groups, counts) for counts in block.counts])
    if totals.sum(axis=0).max() <= 1:
        raise MultinomialError(
            f"Each {name} has one row, so a random intercept can't be estimated."
        )
    n_sets, sets = csgraph.connected_components((totals @ totals.T) > 0)
    if n_sets == len(classes) or (
        n_sets > 1 and not isinstance(plain.parameters, OrdinalParameters)
    ):
        apart = classes[sets == np.bincount(sets).argmin()]
        raise MultinomialError(
            f"The data are separated by {name}: none that has {quoted(apart)} has another "
            "class, so "
            f"the variance is infinite. {INSTEAD}"
        )
    if (limit := plain.solution.limit) is not None:
        along = plain.model.predictor.change(block.x, limit.direction)
        possible = ~plain.model.family.removed(along, None)
        if len(alone := classes[~(possible & (possible.sum(axis=0) > 1)).any(axis=1)]):
            raise MultinomialError(
                f"The data are separated: the predictors tell {quoted(alone)} from every other "
                "class without error, so nothing is left to estimate the random intercepts."
            )


def _directions(structure: str, size: int) -> Array:
    """Return the d x b x q ways in which loadings may change."""
    units = np.eye(size)
    if structure == "shared":
        return units[:, :, None]
    if size > limits.RANDOM_EFFECTS:
        raise MultinomialError(
            f"The model has {size} random effects for each group, and the limit is "
            f"{limits.RANDOM_EFFECTS}. Make fewer of them random or, for random intercepts, use "
            're_covariance="shared".'
        )
    rows, columns = np.tril_indices(size) if structure == "unstructured" else np.diag_indices(size)
    return units[rows, :, None] * units[columns, None]


def _shared_starts(plain: Fit, rows: UnitRows, patterns: Array) -> list[Array]:
    """One factor may have several peaks. These starts don't depend on the order of the classes:
    the ways in which groups' residuals vary most, each class alone and, if few, each pair."""
    block, units = rows.working, np.eye(plain.n_classes)
    fitted = plain.model.family(plain.model.predictor.linear(block, plain.solution.theta))
    scores = fitted.scores(block.counts, block.totals)
    residuals = np.array([np.bincount(rows.groups, each) for each in scores])
    everyone = np.vstack([-residuals.sum(axis=0), residuals])
    starts = [*linalg.eigh(everyone @ everyone.T)[1].T[1:][-3:], *units]
    starts += [a + sign * b for a, b in combinations(units, 2) for sign in (1, -1) if len(a) < 7]
    return [(patterns @ (each - each[0]) / np.ptp(each))[:, None] for each in starts]


def patterns_of(parameters: Parameters, structure: str) -> Array:
    """Return how each equation's effect moves the classes. An ordinal model's equations share
    one."""
    if isinstance(parameters, OrdinalParameters):
        return parameters.shared_move[None]
    units = np.eye(len(parameters.classes))
    return units[parameters.others] if structure == "independent" else units[1:]


def _effects_of_rows(plain: Fit, sample: Sample, rows: UnitRows, structure: str) -> Effects:
    formula, patterns = sample.formula, patterns_of(plain.parameters, structure)
    slopes = np.array(design_columns(sample, formula.slopes), int)
    columns = np.array([CONSTANT] * formula.random_intercept + slopes.tolist())
    x, weights = rows.raw.x.by_cell(slopes)[:, 0], rows.raw.totals / rows.raw.totals.sum()
    # With any covariance allowed, the origin of a slope's column makes no difference.
    centres = x @ weights * (structure == "unstructured" and formula.random_intercept)
    scales = np.sqrt((x - centres[:, None]) ** 2 @ weights)
    _check_varying(plain, slopes, scales)
    if formula.slopes:
        _check_margins(sample)
        standard = [np.ones(x.shape[1])] * formula.random_intercept
        standard += list((x - centres[:, None]) / scales[:, None])
        _check_covariance(sample, np.array(standard), rows.groups, structure)
    centres, scales = (
        np.append([of_constant] * formula.random_intercept, own).repeat(len(patterns))
        for of_constant, own in ((0, centres), (1, scales))
    )
    effects = Effects.of(columns.repeat(len(patterns)), np.tile(patterns, (len(columns), 1)))
    return replace(effects, centres=centres, scales=scales)


def _check_margins(sample: Sample) -> None:
    """A factor's contrasts against a level that has no effect would make the fit depend on which
    level that is."""
    formula, variables = sample.formula, sample.design.variables
    for term in (each for each in sample.design.terms if formula.has_slope(each.variables)):
        for text, coding in zip(term.variables, term.codings, strict=True):
            margin = tuple(each for each in term.variables if each != text)
            has_margin = formula.has_slope(margin) if margin else formula.random_intercept
            if len(variables[text].levels or ()) > len(coding.suffixes) and not has_margin:
                raise MultinomialError(
                    f"The random slopes of {term.label} are differences between levels of {text}, "
                    f"so the bracket needs {':'.join(margin) or '1'} too."
                )


def _check_covariance(sample: Sample, z: Array, groups: Array, structure: str) -> None:
    """The data see a covariance S of the b x n columns Z only as each group's Z' S Z, whose squared
    norm is tr(S M S M) with M = Z Z'. No S may make all of those 0."""
    a, b = np.tril_indices(len(z)) if structure == "unstructured" else np.diag_indices(len(z))
    m = np.array([[np.bincount(groups, left * right) for right in z] for left in z])
    norms = np.einsum("ijg,ijg->ij", m[a][:, a], m[b][:, b])
    norms += np.einsum("ijg,ijg->ij", m[a][:, b], m[b][:, a])
    sizes = np.sqrt(norms.diagonal()).clip(1e-300)
    if np.linalg.matrix_rank(norms / np.outer(sizes, sizes), 1e-10) < len(a):
        raise MultinomialError(
            "The data don't determine the covariance of the random effects. A random slope needs "
            f"a term that varies within each {sample.formula.group}, and apart from the others."
        )


def _check_varying(plain: Fit, columns: Array, scales: Array) -> None:
    parameters = plain.parameters
    unknown = plain.model.predictor.aliased | (plain.status == Status.SEPARATED)
    if len(lost := columns[np.isin(columns, parameters.column_of[unknown]) | (scales == 0)]):
        raise MultinomialError(
            f"The slope of {quoted(parameters.columns[at] for at in lost)} can't be random, since "
            "the data don't determine it, or are separated by it. Take it out."
        )


def random_effects(
    plain: Fit, sample: Sample, rows: UnitRows, near: Fit | None
) -> tuple[NormalEffects, list[Array]]:
    """Return the mixing of a formula's `(1 + x | id)`, and some θ to start at."""
    structure = plain.settings.model.re_covariance or "unstructured"
    if structure == "shared" and sample.formula.slopes:
        raise MultinomialError('re_covariance="shared" is for random intercepts with no slopes.')
    _check_classes_meet(sample, rows.working, rows.groups, plain)
    effects = _effects_of_rows(plain, sample, rows, structure)
    size, each = len(effects.columns), np.count_nonzero(effects.columns == effects.columns[0])
    directions, starts = _directions(structure, size), [np.eye(size)]
    if structure == "shared" and size > 1:
        starts = _shared_starts(plain, rows, effects.patterns)
    elif structure == "unstructured":
        starts = [np.kron(np.eye(size // each), linalg.cholesky((1 + np.eye(each)) / 2).T)]
    given = rows.column, rows.n_groups, structure, effects, directions, Rule(0)
    mixing = NormalEffects(*given, plain.solution.llf)
    starts = [own * np.where(effects.columns == CONSTANT, 1, 0.5)[:, None] for own in starts]
    if near is not None:
        similar: Any = near.model.mixing
        mixing = replace(mixing, directions=similar.directions)
        starts = [similar.loadings(near.solution.theta), *starts * (len(starts) > 1)]
    return mixing, [mixing.with_loadings(plain.solution.theta, each) for each in starts]


def random_coefficients(
    plain: Fit, rows: UnitRows, distributions: dict[int, str]
) -> tuple[NormalEffects, list[Array]]:
    """The same for a choice model, given some parameters' distributions by their numbers."""
    parameters, numbers = plain.parameters, np.array(list(distributions))
    if plain.n_classes > limits.MIXED_ALTERNATIVES:
        raise MultinomialError(
            f"Random coefficients take up to {limits.MIXED_ALTERNATIVES} alternatives, and the "
            f"data have {plain.n_classes}."
        )
    owners = [parameters.keys["outcome"][at] for at in numbers]
    patterns = np.array([[own is ALL or own == k for k in parameters.classes] for own in owners])
    effects = Effects.of(
        parameters.column_of[numbers], 1.0 * (patterns[:, :1] if patterns.all() else patterns)
    )
    values = effects.values(rows.raw.x, len(rows.groups))
    scales = np.sqrt(np.average(np.ptp(values, axis=0) ** 2, 1, rows.raw.totals)) / 2
    _check_varying(plain, effects.columns, scales)
    is_normal = np.array(list(distributions.values())) == "normal"
    names = tuple(parameters.names[at] for at in numbers)
    effects = replace(effects, scales=scales, medians=np.where(is_normal, -1, numbers), names=names)
    structure = plain.settings.model.re_covariance or "independent"
    if structure == "shared":
        raise MultinomialError('Random coefficients are "independent" or "unstructured".')
    given = rows.column, rows.n_groups, structure, effects, _directions(structure, len(names))
    mixing = RandomCoefficients(*given, Rule(0), plain.solution.llf)
    return mixing, [mixing.with_loadings(plain.solution.theta, np.eye(len(names)) / 2)]


def check_signs(fit: Fit, distributions: dict[int, str]) -> None:
    for at, kind in distributions.items():
        if kind != "normal" and (fit.estimates[at] > 0) != (kind == "lognormal"):
            other = "-lognormal" if kind == "lognormal" else "lognormal"
            raise MultinomialError(
                f"{kind!r} gives everyone's {fit.parameters.names[at]} one sign, but the data "
                f'favour the other. Use "{other}" or "normal".'
            )


def accurate_peak(
    search: UnitSearch, mixing: NormalEffects, starts: list[Array], plain: Fit
) -> Peak:
    solver, theta, size = plain.settings.solver, starts[0], mixing.dimensions
    if len(starts) > 1:
        peaks = (integration.climb(search, mixing, each, Rule(11), 1e-3) for each in starts)
        theta = max(peaks, key=lambda peak: peak.value).theta
    if solver.points is not None:
        check_whole("points", solver.points, most=POINTS[-1])
        if not integration.is_within_limit(solver.points, size):
            raise MultinomialError(f"points={solver.points} is too many in {size} dimensions.")
        if not (peak := integration.climb(search, mixing, theta, Rule(solver.points))).converged:
            raise MultinomialError("The fit did not converge with so few points. Leave points out.")
        return peak
    most = _QUADRATURE_OF_INTERCEPTS if mixing.effects.are_constant else _QUADRATURE
    is_small = solver.draws is None and size <= most
    if is_small and (found := integration.by_quadrature(search, mixing, theta)) is not None:
        return found
    # Sobol's points are balanced in powers of 2.
    count = solver.draws and 1 << (solver.draws - 1).bit_length()
    peak = integration.by_draws(search, mixing, theta, plain.settings.seed or 0, count)
    return replace(peak, mixing=replace(peak.mixing, error=peak.height.noise**0.5))
