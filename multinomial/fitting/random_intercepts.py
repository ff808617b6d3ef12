"""Maximum likelihood with random intercepts, and the choice of the number of points."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from scipy import linalg

from multinomial import limits
from multinomial.data.sample import Sample
from multinomial.errors import MultinomialError, check_whole, quoted
from multinomial.fitting.fit import Fit
from multinomial.fitting.quadrature_search import (
    INSTEAD,
    POINTS,
    QuadratureSearch,
    ShrunkGroups,
    is_within_limit,
)
from multinomial.fitting.separation.detection import drift
from multinomial.fitting.settings import Settings
from multinomial.formula.values import as_factor
from multinomial.models.likelihood import Likelihood, limited_block
from multinomial.models.mixing import RandomIntercepts
from multinomial.models.model import Model
from multinomial.models.parameters import OrdinalParameters, Parameters
from multinomial.models.penalties import Ridge
from multinomial.models.random_likelihood import GroupedLikelihood, embedding, group_batches
from multinomial.models.structures import Ordinal
from multinomial.numerics import Array
from multinomial.numerics.rows import Block, join
from multinomial.numerics.solution import Solution


def check_size(sample: Sample, settings: Settings) -> None:
    if settings.solver.points is not None:
        check_whole("points", settings.solver.points, most=POINTS[-1])
    one_dimension = (
        isinstance(settings.structure, Ordinal) or settings.model.re_covariance == "shared"
    )
    if len(sample.classes) > limits.RANDOM_CLASSES and not one_dimension:
        raise MultinomialError(
            f"Random intercepts take up to {limits.RANDOM_CLASSES} classes, and the outcome has "
            f'{len(sample.classes)}. re_covariance="shared" takes any number. {INSTEAD}'
        )


def group_codes(sample: Sample) -> tuple[Array, Array]:
    """Return the codes of the groups that have fitted rows, and each row's number among those."""
    name = sample.recipe.groups.group_column
    codes = sample.by_row(
        lambda chunk: as_factor(chunk.table.columns[name]).codes, "A random intercept"
    )
    if codes.min() < 0:
        raise MultinomialError(f"{sample.formula.group} is missing in some fitted rows.")
    return np.unique(codes, return_inverse=True)


def _working_rows(fit: Fit, sample: Sample) -> Block:
    """Return all the rows of the limiting model."""
    predictor, family = fit.model.predictor, fit.model.family
    rows = sample.blocks(collapse=False).map(predictor.working)
    return join(
        rows.sum(lambda block: [limited_block(predictor, family, fit.solution.limit, block)])
    )


def cluster_of_groups(sample: Sample, groups: Array) -> Array:
    """Return each group's cluster, refusing a group that is in several."""
    clusters = sample.by_row(lambda chunk: np.asarray(chunk.units.clusters), "A random intercept")
    found = np.zeros(groups.max() + 1, int)
    found[groups] = clusters
    if (found[groups] != clusters).any():
        raise MultinomialError(
            f"Some {sample.formula.group} is in more than one cluster. Each group of the random "
            "intercepts must lie within a cluster."
        )
    return found


def grouped_likelihood(fit: Fit, sample: Sample) -> tuple[GroupedLikelihood, Array]:
    """Return a fit's likelihood of groups, and its coefficients there."""
    model: Any = fit.model
    loadings = model.mixing.loadings(model.of_mixing(fit.solution.theta))
    rows = group_batches(_working_rows(fit, sample), group_codes(sample)[1], loadings.shape[1])
    coef = np.hstack([model.predictor.expand(fit.solution.theta), loadings[1:]])
    return GroupedLikelihood(rows, model.family), coef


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


def _directions_and_starts(
    structure: str, parameters: Parameters, residuals: Array
) -> tuple[Array, list[Array]]:
    """Return the d x K x q ways in which the loadings may change, and K x q loadings to start
    at."""
    size = len(parameters.classes) - 1
    units = np.eye(size + 1)
    if isinstance(parameters, OrdinalParameters):
        loadings = parameters.shared_move[:, None]
        return loadings[None], [loadings]
    if structure == "independent":
        own = units[parameters.others] - units[parameters.others, :1]
        return own[:, :, None] * np.eye(size)[:, None], [own.T]
    if structure == "shared" and size > 1:
        # It may have several peaks. These starts don't depend on the order of the classes: the
        # ways in which groups' residuals vary most, each class alone and, if few, each pair.
        everyone = np.vstack([-residuals.sum(axis=0), residuals])
        starts = [*linalg.eigh(everyone @ everyone.T)[1].T[1:][-3:], *units]
        starts += [a + sign * b for a, b in combinations(units, 2) for sign in (1, -1) if size < 6]
        return units[1:, :, None], [((each - each[0]) / np.ptp(each))[:, None] for each in starts]
    rows, columns = np.tril_indices(size)
    start = np.vstack([np.zeros(size), linalg.cholesky((1 + np.eye(size)) / 2, lower=True)])
    return units[rows + 1, :, None] * np.eye(size)[columns, None], [start]


def with_random_intercepts(
    plain: Fit, sample: Sample, likelihood: Likelihood, near: Array | None = None
) -> Fit:
    """Go on from the `plain` fit, which has found any separation. `near` is a similar model's
    loadings."""
    predictor: Any = plain.model.predictor
    family, limit, points = plain.model.family, plain.solution.limit, plain.settings.solver.points
    structure = plain.settings.model.re_covariance or "unstructured"
    block, groups = _working_rows(plain, sample), group_codes(sample)[1]
    _check_classes_meet(sample, block, groups, plain)
    cluster_of_groups(sample, groups)
    scores = likelihood.fitted(block, plain.solution.theta).scores(block.counts, block.totals)
    residuals = np.array([np.bincount(groups, each) for each in scores])
    directions, starts = _directions_and_starts(structure, plain.parameters, residuals)
    dimensions, strength = directions.shape[2], plain.model.penalty.strength
    if near is not None:
        starts = [near, *starts] if len(starts) > 1 else [near]
    moving = np.eye(predictor.size) if limit is None else linalg.null_space(limit.null.T).T
    objective: Any = GroupedLikelihood(group_batches(block, groups, dimensions), family)
    if strength:
        to_flat = embedding(predictor.expand(moving), directions[:0, 1:])
        objective = ShrunkGroups(objective, predictor.ridge(strength), to_flat)
    rotates = structure == "unstructured" and dimensions > 1
    search = QuadratureSearch(
        objective, predictor.expand(moving), dimensions, None if rotates else directions[:, 1:]
    )
    working = predictor.expand(plain.solution.theta)
    start = search.best_start([np.hstack([working, each[1:]]) for each in starts])
    if points is None:
        peak = search.accurate_peak(start)
    elif not is_within_limit(points, dimensions):
        raise MultinomialError(f"points={points} is too many in {dimensions} dimensions.")
    elif not (peak := search.climb(start, points)).converged:
        raise MultinomialError("The fit did not converge with so few points. Leave points out.")
    # With a singular covariance, some rotations of the loadings leave the likelihood unchanged.
    # So use the pseudo-inverse of the information.
    sizes, axes = linalg.eigh(peak.information)
    kept, count = sizes > 1e-9 * sizes[-1], len(directions)
    root = linalg.block_diag(moving.T, np.eye(count)) @ axes[:, kept] / np.sqrt(sizes[kept])
    slopes = predictor.reduce(peak.coef[:, :-dimensions])
    theta = np.append(slopes, amounts_of(peak.directions, peak.coef[:, -dimensions:]))
    history, penalty = (plain.solution.llf, peak.value), plain.model.penalty
    solution = Solution(theta, peak.value, peak.value, root @ root.T, history)
    if limit is not None:
        # Twice as far, so that no random intercept brings a removed cell back.
        moved = np.pad(2 * drift(likelihood, limit, slopes), (0, count))
        solution = replace(solution, limit=limit.padded(count), drift=moved)
    if isinstance(penalty, Ridge):
        own = root[: predictor.size]
        lost = np.vdot(own, objective.penalty.matrix @ own)
        penalty = replace(penalty, effective_df=float(predictor.size - lost))
        solution = replace(
            solution, llf=peak.value + objective.penalty.at(slopes)[0], covariance=None
        )
    mixing = RandomIntercepts(
        str(sample.formula.group),
        int(groups.max()) + 1,
        structure,
        np.pad(peak.directions, [(0, 0), (1, 0), (0, 0)]),
        peak.n_points,
        plain.solution.llf,
    )
    return replace(plain, model=Model(predictor, family, mixing, penalty), solution=solution)


def amounts_of(directions: Array, loadings: Array) -> Array:
    """Write some loadings as a sum of directions."""
    return linalg.lstsq(directions.reshape(len(directions), -1).T, loadings.ravel())[0]
