"""The conditional logit: mlogit's three-part formula, on long data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, product
from typing import Any, ClassVar, Self

from multinomial.data.build import build_sample, source_for
from multinomial.data.cases import CaseRecipe, as_cases, with_whole_cases
from multinomial.data.groups import column_name
from multinomial.data.options import DataOptions
from multinomial.data.outcome import compile_outcome
from multinomial.data.sample import Sample, Specification
from multinomial.data.subsets import compile_subset
from multinomial.data.survey import GROUP
from multinomial.errors import MultinomialError
from multinomial.formula.compiler import Compiler
from multinomial.formula.contrasts import Coding
from multinomial.formula.design import Variable
from multinomial.formula.parser import parse_formula
from multinomial.formula.terms import Formula, Term, label, split_parts
from multinomial.formula.tree import Name, names_in, text_of
from multinomial.models.by_alternative import ByAlternative
from multinomial.models.choice_mixing import ChoiceMixing, is_named
from multinomial.models.choice_parameters import ChoiceParameters
from multinomial.models.family import Family
from multinomial.models.predictor import Predictor
from multinomial.models.several_cases import SEVERAL_CASES
from multinomial.models.structures import (
    Structure,
    check_single_offsets,
    design_columns,
    has_term,
    right_side,
)
from multinomial.models.working_columns import basis_of
from multinomial.numerics.blocks import Blocks
from multinomial.numerics.rows import Block


@dataclass(frozen=True)
class Choice(Structure):
    """The conditional logit. The sample's formula has the terms of all three parts.

    Those `by_case` are the second part's, and those `by_alternative` the third's. `available` is
    the user's text for the rows on offer. Terms that are `apart` only predict membership. With a
    mixing, the formula's group is the person or the `case`.
    """

    alternative: Variable | None = None
    available: str | None = None
    constants: bool = False
    by_case: tuple[Term, ...] = ()
    by_alternative: tuple[Term, ...] = ()
    case: str = ""
    asked: ChoiceMixing = ChoiceMixing()
    apart: tuple[Term, ...] = ()

    name: ClassVar[str] = "choice"

    @property
    def kinds(self) -> list[str]:
        return super().kinds + ["unnamed alternatives"] * (self.alternative is None)

    @property
    def mixing(self) -> ChoiceMixing:
        return self.asked

    def mixing_kinds(self, spec: Specification) -> list[str]:
        recipe = spec.recipe
        has_counts = recipe.selection.weights is not None and not recipe.groups.sampling_weights
        repeats = (
            has_counts
            and "a mixing with no person" in self.asked.kinds
            and GROUP not in recipe.groups.inner
        )
        found = ["several cases"] * recipe.several + self.asked.kinds
        return [*found, "no random intercepts", *["weights with no person"] * repeats]

    def family_for(self, spec: Specification) -> Family:
        return SEVERAL_CASES if spec.recipe.several else self.family

    def mixed(self, formula: Formula, given: Mapping[str, Any]) -> tuple[Formula, Self]:
        given, source = dict(given), formula
        if given.get("membership") is not None:
            source = self._membership(formula, given["membership"])
        formula = self._without_mixing(formula)
        if "membership" in given:
            given["membership"] = source.terms * (given["membership"] is not None)
        if given.get("nests") and self.alternative is None:
            raise MultinomialError("nests are of named alternatives, so they need alternative=.")
        asked = self.asked.changed(given)
        membership = tuple(term for term in asked.membership if has_term(source.terms, term))
        apart = tuple(term for term in membership if not has_term(formula.terms, term))
        group = (asked.person or self.case) if asked else None
        joined = replace(formula, group=group).with_terms([*formula.terms, *apart], source)
        written = source.written if "membership" in given else frozenset()
        joined = replace(joined, written=written | formula.written, removed=source.removed)
        return joined, replace(self, asked=replace(asked, membership=membership), apart=apart)

    def _membership(self, formula: Formula, given: Any) -> Formula:
        """Read its terms, where `.` is the present ones."""
        bare = replace(formula, offsets=(), group=None, intercept=True)
        found = right_side(bare.with_terms(self.asked.membership), given, "membership")
        if found.offsets or found.group or not found.intercept:
            raise MultinomialError(
                'membership takes just terms, such as "~ age + sex". It always has an intercept, '
                "and no offset or random effect."
            )
        return found

    def describe(self, title: str, spec: Specification) -> list[str]:
        asked = self.asked
        details = {
            "random": [name for name, _ in asked.random],
            "nests": [name for name, _ in asked.nests],
            "classes": [str(asked.latent_classes)] * bool(asked.latent_classes),
            "membership": list(map(label, asked.membership)),
        }
        return [spec.title, *(f"{key}: {', '.join(own)}" for key, own in details.items() if own)]

    def with_parts(self, parts: Sequence[Formula]) -> tuple[Formula, Self]:
        """Join the three parts' formulas. A 0 in the first or the second leaves out the
        constants."""
        shared, by_case, own = parts
        _check_no_group(*parts)
        terms = [term for part in parts for term in part.terms]
        for at, term in enumerate(terms):
            if has_term(terms[:at], term):
                raise MultinomialError(f"{label(term)} is in two parts of the formula. Keep one.")
        for earlier, later in combinations(parts, 2):
            for inner, outer in product(earlier.terms, later.terms):
                if set(inner) < set(outer):
                    raise MultinomialError(
                        f"{label(outer)} has a slope for each alternative, so {label(inner)} "
                        "can't be in an earlier part of the formula. Move it beside that term."
                    )
        if self.alternative is None and (by_case.terms or own.terms):
            raise MultinomialError(
                "The formula's second and third parts have a slope for each alternative, so they "
                "need alternative=, the column that names those."
            )
        joined = replace(
            shared,
            variables={text: each for part in parts for text, each in part.variables.items()},
            intercept=True,  # so that a factor has a reference level
            offsets=tuple(each for part in parts for each in part.offsets),
        )
        written = frozenset().union(*(part.written for part in parts))
        removed = tuple(each for part in parts for each in part.removed)
        formula = replace(joined.with_terms(terms), written=written, removed=removed)
        constants = self.alternative is not None and shared.intercept and by_case.intercept
        return formula, replace(
            self, constants=constants, by_case=by_case.terms, by_alternative=own.terms
        )

    def _without_mixing(self, formula: Formula) -> Formula:
        kept = (term for term in formula.terms if not has_term(self.apart, term))
        return replace(replace(formula, group=None).with_terms(kept), written=formula.written)

    def _parts(self, formula: Formula) -> list[Formula]:
        formula = self._without_mixing(formula)
        special, bare = (*self.by_case, *self.by_alternative), replace(formula, offsets=())
        by_case, own = (
            bare.with_terms(term for term in formula.terms if has_term(terms, term))
            for terms in (self.by_case, self.by_alternative)
        )
        shared = formula.with_terms(term for term in formula.terms if not has_term(special, term))
        return [shared, replace(by_case, intercept=self.constants or self.alternative is None), own]

    def updated(self, formula: Formula, text: str) -> tuple[Formula, Self]:
        """With bars, each part changes by itself. With none, a new term joins the first part, and
        a right side with no `.` is the whole model."""
        changed, structure = self._updated(self._without_mixing(formula), text)
        gone = [term for term in formula.terms if not has_term(changed.terms, term)]
        random = tuple(e for e in self.asked.random if not any(is_named(t, e[0]) for t in gone))
        apart = tuple(t for t in self.asked.membership if not has_term(changed.terms, t))
        whole = changed.with_terms([*changed.terms, *apart], formula)
        whole = replace(whole, written=changed.written, removed=changed.removed)
        return replace(structure, asked=replace(self.asked, random=random), apart=apart).mixed(
            whole, {}
        )

    def _updated(self, formula: Formula, text: str) -> tuple[Formula, Self]:
        changes = split_parts(text)
        if len(changes) == 1:
            changed = replace(formula, intercept=self.constants).updated(text)
            _check_no_group(changed)
            kept = changed.terms if "." in names_in(parse_formula(text)[1]) else ()
            by_case, own = (
                tuple(term for term in terms if has_term(kept, term))
                for terms in (self.by_case, self.by_alternative)
            )
            constants = self.alternative is not None and changed.intercept
            structure = replace(self, constants=constants, by_case=by_case, by_alternative=own)
            return replace(changed, intercept=True), structure
        changes += ["~ ."] * (3 - len(changes))
        return self.with_parts(list(map(Formula.updated, self._parts(formula), changes)))

    def prepared(self, sample: Sample) -> Sample:
        return sample if isinstance(sample.recipe, CaseRecipe) else self.gathered(sample)

    def gathered(self, sample: Sample) -> Sample:
        check_single_offsets(sample, "each row of a choice model is one alternative")
        parts, variables = self._parts(sample.formula), sample.design.variables
        for text, *others in () if self.constants else parts[1].terms:
            if not others and variables[text].levels:
                raise MultinomialError(
                    f"The levels of {text} are compared with the alternatives' constants, so the "
                    "formula can't leave those out."
                )
        texts = [parts[0].text, *(text_of(part.right_side) for part in parts[1:])]
        texts[1] = "0" if texts[1] == "1 - 1" else texts[1]
        while len(texts) > 1 and texts[-1] == "1":
            texts.pop()
        sample = as_cases(sample, self.alternative, self.available, list(parts[1].variables))
        return replace(sample, in_parts=" | ".join(texts))

    def _labels(self, spec: Specification, baseline: int) -> ChoiceParameters:
        by_case, own, apart = (
            design_columns(spec, terms) for terms in (self.by_case, self.by_alternative, self.apart)
        )
        others = by_case + own + apart
        shared = tuple(at for at in range(1, len(spec.design.names)) if at not in others)
        columns = shared, (0,) * self.constants + by_case, own, self.alternative is not None
        intercept_at, several = 0 if self.constants else None, spec.recipe.several
        return ChoiceParameters(
            spec.classes, spec.design.names, baseline, intercept_at, (), *columns, several=several
        )

    def _unconstrained(
        self, sample: Sample, parameters: Any, rows: Blocks[Block], ridge: float
    ) -> Predictor:
        return ByAlternative.of(parameters, rows, partial(basis_of, ridge=ridge))

    def treating(self, new: Term, like: Term) -> Self:
        by_case, own = (
            (*terms, new) if has_term(terms, like) else terms
            for terms in (self.by_case, self.by_alternative)
        )
        return replace(self, by_case=by_case, by_alternative=own)


def _check_no_group(*parts: Formula) -> None:
    if any(part.group is not None for part in parts):
        raise MultinomialError(
            "A choice model's random effects are not in its formula. Use person= and random=, as "
            'in random={"time": "normal"}.'
        )


def choice_sample(
    text: str,
    data: Any,
    scope: Mapping[str, Any],
    options: DataOptions,
    case: Any,
    alternative: Any,
    available: Any,
    mixing: Mapping[str, Any],
) -> tuple[Sample, Choice]:
    """Read a choice model's formula and its long data."""
    source = source_for(data, options.imputations)
    compiler, person = Compiler(source, scope), mixing.get("person")
    for keyword, given in (("case", case), ("alternative", alternative), ("person", person)):
        if (given is not None or keyword == "case") and (
            given is None or column_name(compiler, given) is None
        ):
            raise MultinomialError(f"{keyword} must name a column of the data.")
    if alternative is None and options.baseline is not None:
        raise MultinomialError(
            "baseline is one of the named alternatives, so it needs alternative=."
        )
    texts, offer = split_parts(text), available if isinstance(available, str) else None
    texts += [f"{text_of(parse_formula(text)[0] or Name(''))} ~ 1"] * (3 - len(texts))
    # `.` stands for the columns that nothing else names.
    named = {str(case), str(alternative), str(person), offer, *names_in(parse_formula(text)[1])}
    columns = [name for name in options.other_columns(source) if name not in named]
    if sum("." in names_in(parse_formula(each)[1]) for each in texts) > 1:
        raise MultinomialError("Only one part of the formula can have a `.` for the other columns.")
    parts = [Formula.parse(each, columns) for each in texts]
    outcomes = [] if alternative is None else [Name(str(alternative), True)]
    names = None
    if alternative is not None:
        names = Variable(str(alternative), compile_outcome(compiler, outcomes[0]), Coding(()))
    formula, structure = Choice((), names, offer, case=str(case)).with_parts(parts)
    formula, structure = structure.mixed(formula, mixing)
    offered = compile_subset(compiler, available, "available")
    options = replace(options, baseline=None)  # it is an alternative, and no value of the outcome
    sample = build_sample(source, formula, scope, options, outcomes, str(case), offered)
    return structure.gathered(with_whole_cases(sample, offered, scope, bool(outcomes))), structure
