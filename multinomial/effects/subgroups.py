"""An exposure's odds ratios within subgroups, and the test that they differ."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from multinomial import limits, progress
from multinomial.data.rebuild import subgroup_sample
from multinomial.data.recipe import Chunk
from multinomial.data.sample import Rows, Sample, class_number
from multinomial.effects.derived import check_moved
from multinomial.effects.variables import names_list
from multinomial.errors import MultinomialError, listing, unknown
from multinomial.formula.compiler import Compiler
from multinomial.formula.design import Variable
from multinomial.formula.labels import label_text
from multinomial.formula.nodes import Apply, Node, columns_of, evaluate
from multinomial.formula.parser import parse_expression
from multinomial.formula.terms import Formula, label
from multinomial.formula.tree import Call, Name, text_of
from multinomial.formula.values import Logical
from multinomial.inference.analysing import analyse
from multinomial.inference.analysis import Analysis
from multinomial.inference.coefficients import tidy
from multinomial.inference.distributions import NO_TEST, Test
from multinomial.inference.model_tests import term_tests
from multinomial.inference.variances.rubin import pooled
from multinomial.inference.wald import joint_test
from multinomial.models.hypotheses import zero_unless
from multinomial.models.structures import Structure
from multinomial.numerics import Array

_FIGURES = ["estimate", "std_error", "statistic", "df", "p_value", "conf_low", "conf_high"]


@dataclass(frozen=True)
class _Stratifier:
    """A variable of `by`, as the factor `text`, which `formula` and `sample` can read.

    `same` has the model's variables that it replaces.
    """

    name: str
    text: str
    node: Node
    levels: tuple[Any, ...]
    same: frozenset[str]
    formula: Formula
    sample: Sample

    @classmethod
    def of(cls, sample: Sample, name: str, scope: Mapping[str, Any]) -> "_Stratifier":
        is_column = name in sample.source.places
        given = Name(name) if is_column else parse_expression(name, "by")
        factor, compiler = Call("factor", ((None, given),)), Compiler(sample.source.forked(), scope)
        inner = compiler.node(given)  # checks its labels, which factor() would take as meant
        node, text = compiler.variable(factor), text_of(factor)
        levels = compiler.summaries.template(node).levels
        if not is_column and isinstance(compiler.summaries.template(inner), Logical):
            levels = tuple("Yes" if level else "No" for level in levels)
        if len(levels) > limits.SUBGROUPS:
            raise MultinomialError(
                f"by={name!r} makes {len(levels):,} subgroups, and the limit is "
                f"{limits.SUBGROUPS}. "
                'For a number, write such as "age >= 50" or "cut(age, 3)".'
            )
        same = frozenset(
            each.text
            for each in sample.design.variables.values()
            if each.text in (text, text_of(given), f"I({text_of(given)})")
            or (is_column and columns_of(each.node) == [name])
        )
        variables = sample.formula.variables | {text: factor}
        formula = replace(sample.formula, variables=variables, intercept=True)
        return cls(name, text, node, levels, same, formula, replace(sample, source=compiler.source))

    def sizes(self) -> Array:
        """Count each class's observations at each level and, last, those with no level."""
        sample, size = self.sample, len(self.levels) + 1

        def count(chunk: Chunk) -> Array:
            counts, codes = chunk.counts, evaluate(self.node, chunk.table).codes.astype(int) % size
            if sample.recipe.groups.sampling_weights:
                counts = (counts > 0) / sample.copies
            return np.array([np.bincount(codes, own, size) for own in counts])

        return sample.chunks(False, tuple(columns_of(self.node))).sum(count)

    def within(self, analysis: Analysis, code: int) -> Analysis:
        """Fit one level's rows, without this variable."""
        terms = (tuple(v for v in term if v not in self.same) for term in self.formula.terms)
        formula = self.formula.with_terms(filter(None, terms))
        inside = Apply(lambda factor: 1.0 * (factor.codes == code), (self.node,))
        # An imputed variable may put other rows in the subgroup in each copy.
        copies = map(self.sample.imputation, range(self.sample.copies))
        samples = [subgroup_sample(copy, formula, {}, inside) for copy in copies]
        if len({(each.classes, each.design.names) for each in samples}) > 1:
            raise MultinomialError("A level or class has no rows in some imputations.")
        fits = [_analysed(analysis, sample, analysis.fit.settings.structure) for sample in samples]
        return pooled(fits, Rows.of_copies(samples)) if len(fits) > 1 else fits[0]

    def interaction(self, analysis: Analysis, exposure: str) -> tuple[Test, dict[Any, Test]]:
        """Test the product with the exposure, in one model of all the subgroups: in all the
        equations together, and in each."""
        product = (exposure, self.text)
        terms = [
            tuple(self.text if v in self.same else v for v in term) for term in self.formula.terms
        ]
        pairs = list(zip(terms, self.formula.terms, strict=True))
        slopes = tuple(new for new, old in pairs if self.formula.has_slope(old))
        formula = replace(self.formula, slopes=slopes).with_terms([*terms, (self.text,), product])
        known = Apply(lambda factor: 1.0 * (factor.codes >= 0), (self.node,))
        sample = subgroup_sample(self.sample, formula, {self.text: self.node}, known)
        analysis.fit.require("tests between subgroups", "The product")
        structure = analysis.fit.settings.structure.treating(product, like=(exposure,))
        for new, old in pairs:
            structure = structure.treating(new, like=old)
        whole = _analysed(analysis, sample, structure)
        (joint,) = term_tests(whole, None, only=product).values()
        span = next(t.span for t in sample.design.terms if set(t.variables) == set(product))
        parameters, predictor = whole.fit.parameters.on(span), whole.fit.exact.model.predictor
        if len(parameters.outcomes) == 1:
            return joint, {parameters.outcomes[0]: joint}
        # What the product adds to the other columns, so that an empty cell costs only its own df.
        numbers = np.arange(len(parameters.column_of))
        return joint, {
            outcome: joint_test(
                whole, zero_unless(predictor, ~np.isin(numbers, places[span])), wald=False
            )
            for outcome, places in zip(parameters.outcomes, parameters.places, strict=True)
        }


def _analysed(first: Analysis, sample: Sample, structure: Structure) -> Analysis:
    baseline = first.fit.parameters.compared_with
    if baseline is not None and baseline not in sample.classes:
        raise MultinomialError(f"The baseline, {label_text(baseline)}, has no rows.")
    settings = first.fit.settings.for_refits.with_structure(structure)
    found = analyse(sample, class_number(baseline, sample.classes), settings)
    if found.fit.crossing:
        raise MultinomialError("The thresholds' curves cross.")
    return found


def _exposure(sample: Sample, name: str) -> Variable:
    design = sample.design
    texts = [name] if name in design.variables else design.readers.get(name)
    if texts is None:
        raise unknown("exposure", name, design.columns)
    variable, coding = design.variables[texts[0]], design.variables[texts[0]].coding
    has_ratios = coding.reference is not None if variable.levels else len(coding.suffixes) == 1
    if len(texts) > 1 or not has_ratios or (texts[0],) not in sample.formula.terms:
        raise MultinomialError(
            f"{name!r} enters the model as {listing(texts)}, so it has no single odds ratio. The "
            "exposure must be a main effect: a number, or a factor with a reference level."
        )
    return variable


def _reference(variable: Variable) -> Any:
    at = variable.coding.reference
    return None if at is None or variable.levels is None else variable.levels[at]


def _ratios(fit: Analysis, exposure: Variable, wanted: pd.MultiIndex, alpha: float) -> pd.DataFrame:
    """Return a subgroup's odds ratios, with a note where it lacks a class or a level."""
    if _reference(fit.spec.design.variables[exposure.text]) != _reference(exposure):
        raise MultinomialError(
            f"The reference level of {exposure.text}, or every other, has no rows."
        )
    frame = tidy(fit, alpha, True, "wald").set_index(["outcome", "term"]).reindex(wanted)
    absent = frame["status"].isna()
    return frame.assign(
        status=frame["status"].mask(absent, "not fitted"),
        note=np.where(absent, "A class, or a level of the exposure, has no rows.", ""),
    )


def subgroup_frame(
    analysis: Analysis, exposure: Any, by: Any, alpha: float, scope: Mapping[str, Any]
) -> tuple[pd.DataFrame, list[str]]:
    """Return the long frame, and the notes that a table of it needs."""
    analysis.fit.require("subgroups")
    if analysis.spec.from_arrays or not names_list(by):
        raise MultinomialError("subgroups needs a fit from a formula, and a variable in by=.")
    sample, variable = analysis.sample, _exposure(analysis.sample, str(exposure))
    check_moved(analysis, columns_of(variable.node), slope=True)
    names = [variable.text + suffix for suffix in variable.coding.suffixes]
    columns = [sample.design.names.index(name) for name in names]
    wanted = pd.MultiIndex.from_product(
        [analysis.fit.parameters.on(columns).outcomes, names], None, ["outcome", "term"]
    )
    stratifiers = [_Stratifier.of(sample, name, scope) for name in names_list(by)]
    _check_stratifiers(sample.formula, variable.text, stratifiers)
    frames, notes = [], []
    own_tests: list[Test] = []
    joint_tests = []
    with progress.task("Fitting subgroups", analysis.fit.settings.progress):
        for each in stratifiers:
            by_class, decimals = each.sizes(), 0 if sample.copies > 1 else 6
            *sizes, missing = by_class.sum(axis=0).round(decimals)
            events = pd.DataFrame(by_class.round(decimals), sample.labels)
            if missing:
                notes.append(
                    f"{each.name} is missing for {missing:,.10g}, who are in none of its subgroups."
                )
            try:
                joint, own = each.interaction(analysis, variable.text)
            except MultinomialError as error:
                joint, own = NO_TEST, {}
                notes.append(f"{each.name} has no test of interaction. {error}")
            else:
                if any(np.isnan(test.p_value) for test in (joint, *own.values())):
                    notes.append(
                        f"The data can't support every test of interaction with {each.name}."
                    )
            own_tests += own.values()
            joint_tests.append(joint)
            p_values = [own.get(outcome, NO_TEST).p_value for outcome, _ in wanted]
            for code in np.flatnonzero(sizes).tolist():
                try:
                    frame = _ratios(each.within(analysis, code), variable, wanted, alpha)
                except MultinomialError as error:
                    frame = pd.DataFrame(np.nan, wanted, _FIGURES)
                    frame = frame.assign(status="not fitted", note=str(error))
                labels = {"by": each.name, "level": label_text(each.levels[code]), "n": sizes[code]}
                frame = frame.reset_index().assign(p_interaction=p_values)
                if wanted.levels[0].isin(sample.labels).all():
                    frame["events"] = events[code].reindex(frame["outcome"]).to_numpy()
                frames.append(pd.DataFrame(labels, frame.index).join(frame))
    found = pd.concat(frames, ignore_index=True)
    if several := len(wanted) > len(names):
        first_rows = found.index[~found["by"].duplicated()]
        found["p_joint"] = pd.Series([test.p_value for test in joint_tests], first_rows)
    found = found[[*found.columns.drop(["status", "note"]), "status", "note"]]
    found = found if found["note"].any() else found.drop(columns="note")
    own_name, joint_name = (
        listing(sorted({test.name for test in tests} - {""})) for tests in (own_tests, joint_tests)
    )
    if several and joint_name:
        notes.insert(0, f"Joint p: {joint_name} test of the product term in all outcomes.")
    if own_name:
        where = " in that outcome" * several
        notes.insert(0, f"p for interaction: {own_name} test of the product term{where}.")
    return found.astype(
        {n: int for n in ("n", "events") if n in found and (found[n] % 1 == 0).all()}
    ), notes


def _check_stratifiers(formula: Formula, exposure: str, stratifiers: list[_Stratifier]) -> None:
    for each in stratifiers:
        if set(columns_of(each.node)) & set(columns_of(each.sample.recipe.outcome.node)):
            raise MultinomialError(f"{each.name!r} is made from the outcome, so it can't be in by.")
        if exposure in each.same:
            raise MultinomialError(f"{each.name!r} is the exposure, so it can't be in by too.")
        for term in formula.relatives((exposure,)):
            if set(term) - {exposure} - each.same:
                raise MultinomialError(
                    f"With {label(term)} in the model, {exposure} has no single odds ratio in a "
                    f"subgroup of {each.name}. Take that term out, or use marginal_effects(by=...)."
                )
