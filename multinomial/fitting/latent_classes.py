"""The best of many fits of a latent-class logit, whose likelihood has many peaks."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from multinomial import progress
from multinomial.errors import MultinomialError, quoted
from multinomial.fitting.fit import Fit
from multinomial.fitting.unit_search import Peak, UnitSearch, parts_of
from multinomial.fitting.units import UnitRows
from multinomial.models.latent_classes import LatentClasses
from multinomial.numerics import Array

_STARTS = 30
# Two starts reached the same peak if their log-likelihoods are this close.
_SAME = 0.01
# On working columns, so little information means a standard error of 100 in the log-odds.
_FLAT = 1e-4


def latent_classes(plain: Fit, rows: UnitRows, count: int, columns: Array) -> LatentClasses:
    """Return the mixing, with some columns of the design as the predictors of membership."""
    names, cells = [plain.parameters.columns[at] for at in columns], rows.raw.x.by_cell(columns)
    rows.check_constant(cells, [f"For membership, {name}" for name in names])
    x, weights = cells[:, 0], rows.raw.totals / rows.raw.totals.sum()
    centres = x @ weights
    scales = np.sqrt((x - centres[:, None]) ** 2 @ weights)
    varies = (cells == cells[:, :1]).all() and np.ptp(x, axis=1).all()
    if len(x) and (
        not varies or np.linalg.matrix_rank((x.T - centres) / scales, rtol=1e-7) < len(x)
    ):
        raise MultinomialError(
            f"The predictors of membership, {quoted(names)}, must have one value for each "
            f"{rows.column}, and none may be constant or follow from the others."
        )
    if rows.n_groups <= count:
        raise MultinomialError(f"{count} classes are too many for {rows.n_groups} people.")
    given = rows.column, rows.n_groups, count, plain.model.predictor.size
    return LatentClasses(*given, columns, tuple(names), centres, scales)


def _own_estimates(plain: Fit, rows: UnitRows) -> Array:
    """Return each person's step from the plain fit, shrunk as by one more average person."""
    predictor, block, by = plain.model.predictor, rows.working, (rows.groups, rows.n_groups)
    fitted = plain.model.family(predictor.linear(block, plain.solution.theta))
    scores = predictor.gradients_by(block.x, fitted.scores(block.counts, block.totals), *by)
    sizes = np.bincount(rows.groups, block.totals) / block.totals.sum()
    return scores @ plain.covariance / (sizes + sizes.mean())[:, None]


def best_peak(search: UnitSearch, mixing: LatentClasses, plain: Fit, rows: UnitRows) -> Peak:
    """Each start puts the classes at the estimates of some people, who are chosen at random."""
    settings, count, steps = plain.settings, mixing.n_copies, _own_estimates(plain, rows)
    generator, n_starts = (
        np.random.default_rng(settings.seed or 0),
        settings.solver.starts or _STARTS,
    )
    membership, peaks = np.zeros((count, 1 + len(mixing.predictors))), []
    with progress.task("Trying starts", settings.progress, "start", n_starts):
        for _ in range(n_starts):
            own = plain.solution.theta + steps[generator.choice(len(steps), count, replace=False)]
            peaks.append(search.climb(mixing, mixing.joined(own, membership), 1e-3))
            progress.advance("start")
    best = max(peaks, key=lambda peak: peak.value)
    best = search.climb(mixing, best.theta, 1e-9)
    totals = parts_of(search.batches, search.family, mixing, best.theta).sum(
        lambda people: people.batch.weights @ people.prior
    )
    peak = search.climb(*mixing.by_size(best.theta, totals / totals.sum()), 1e-9)
    sizes, axes = linalg.eigh(peak.height.information)
    own = mixing.split(peak.theta)[0]
    alike = np.abs(own[:, None] - own).max(axis=2) < 1e-3
    if not peak.converged or alike.sum() > count or (sizes < _FLAT).sum() >= mixing.n_each > 1:
        raise MultinomialError(
            f"The data don't determine {count} classes: in the best fit, two are alike, one is "
            "empty, or one's choices are predicted without error. Use fewer classes."
        )
    found = replace(
        peak.mixing,
        n_starts=n_starts,
        n_best=max(1, sum(each.value > peak.value - _SAME for each in peaks)),
        unbounded=axes[:, sizes < _FLAT] if sizes[0] < _FLAT else None,
    )
    kept = axes[:, sizes >= _FLAT]
    height = peak.height._replace(information=np.diag(sizes[sizes >= _FLAT]))
    return replace(peak, mixing=found, height=height, free=kept)
