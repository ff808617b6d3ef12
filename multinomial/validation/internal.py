"""Internal validation: how much a fit's scores on its own rows flatter it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import starmap, tee
from typing import Any

import numpy as np
import pandas as pd

from multinomial import limits, progress
from multinomial.data.folds import dealt
from multinomial.effects.predictions import confusion_counts, predict
from multinomial.errors import MultinomialError, check_whole, counted
from multinomial.formula.labels import label_text
from multinomial.inference.analysis import Analysis
from multinomial.inference.variances.bootstrap_jackknife import SamplingUnits
from multinomial.numerics import Array
from multinomial.selection.neighbours import Names
from multinomial.selection.stepwise import SEARCHED
from multinomial.validation.calibration import brier, common_slope
from multinomial.validation.discrimination import Discrimination
from multinomial.validation.evaluation import total_log_loss
from multinomial.validation.grouping import rows_by_group, shared_labels
from multinomial.validation.procedure import Procedure
from multinomial.validation.scored import scored

SCORES = ["auc", "pdi", "brier", "log_loss", "accuracy", "calibration_slope"]
_RANK_SCORES = slice(2)
_BOOTSTRAP, _FOLDS = 200, 10
# With fewer observations than this for each coefficient, a refit can learn its sample by heart.
_CROWDED = 3
# Some held-out rows' K x n counts and probabilities.
_Part = tuple[Array, Array]


@dataclass
class _Tally:
    """What happened in the resamples that a reader should know."""

    separated: int = 0
    unpredicted: int = 0
    slopeless: int = 0
    unsteady_slope: bool = False
    incomplete_folds: int = 0
    parted_clusters: bool = False
    failures: Counter[str] = field(default_factory=Counter)


def _metrics(counts: Array, probs: Array) -> Array:
    ranks, total = Discrimination(counts, probs), counts.sum()
    return np.array(
        [
            ranks.auc()[0],
            ranks.pdi()[0],
            brier(counts, probs)[0],
            total_log_loss(counts, probs) / total,
            confusion_counts(counts, probs).trace() / total,
            common_slope(counts, probs)[0],
        ]
    )


def _predictions(procedure: Procedure, factors: Array, rows: Array, tally: _Tally) -> Array:
    """Refit with the rows' weights multiplied by `factors`, and predict for `rows`."""
    if not (totals := procedure.counts @ factors).all():
        raise MultinomialError(f"No row has class {procedure.sample.classes[totals.argmin()]!r}.")
    refit = procedure.refit(factors)
    probs, n_unpredicted = procedure.predict(refit, rows)
    tally.separated += refit.fit.is_separated
    tally.unpredicted += n_unpredicted > 0
    return probs


def _is_constant(probs: Array) -> bool:
    return bool(np.ptp(probs, axis=1).max() < 1e-12)


def _bootstrap_optimism(
    procedure: Procedure, fitted: Array, count: int, seed: int, tally: _Tally
) -> Array:
    """Average each refit's scores on its resample less those on all the rows (Efron, 1983).

    A model with no predictors has no optimism in its rank scores. So a fit that has none gets no
    such correction, and one that has some is corrected by the refits that have some.
    """
    counts, sample, gaps = procedure.counts, procedure.sample, []
    rows, constant = np.arange(counts.shape[1]), _is_constant(fitted)
    units = rows if procedure.clusters is None else procedure.clusters
    # A survey draws n - 1 of each stratum's n clusters, since n is often only 2.
    drawn = SamplingUnits.of(sample).bootstrap(count, seed, sample.recipe.groups.survey)
    for factors, quick in procedure.quick_predictions((each[units] for each in drawn), count):
        try:
            probs = _predictions(procedure, factors, rows, tally) if quick is None else quick
        except MultinomialError as error:
            tally.failures[str(error)] += 1
        else:
            gaps.append(_metrics(counts * factors, probs) - _metrics(counts, probs))
            if constant or _is_constant(probs):
                gaps[-1][_RANK_SCORES] = 0 if constant else np.nan
        progress.advance("resample")
    if len(gaps) < count / 2:
        raise MultinomialError(
            f"Only {len(gaps)} of {count} bootstrap samples could be fitted. The commonest "
            f"reason: {tally.failures.most_common(1)[0][0]}"
        )
    frame = pd.DataFrame(gaps, columns=SCORES)
    tally.slopeless += int(frame["calibration_slope"].isna().sum())
    if frame["calibration_slope"].std() > 1:
        frame["calibration_slope"], tally.unsteady_slope = np.nan, True
    return frame.mean().to_numpy()


def _held_out_shares(procedure: Procedure, folds: int, seed: int) -> Iterator[Array]:
    """Give, fold by fold, the share of each row's weight that is held out.

    Shuffled clusters, or each class's shuffled observations, are dealt to the folds in turn.
    """
    generator, sample = np.random.default_rng(seed), procedure.sample
    weights = procedure.counts.sum(axis=0)
    if procedure.clusters is not None:
        unit_of_row = np.unique(procedure.clusters, return_inverse=True)[1]
        order = generator.permutation(unit_of_row.max() + 1)
        sizes, unit = np.ones(len(order)), "cluster"
    else:
        unit_of_row = np.arange(len(weights))
        order = np.lexsort((generator.random(len(weights)), procedure.counts.argmax(axis=0)))
        are_counts = not (sample.recipe.groups.sampling_weights or sample.fractional_weights)
        sizes, unit = weights.round() if are_counts else np.ones(len(order)), "observation"
    if folds > sizes.sum():
        raise MultinomialError(f"cv={folds} is more than the {counted(sizes.sum(), unit)}.")
    return ((held / sizes)[unit_of_row] for held in dealt(sizes, order, folds))


def _cross_validated(
    procedure: Procedure, held_out: Iterable[Array], titles: list[str], tally: _Tally
) -> list[_Part]:
    """Predict each held-out part from a refit to the other rows."""
    parts = []
    held_out, again = tee(held_out)
    refits = procedure.quick_predictions((1 - shares for shares in again), len(titles))
    for title, shares, (factors, quick) in zip(titles, held_out, refits, strict=True):
        rows = np.flatnonzero(shares)
        try:
            probs = (
                _predictions(procedure, factors, rows, tally) if quick is None else quick[:, rows]
            )
        except MultinomialError as error:
            raise MultinomialError(f"The model can't be fitted without {title}. {error}") from error
        parts.append(((procedure.counts * shares)[:, rows], probs))
        progress.advance("resample")
    return parts


def _joint_scores(parts: list[_Part], by_size: bool, tally: _Tally) -> Array:
    """Score the held-out predictions together, but rank them only within a part.

    Parts differ in their intercepts, which would bias a pooled AUC downwards.
    """
    scores = _metrics(*map(np.hstack, zip(*parts, strict=True)))
    complete = [part for part in parts if part[0].any(axis=1).all()]
    tally.incomplete_folds += len(parts) - len(complete)
    if complete:
        ranks = [(each.auc()[0], each.pdi()[0]) for each in starmap(Discrimination, complete)]
        sizes = [counts.sum() if by_size else 1 for counts, _ in complete]
        scores[_RANK_SCORES] = np.average(ranks, 0, sizes)
    return scores


def _groups(analysis: Analysis, by: Any) -> list[dict[Any, Array]]:
    """Return the rows of each group to leave out, in each imputed copy."""
    found = [rows_by_group(by, copy.rows, None) for copy in analysis.copies]
    for copy, groups in zip(analysis.copies, found, strict=True):
        if sum(map(len, groups.values())) < len(copy.sample.index):
            raise MultinomialError(f"by={by!r} is missing in some fitted rows. Fill it in.")
    if len(shared_labels(by, found)) < 2:
        raise MultinomialError(f"by={by!r} has one group, so none can be left out.")
    return found


def _left_out(
    procedure: Procedure, by: str, groups: dict[Any, Array], tally: _Tally
) -> list[_Part]:
    if by in procedure.columns:
        raise MultinomialError(
            f"by={by!r} is in the model or its search, so a refit can't predict for the group that "
            "it never saw. Fit without it."
        )
    if (clusters := procedure.clusters) is not None:
        in_groups = sum(len(np.unique(clusters[rows])) for rows in groups.values())
        tally.parted_clusters |= in_groups > len(np.unique(clusters))
    n_rows = procedure.counts.shape[1]
    held_out = (1.0 * np.bincount(rows, minlength=n_rows) for rows in groups.values())
    return _cross_validated(procedure, held_out, [f"{by} {label!r}" for label in groups], tally)


def _check(analysis: Analysis) -> None:
    recipe = analysis.spec.recipe
    analysis.sample.require_local("validate")
    if recipe.groups.replicates is not None:
        raise MultinomialError(
            "validate resamples clusters, which replicate weights don't show. Fit with cluster= "
            "and strata=, or use evaluate on test data."
        )
    if recipe.count_columns is not None:
        raise MultinomialError(
            "validate needs one class in each row. Reshape the counts to a row for each class, "
            "and pass them as weights=."
        )
    if SEARCHED in analysis.fit.notes and not analysis.fit.searches:
        raise MultinomialError(
            "This fit was stored without its stepwise search, which validate must repeat. Run "
            "step again from the first model."
        )


def _chooses_penalty(analysis: Analysis) -> bool:
    return analysis.fit.settings.chooses_penalty


def _is_crowded(analysis: Analysis) -> bool:
    sample = analysis.sample
    return sample.nobs < _CROWDED * (len(sample.classes) - 1) * sample.shape[1]


def _method(analysis: Analysis, count: int, unit: str, by: str | None) -> list[str]:
    spec = analysis.spec
    how = counted(count, unit) + " of whole clusters" * spec.recipe.groups.clustered
    notes = [
        f"Corrected by {how if by is None else f'leaving out {count} groups in turn'}"
        + ", each with its own stepwise search" * bool(analysis.fit.searches)
        + ", each with its own choice of penalty" * _chooses_penalty(analysis)
        + "."
    ]
    if by is not None:
        notes.append(
            "A group is scored by the model that was fitted without it. The corrected AUC and PDI "
            "are the groups' means, weighted by size, and the other scores are pooled."
        )
    if spec.copies > 1:
        notes.append(f"Averaged over {spec.copies} imputations, which were not made again.")
    return notes


def _remarks(tally: _Tally, total: int, unit: str) -> list[str]:
    notes, of_all = [], f"of {counted(total, unit)}"
    if tally.separated:
        notes.append(f"{tally.separated} {of_all} were separated; their limiting fits were scored.")
    if tally.unpredicted:
        notes.append(
            f"{tally.unpredicted} {of_all} could not predict some rows, as for a level that they "
            "lacked. Those rows got the class shares."
        )
    if tally.slopeless:
        notes.append(
            f"{tally.slopeless} {of_all} gave no calibration slope, since their predictions were "
            "constant or separated the classes."
        )
    if tally.unsteady_slope:
        notes.append(
            "The calibration slope is not corrected: its optimism has a standard deviation above "
            "1, as for a model with little signal."
        )
    if tally.incomplete_folds == total:
        notes.append(f"No {unit} holds every class, so the AUC and PDI are pooled, and biased low.")
    elif tally.incomplete_folds:
        notes.append(
            f"The AUC and PDI leave out {tally.incomplete_folds} {of_all}: they lack a class."
        )
    if tally.parted_clusters:
        notes.append("Some clusters have rows in several groups, which may flatter the scores.")
    if tally.failures:
        notes.append(
            f"{tally.failures.total()} {of_all} could not be fitted, and were left out. The "
            f"commonest reason: {tally.failures.most_common(1)[0][0]}"
        )
    return notes


def validate(
    analysis: Analysis, bootstrap: Any, cv: Any, by: Any, seed: int, show: bool | None, names: Names
) -> tuple[pd.DataFrame, list[str], list[str]]:
    """Return the scores, notes on the method, and remarks on what went amiss in the resamples."""
    if by is not None and (bootstrap is not None or cv is not None):
        raise MultinomialError("by leaves out each group in turn, so it takes no bootstrap or cv.")
    if bootstrap is not None and cv is not None:
        raise MultinomialError("Give bootstrap or cv, not both.")
    # The bootstrap flatters a fit that selects from many columns, or has few rows for each.
    crowded = _is_crowded(analysis)
    selects = analysis.fit.selects
    if bootstrap is None and cv is None and (crowded or selects):
        cv = _FOLDS
    count = cv if cv is not None else _BOOTSTRAP if bootstrap is None else bootstrap
    check_whole("bootstrap" if cv is None else "cv", count, 2, limits.REPLICATES)
    check_whole("seed", seed, 0)
    _check(analysis)
    tally, copies, found, sizes = _Tally(), analysis.copies, [], []
    groups = [{}] * len(copies) if by is None else _groups(analysis, by)
    unit = "group" if by is not None else "bootstrap sample" if cv is None else "fold"
    count = len(groups[0]) or count
    show = analysis.fit.settings.progress if show is None else show
    with progress.task("Validating", show, "resample", count * len(copies)):
        for copy, own in zip(copies, groups, strict=True):
            procedure = Procedure(copy, names, analysis.sample)
            fitted = predict(copy, None, "probs").to_numpy().T
            apparent, of_groups = _metrics(procedure.counts, fitted), []
            if own:
                parts = _left_out(procedure, by, own, tally)
                corrected = _joint_scores(parts, True, tally)
                of_groups = list(starmap(_metrics, parts))
                sampled = copy.spec.recipe.groups.sampling_weights
                sizes.append([scored(*part, None, sampled).nobs for part in parts])
            elif cv is None:
                corrected = apparent - _bootstrap_optimism(procedure, fitted, count, seed, tally)
            else:
                folds = _held_out_shares(procedure, count, seed)
                titles = [f"fold {number + 1}" for number in range(count)]
                parts = _cross_validated(procedure, folds, titles, tally)
                corrected = _joint_scores(parts, False, tally)
            if _is_constant(fitted):  # the folds' intercepts alone would give it a slope
                corrected[SCORES.index("calibration_slope")] = np.nan
            found.append([apparent, apparent - corrected, corrected, *of_groups])
    titles = [f"{by}={label_text(label)}" for label in groups[0]]
    frame = pd.DataFrame(
        np.mean(found, axis=0).T,
        pd.Index(SCORES, name="score"),
        ["apparent", "optimism", "corrected", *titles],
    )
    if sizes:
        frame.attrs["nobs"] = dict(zip(titles, np.mean(sizes, axis=0).tolist(), strict=True))
    remarks = _remarks(tally, count * len(copies), unit)
    if crowded and cv is None and by is None:
        remarks.append(
            f"With under {_CROWDED} observations for each coefficient, the bootstrap corrects too "
            "little. Use cv=10."
        )
    return frame, _method(analysis, count, unit, by), remarks
