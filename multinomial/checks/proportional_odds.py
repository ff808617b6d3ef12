"""Tests that an ordinal model's slopes are the same at every threshold."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from multinomial import progress
from multinomial.effects.curves import in_equations
from multinomial.errors import MultinomialError, check_choice
from multinomial.estimators.options import FitOptions
from multinomial.families.ordinal_parameters import ALL, SEPARATE
from multinomial.fitting import analyse
from multinomial.formula.design import TermColumns
from multinomial.inference.analysis import Analysis
from multinomial.inference.distributions import NO_TEST, Test
from multinomial.inference.likelihood_ratios import nested_test
from multinomial.inference.model_tests import frame_of
from multinomial.inference.wald import joint_test

# What is tested, the test, and a note.
Row = tuple[str, Test, str]
Freed = dict[str, list[TermColumns]]


def proportional_odds_test(analysis: Analysis, test: str | None, order: Any) -> pd.DataFrame:
    check_choice("test", test, [None, "brant", "lr"])
    analysis.require_errors("proportional_odds_test")
    if analysis.fit.n_random:
        if test == "brant":
            analysis.fit.require_independent("Brant's test")
        test = "lr"
    if test == "lr":
        analysis.require_likelihood_ratios("A likelihood-ratio test")
    spec, options = analysis.spec, _ordinal_options(analysis.fit.options, order)
    nominal = [set(term) for term in options.nominal or ()]
    shared = [t for t in spec.design.terms if set(t.variables) not in nominal]
    shared = [term for term in shared if term.start != spec.intercept_at]
    if len(spec.classes) < 3 or not shared:
        raise MultinomialError(
            "proportional_odds_test needs three classes or more, and a term that isn't nominal."
        )
    freed = {ALL: shared}
    freed |= {spec.design.names[t.start] if spec.from_arrays else t.label: [t] for t in shared}
    found = {}
    with progress.task("Testing", options.progress):
        if test != "lr":
            found["brant"] = list(_brant(analysis, options, freed))
        if test != "brant" and analysis.has_likelihood_ratios:
            found["lr"] = list(_likelihood_ratios(analysis, options, freed))
    kinds, terms, tests, notes = zip(*((k, *row) for k in found for row in found[k]), strict=True)
    frame = frame_of(tests)
    frame.attrs["test"] *= len(found) == 1
    frame.insert(0, "test", kinds)
    frame.insert(1, "term", terms)
    return frame.assign(note=notes) if any(notes) else frame


def _ordinal_options(options: FitOptions, order: Any) -> FitOptions:
    """Return an ordinal fit's own options, or a cumulative model's with the same errors."""
    if options.kind is not None:
        if order is not None:
            raise MultinomialError("An ordinal fit has its order already.")
        return options
    return FitOptions(
        cov_type=options.cov_type,
        progress=options.progress,
        seed=options.seed if options.cov_type == "bootstrap" else None,
        replications=options.replications,
        kind="cumulative",
        order=order,
    )


def _brant(analysis: Analysis, options: FitOptions, freed: Freed) -> Iterator[Row]:
    """Fit each threshold its own slopes, and test their differences from the first's."""
    kind = SEPARATE if options.kind == "cumulative" else options.kind
    everything = tuple(term.variables for term in analysis.spec.design.terms)
    free = analyse(analysis.sample, 0, replace(options, kind=kind, nominal=everything))
    kept, parameters = free.fit.solution.basis.kept, free.fit.parameters
    separated = any(copy.fit.solution.limit is not None for copy in free.copies)
    for name, terms in freed.items():
        columns = [at for term in terms for at in range(term.start, term.stop) if kept[at]]
        rows = np.eye(len(kept))[columns]
        later = in_equations(parameters, rows, slice(1, None))
        first = in_equations(parameters, rows, [0] * (len(parameters.equations) - 1))
        test = joint_test(free, later - first, wald=False)
        missing = separated and np.isnan(test.statistic)
        yield name, test, "The data are separated at some threshold." * bool(missing)


def _likelihood_ratios(analysis: Analysis, options: FitOptions, freed: Freed) -> Iterator[Row]:
    sample = analysis.sample
    smaller = analysis if options is analysis.fit.options else analyse(sample, 0, options)
    for name, terms in freed.items():
        nominal = (*(options.nominal or ()), *(term.variables for term in terms))
        try:
            larger = analyse(sample, 0, replace(options, nominal=nominal))
        except MultinomialError as error:
            yield name, NO_TEST, str(error)
            continue
        crossed = "With those slopes freed, the thresholds' curves cross."
        yield name, nested_test(smaller, larger), crossed * bool(larger.fit.crossing)
