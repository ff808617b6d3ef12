"""Maximum likelihood with random intercepts, and the choice of the number of points."""

from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy import linalg

from multinomial import limits
from multinomial.data.recipe import Chunk
from multinomial.data.sample import Sample
from multinomial.errors import MultinomialError, check_whole, quoted
from multinomial.estimators.options import FitOptions
from multinomial.estimators.quadrature_search import INSTEAD, POINTS, Search, is_within_limit
from multinomial.families.family import Family
from multinomial.families.grouped import GroupedLikelihood, batches
from multinomial.families.likelihood import Likelihood
from multinomial.families.parameters import Parameters
from multinomial.numerics import Array
from multinomial.numerics.covariance import Covariance
from multinomial.numerics.rows import Block, join
from multinomial.numerics.solution import RandomIntercepts, Solution
from multinomial.separation.detection import drift


def check_size(sample: Sample, options: FitOptions) -> None:
    if options.points is not None:
        check_whole("points", options.points, most=POINTS[-1])
    one_dimension = options.kind is not None or options.re_covariance == "shared"
    if len(sample.classes) > limits.RANDOM_CLASSES and not one_dimension:
        raise MultinomialError(
            f"Random intercepts take up to {limits.RANDOM_CLASSES} classes, and the outcome has "
            f'{len(sample.classes)}. re_covariance="shared" takes any number. {INSTEAD}'
        )


def _rows_and_groups(sample: Sample, solution: Solution) -> tuple[Block, Array]:
    def working(chunk: Chunk) -> list[tuple[Block, Array | None]]:
        block = sample.recipe.block(chunk)
        block = replace(block, x=solution.basis.apply(block.x))
        limited = block if solution.limit is None else solution.limit.applied(block)
        return [(limited, chunk.units.clusters)]

    blocks, groups = zip(*sample.chunks(collapse=False).sum(working), strict=True)
    return join(blocks), np.concatenate(groups)


def grouped_likelihood(
    sample: Sample, solution: Solution, family: type[Family], dimensions: int
) -> GroupedLikelihood:
    return GroupedLikelihood(batches(*_rows_and_groups(sample, solution), dimensions), family)


def _check_classes_meet(
    sample: Sample, block: Block, groups: Array, plain: Solution, ordered: bool
) -> None:
    """Refuse data in which the intercepts' variance is infinite, or has nothing to estimate it."""
    from scipy.sparse import csgraph

    name, classes = sample.formula.group, np.array(sample.classes, object)
    totals = np.array([np.bincount(groups, counts) for counts in block.counts])
    if totals.sum(axis=0).max() <= 1:
        raise MultinomialError(
            f"Each {name} has one row, so a random intercept can't be estimated."
        )
    n_sets, sets = csgraph.connected_components((totals @ totals.T) > 0)
    if n_sets == len(classes) or (n_sets > 1 and not ordered):
        apart = classes[sets == np.bincount(sets).argmin()]
        raise MultinomialError(
            f"The data are separated by {name}: none that has {quoted(apart)} has another "
            "class, so "
            f"the variance is infinite. {INSTEAD}"
        )
    if plain.limit is not None:
        possible = ~plain.limit.removed(block)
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
    if parameters.is_ordered:
        loadings = np.append(0, linalg.solve(parameters.equations[:, 1:], np.ones(size)))[:, None]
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


def fit_random_intercepts(
    sample: Sample,
    parameters: Parameters,
    options: FitOptions,
    likelihood: Likelihood,
    plain: Solution,
    near: RandomIntercepts | None = None,
) -> Solution:
    """Go on from the `plain` fit, which has found any separation. `near` is a similar model's."""
    basis, structure = plain.basis, options.re_covariance or "unstructured"
    block, groups = _rows_and_groups(sample, plain)
    _check_classes_meet(sample, block, groups, plain, parameters.is_ordered)
    scores = likelihood.family(block.linear(plain.working)).scores(block.counts, block.totals)
    residuals = np.array([np.bincount(groups, each) for each in scores])
    directions, starts = _directions_and_starts(structure, parameters, residuals)
    n_equations, dimensions = len(scores), directions.shape[2]
    if near is not None:
        starts = [near.loadings, *starts] if len(starts) > 1 else [near.loadings]

    held = likelihood.holding(None if plain.limit is None else plain.limit.null)
    moving = np.eye(likelihood.size) if held is None else linalg.null_space(held.T)
    grouped = GroupedLikelihood(batches(block, groups, dimensions), likelihood.family)
    turns = structure == "unstructured" and dimensions > 1
    search = Search(grouped, moving, dimensions, None if turns else directions[:, 1:])
    start = search.best_start(
        [np.hstack([plain.working.reshape(n_equations, -1), each[1:]]) for each in starts]
    )
    if options.points is None:
        peak = search.accurate_peak(start)
    elif not is_within_limit(options.points, dimensions):
        raise MultinomialError(f"points={options.points} is too many in {dimensions} dimensions.")
    elif not (peak := search.climb(start, options.points)).converged:
        raise MultinomialError("The fit did not converge with so few points. Leave points out.")

    # At a boundary some turns of the loadings change nothing, and they get no variance.
    sizes, axes = linalg.eigh(peak.information)
    kept = sizes > 1e-9 * sizes[-1]
    root = linalg.block_diag(moving, np.eye(len(directions))) @ axes[:, kept] / np.sqrt(sizes[kept])
    covariance, working = root @ root.T, peak.coef[:, : basis.width].ravel()
    loadings = np.vstack([np.zeros(dimensions), peak.coef[:, basis.width :]])
    directions = np.pad(peak.directions, [(0, 0), (1, 0), (0, 0)])
    return replace(
        plain,
        coef=basis.to_raw(working),
        working=working,
        llf=peak.value,
        objective=peak.value,
        covariance=Covariance(covariance[: len(working), : len(working)], basis.transform),
        history=(plain.llf, peak.value),
        # Twice as far, so that no random intercept brings a removed cell back.
        drift=0.0
        if plain.limit is None
        else 2 * basis.to_raw(drift(likelihood, plain.limit, working)),
        random=RandomIntercepts(
            structure, loadings, directions, covariance, peak.n_points, plain.llf
        ),
    )
