"""Tests of whole terms, of the whole model, and of whether two outcomes can be merged."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from multinomial import progress
from multinomial.data.rebuild import rebuild_sample
from multinomial.data.sample import Specification
from multinomial.errors import MultinomialError, check_choice, unknown
from multinomial.fitting.objectives import objective_of
from multinomial.fitting.refits import Refits
from multinomial.formula.design import TermColumns
from multinomial.formula.terms import Term
from multinomial.inference.analysing import analyse
from multinomial.inference.analysis import Analysis, statistic
from multinomial.inference.distributions import NO_TEST, Test
from multinomial.inference.joint import common_name
from multinomial.inference.nested_tests import SCORE, ratio_test, unless_sparse
from multinomial.inference.statistics import (
    aliased_parameters,
    df_model,
    null_log_likelihood,
)
from multinomial.inference.wald import hypothesis_test, joint_test, term_test
from multinomial.models.hypotheses import zero_slopes
from multinomial.numerics import Array
from multinomial.numerics.columns import pairs
from multinomial.numerics.restriction import Restriction


def _uses_likelihood(analysis: Analysis, test: str | None, what: str, *more: str) -> bool:
    check_choice("test", test, [None, "lr", "wald", *more])
    analysis.fit.require("tests", what)
    if test == "score":
        analysis.fit.require("score tests", "The score test")
    if test not in (None, "wald"):
        analysis.require_likelihood_ratios(f"A {'likelihood-ratio' if test == 'lr' else test} test")
    if test == "lr":
        analysis.fit.require("likelihood ratios in anova", "A likelihood-ratio test")
    by_default = analysis.fit.supports("likelihood ratios in anova")
    return test != "wald" and analysis.has_likelihood_ratios and by_default


def _zero_test(refits: Refits, matrix: Array) -> Test:
    return ratio_test(refits, refits.top, refits.under_zero(matrix))


def term_tests(
    analysis: Analysis, test: str | None, type_three: bool = False, only: Term | None = None
) -> dict[str, Test]:
    """Test each term after all others: apart from those that contain it, unless `type_three`."""
    by_likelihood = _uses_likelihood(analysis, test, "anova", "score")
    # These are saved where they would need the rows.
    if test in analysis.statistics.get("term_tests", ()) and not type_three and only is None:
        return analysis.statistics["term_tests"][test]
    spec, design = analysis.spec, analysis.spec.design
    tests, wanted = {}, {}
    aliased, column_of = aliased_parameters(analysis), analysis.fit.parameters.column_of
    for term in design.terms:
        if only is not None and set(only) != set(term.variables):
            continue
        columns = _columns_of(spec, [term.variables])
        relatives = _columns_of(spec, spec.formula.relatives(term.variables))
        name = _name_of(spec, term)
        tests[name] = NO_TEST
        # With an empty cell, there is no mean over the levels.
        if not (
            type_three
            and relatives.any()
            and aliased[(relatives | columns)[column_of] & (column_of >= 0)].any()
        ):
            wanted[name] = columns, relatives & (not type_three)
    if by_likelihood:
        nested = [(~relatives, ~relatives & ~columns) for columns, relatives in wanted.values()]
        found = _likelihood_tests(analysis, nested, test)
    else:
        found = (term_test(analysis, *masks, test == "wald") for masks in wanted.values())
    with progress.task("Testing terms", analysis.fit.settings.progress, "term", len(wanted)):
        for name, each in zip(wanted, found, strict=True):
            tests[name] = each
            progress.advance("term")
    return tests


def _likelihood_tests(
    analysis: Analysis, nested: list[tuple[Array, Array]], test: str | None
) -> Iterator[Test]:
    """Take the likelihood ratio or, by default where the data are too sparse for it, Rao's test."""
    refits = analysis.refits()
    for masks, maxima in zip(nested, refits.nested(nested), strict=True):
        found = ratio_test(refits, *maxima)
        if test in ("score", None):
            found = unless_sparse(found, refits, partial(map, refits.without, masks), bool(test))
        yield analysis.variance.ratio_test(found, masks[0] & ~masks[1])


def frame_of(tests: Iterable[Test], index: pd.Index | None = None) -> pd.DataFrame:
    tests = list(tests)
    rows = [test.row for test in tests]
    df = ["df", "df_denom"] if any("df_denom" in row for row in rows) else ["df"]
    status = ["status"] * any("status" in row for row in rows)
    columns = {
        name: [row.get(name, "ok" if name == "status" else np.nan) for row in rows]
        for name in ("statistic", *df, "p_value", *status)
    }
    frame = pd.DataFrame(columns, index)
    frame.attrs["test"] = common_name(test.name for test in tests)
    return frame


def anova(analysis: Analysis, test: str | None, type_three: bool = False) -> pd.DataFrame:
    tests = term_tests(analysis, test, type_three)
    frame = frame_of(tests.values(), pd.Index(list(tests), name="term"))
    return frame if test else with_names(frame, tests.values())


def _chosen_terms(spec: Specification, given: Any) -> list[TermColumns]:
    """Return the terms that contain any of some variables or terms, given by name."""
    design, chosen = spec.design, set()
    names = [str(name) for name in (given if pd.api.types.is_list_like(given) else [given])]
    if not names:
        raise MultinomialError("terms is empty.")
    by_label = {_name_of(spec, term): term for term in design.terms}
    by_label |= {":".join(reversed(term.variables)): term for term in design.terms}
    for name in names:
        if name in design.readers:
            texts = set(design.readers[name])
            chosen |= {t.start for t in design.terms if texts.intersection(t.variables)}
        elif name in by_label:
            own = set(by_label[name].variables)
            chosen |= {t.start for t in design.terms if own <= set(t.variables)}
        else:
            raise unknown(
                "term", name, dict.fromkeys([*design.readers, *(t.label for t in design.terms)])
            )
    return [term for term in design.terms if term.start in chosen]


def _name_of(spec: Specification, term: TermColumns) -> str:
    return spec.design.names[term.start] if spec.from_arrays else term.label


def _columns_of(spec: Specification, terms: Iterable[Term]) -> Array:
    spans = {term.variables: term.span for term in spec.design.terms}
    columns = np.zeros(len(spec.design.names), bool)
    for term in terms:
        columns[spans[term]] = True
    return columns


def wald_test(analysis: Analysis, hypotheses: Any, terms: Any) -> pd.DataFrame:
    if (hypotheses is None) == (terms is None):
        raise MultinomialError(
            'wald_test takes either hypotheses, or terms such as ["age", "sex"].'
        )
    if terms is None:
        return frame_of([hypothesis_test(analysis, hypotheses)])
    spec, chosen = analysis.spec, _chosen_terms(analysis.spec, terms)
    columns = _columns_of(spec, (term.variables for term in chosen))
    frame = frame_of([term_test(analysis, columns, np.zeros_like(columns), True)])
    frame.insert(0, "term", " + ".join(_name_of(spec, term) for term in chosen))
    return frame


def heterogeneity_tests(analysis: Analysis, terms: Any = None) -> dict[Term, Test]:
    analysis.fit.require("heterogeneity_test")
    spec, tests = analysis.spec, {}
    counts = np.bincount(
        analysis.fit.parameters.column_of.clip(0), minlength=len(spec.design.names)
    )
    for term in spec.design.terms if terms is None else _chosen_terms(spec, terms):
        if counts[term.start] > 1 and term.start != spec.intercept_at:
            masks = (
                _columns_of(spec, each)
                for each in ([term.variables], spec.formula.relatives(term.variables))
            )
            tests[term.variables] = term_test(analysis, next(masks), next(masks), False, alike=True)
    return tests


def heterogeneity_test(analysis: Analysis, terms: Any) -> pd.DataFrame:
    if not (tests := heterogeneity_tests(analysis, terms)):
        raise MultinomialError(
            "No such term has a coefficient for each of several outcomes, so there is nothing to "
            "compare. For an ordinal model's shared slopes, use proportional_odds_test."
        )
    names = [_name_of(analysis.spec, t) for t in analysis.spec.design.terms if t.variables in tests]
    return frame_of(tests.values(), pd.Index(names, name="term"))


def with_names(frame: pd.DataFrame, tests: Iterable[Test]) -> pd.DataFrame:
    """Name each row's test, if sparse data made any of them a score test."""
    names = [test.name for test in tests]
    return frame.assign(test=names) if any(SCORE in name for name in names) else frame


@statistic
def null_test(analysis: Analysis) -> Test:
    """Test all slopes: by likelihood ratio where that is valid, and otherwise by the variance."""
    fit = analysis.fit
    predictor, objective = fit.exact.model.predictor, objective_of(fit.model.penalty)
    if not analysis.has_errors or not predictor.contains_null:
        return NO_TEST
    if not has_null_ratio(analysis):
        return joint_test(analysis, zero_slopes(fit.exact.reporter), wald=False)
    if objective.keeps_penalty:
        return _zero_test(analysis.refits(), zero_slopes(predictor))
    ratio = _plain_null_ratio(analysis)
    with suppress(MultinomialError):  # the data may have changed, or gone
        refits = analysis.refits()

        def submodels() -> list[Restriction | None]:
            found = predictor.restriction(zero_slopes(predictor))
            return [refits.unrestricted, found and found[1]]

        return unless_sparse(ratio, refits, submodels)
    return ratio


def _plain_null_ratio(analysis: Analysis) -> Test:
    ratio = 2 * (analysis.fit.solution.llf - null_log_likelihood(analysis))
    return Test(objective_of(analysis.fit.model.penalty).ratio_name, ratio, df_model(analysis))


def null_ratio(analysis: Analysis) -> Test:
    """Return the likelihood ratio against the null, even where the data are sparse."""
    if not has_null_ratio(analysis):
        return NO_TEST
    test = null_test(analysis)
    return _plain_null_ratio(analysis) if test.name == SCORE else test


def has_null_ratio(analysis: Analysis) -> bool:
    unscaled = analysis.variance.dispersion == 1
    return (
        analysis.has_likelihood_ratios
        and unscaled
        and analysis.fit.supports("the ratio against the null")
    )


def merge_tests(analysis: Analysis, test: str | None) -> pd.DataFrame:
    """For each pair of outcomes, test that no predictor tells them apart."""
    by_likelihood = _uses_likelihood(analysis, test, "merge_tests") and test == "lr"
    baselines, outcomes = pairs(analysis.fit.n_classes, diagonal=False)
    fit, tests = analysis.fit, []
    refits = analysis.refits() if by_likelihood else None
    # Each class's equation against the fit's baseline, whose own is 0.
    equations = np.delete(np.eye(fit.n_classes), fit.baseline, axis=1)
    first = np.isin(np.arange(len(fit.status)), fit.parameters.places[0])
    slopes = zero_slopes(fit.exact.model.predictor, first)[:, first]
    is_slope = np.arange(len(fit.parameters.columns)) != fit.parameters.intercept_at
    with progress.task("Testing pairs", fit.settings.progress, "pair", len(outcomes)):
        for outcome, baseline in zip(outcomes, baselines, strict=True):
            matrix = np.kron(equations[outcome] - equations[baseline], slopes)
            tests.append(
                analysis.variance.ratio_test(_zero_test(refits, matrix), is_slope)
                if refits
                else joint_test(analysis, matrix, test == "wald")
            )
            progress.advance("pair")
    frame = frame_of(tests)
    frame.insert(0, "outcome", fit.spec.labels[outcomes])
    frame.insert(1, "baseline", fit.spec.labels[baselines])
    return frame


TYPE_THREE_NOTE = (
    "Type III: a main effect is averaged over the factors that it interacts with, and taken where "
    "such numbers are 0. Beside an empty cell it has no test."
)


def type_three_tests(analysis: Analysis, test: str | None) -> pd.DataFrame:
    """Test under contrasts that sum to 0. With others, it would be at the reference level."""
    analysis.fit.require("anova")
    design = analysis.spec.design
    recoded = {
        text: "sum"
        for term in design.terms
        for text in term.variables
        if len(term.variables) > 1
        and len(design.variables[text].levels or ()) > 1
        and not _sums_to_zero(design.variables[text].coding.matrix)
    }
    if recoded:
        first = analysis.sample
        analysis.fit.require(
            "type III tests of interactions", "Type III tests need sum contrasts, and recoding"
        )
        first = replace(first, contrasts=first.contrasts | recoded)
        sample = rebuild_sample(first, replace(first.formula, written=frozenset()), {}, True)
        analysis = analyse(sample, analysis.fit.baseline, analysis.fit.settings.for_refits)
    return anova(analysis, test, type_three=True)


def _sums_to_zero(matrix: np.ndarray | None) -> bool:
    return matrix is not None and np.allclose(matrix.sum(axis=0), 0)
