"""Tests that an ordinal model's slopes are the same at every threshold."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from multinomial import progress
from multinomial.data.ordering import listed_order
from multinomial.errors import MultinomialError, check_choice
from multinomial.fitting.settings import ModelSettings, Settings
from multinomial.fitting.unit_scores import RowContributions, row_contributions
from multinomial.formula.design import TermColumns
from multinomial.inference.analysing import analyse
from multinomial.inference.analysis import Analysis, Variance
from multinomial.inference.distributions import NO_TEST, Test
from multinomial.inference.model_tests import frame_of
from multinomial.inference.nested_tests import SCORE, nested_test
from multinomial.inference.variances.sandwich import Sandwich
from multinomial.inference.wald import joint_test
from multinomial.models.parameters import ALL
from multinomial.models.structures import Ordinal
from multinomial.numerics import Array

# What is tested, the test, and a note.
_Row = tuple[str, Test, str]
Freed = dict[str, list[TermColumns]]


def proportional_odds_test(analysis: Analysis, test: str | None, order: Any) -> pd.DataFrame:
    check_choice("test", test, [None, "brant", "lr"])
    if test == "brant":
        analysis.fit.require("Brant's test")
    asked, test = test, test if analysis.fit.supports("Brant's test") else "lr"
    if test == "lr":
        analysis.require_likelihood_ratios("A likelihood-ratio test")
    spec, settings = analysis.spec, _ordinal_settings(analysis.fit.settings, order)
    nominal = [set(term) for term in _ordinal(settings).nominal]
    shared = [t for t in spec.design.terms if set(t.variables) not in nominal]
    shared = [term for term in shared if term.start != spec.intercept_at]
    if len(spec.classes) < 3 or not shared:
        raise MultinomialError(
            "proportional_odds_test needs three classes or more, and a term that isn't nominal."
        )
    freed = {ALL: shared}
    freed |= {spec.design.names[t.start] if spec.from_arrays else t.label: [t] for t in shared}
    found = {}
    with progress.task("Testing", settings.progress):
        if test != "lr":
            found["brant"] = list(_brant(analysis, settings, freed))
        if test != "brant" and analysis.has_likelihood_ratios:
            found["lr"] = list(_likelihood_ratios(analysis, settings, freed, asked == "lr"))
    kinds, terms, tests, notes = zip(*((k, *row) for k in found for row in found[k]), strict=True)
    frame = frame_of(tests)
    frame.attrs["test"] *= len(found) == 1
    kinds = tuple("score" if SCORE in t.name else k for k, t in zip(kinds, tests, strict=True))
    frame.insert(0, "test", kinds)
    frame.insert(1, "term", terms)
    return frame.assign(note=notes) if any(notes) else frame


def _ordinal(settings: Settings) -> Ordinal:
    return cast(Ordinal, settings.structure)


def _ordinal_settings(settings: Settings, order: Any) -> Settings:
    """Return an ordinal fit's own settings, or a cumulative model's with the same errors."""
    if isinstance(settings.structure, Ordinal):
        if order is not None:
            raise MultinomialError("An ordinal fit has its order already.")
        return settings
    seed = settings.seed if settings.variance.cov_type == "bootstrap" else None
    model = ModelSettings(Ordinal(order=listed_order(order)))
    return Settings(model, variance=settings.variance, seed=seed, progress=settings.progress)


def _brants_covariance(tested: Analysis, analysis: Analysis, kind: str) -> Variance:
    """Return Brant's (1990) sandwich, whose middle is the scores' covariance under the model."""
    fit = analysis.fit

    def expected_squares(rows: RowContributions) -> Array:
        fitted, classes = rows.family(rows.linear), np.eye(fit.n_classes)[:, :, None]
        ones, passing = np.ones(len(rows.sizes)), np.exp(rows.family.link.tails(rows.linear[1:])[0])
        shares = -np.diff(passing, axis=0, prepend=1, append=0) * rows.sizes
        return sum(
            rows.predictor.squares(rows.block.x, fitted.scores(own * ones, ones), share)
            for own, share in zip(classes, shares, strict=True)
        ) + np.zeros_like(fit.covariance)

    meat = row_contributions(fit, analysis.sample).sum(expected_squares)
    dispersion = tested.mean(lambda copy: copy.variance.dispersion)
    df = np.inf if dispersion == 1 else tested.variance.df
    return Sandwich("nonrobust", dispersion * fit.covariance @ meat @ fit.covariance, df)


def _brant(analysis: Analysis, settings: Settings, freed: Freed) -> Iterator[_Row]:
    """Fit each threshold its own slopes, and test their differences from the first's."""
    everything = tuple(term.variables for term in analysis.spec.design.terms)
    structure = replace(
        _ordinal(settings), nominal=everything, separate=_ordinal(settings).kind == "cumulative"
    )
    covariance = partial(_brants_covariance, analysis) if structure.separate else None
    free = analyse(analysis.sample, 0, settings.with_structure(structure), model_based=covariance)
    parameters = free.fit.parameters
    kept = ~free.fit.model.predictor.aliased[parameters.places[0]]
    separated = any(copy.fit.is_separated for copy in free.copies)
    for name, terms in freed.items():
        columns = [at for term in terms for at in range(term.start, term.stop) if kept[at]]
        rows = np.eye(len(kept))[columns]
        later = parameters.in_equations(rows, slice(1, None))
        first = parameters.in_equations(rows, [0] * (len(parameters.equations) - 1))
        test = joint_test(free, later - first, wald=False)
        missing = separated and np.isnan(test.statistic)
        yield name, test, "The data are separated at some threshold." * bool(missing)


def _likelihood_ratios(
    analysis: Analysis, settings: Settings, freed: Freed, always: bool
) -> Iterator[_Row]:
    sample, structure = analysis.sample, _ordinal(settings)
    smaller = analysis if settings is analysis.fit.settings else analyse(sample, 0, settings)
    for name, terms in freed.items():
        nominal = (*structure.nominal, *(term.variables for term in terms))
        try:
            larger = analyse(
                sample, 0, settings.with_structure(replace(structure, nominal=nominal))
            )
        except MultinomialError as error:
            yield name, NO_TEST, str(error)
            continue
        crossed = "With those slopes freed, the thresholds' curves cross."
        yield name, nested_test(smaller, larger, always), crossed * bool(larger.fit.crossing)
