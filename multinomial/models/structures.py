"""Which predictor and family a model has, in a form that holds for any refit."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

from multinomial.data.assembly import offset_needs_classes
from multinomial.data.ordering import listed_order, with_ordered_classes
from multinomial.data.sample import Sample, Specification
from multinomial.errors import MultinomialError, check_choice, quoted
from multinomial.formula.terms import Formula, Term, label
from multinomial.models.by_class import ByClass
from multinomial.models.choice_mixing import ChoiceMixing
from multinomial.models.constraints import Constrained, Constraint, applying, read_constraints
from multinomial.models.family import Family
from multinomial.models.links import LINKS
from multinomial.models.ordinal import Continuation, Cumulative, SeparateThresholds
from multinomial.models.ordinal_parameters import OrdinalParameters
from multinomial.models.parameters import Parameters
from multinomial.models.predictor import Predictor
from multinomial.models.shared_slopes import SharedSlopes
from multinomial.models.softmax import SOFTMAX
from multinomial.models.support import require_support
from multinomial.models.working_columns import design_basis, sparse_basis
from multinomial.numerics.blocks import Blocks
from multinomial.numerics.rows import Block

KINDS = ("cumulative", "adjacent", "continuation")
_ORDINAL_KEYWORDS = ("kind", "link", "order", "nominal")
STRUCTURE_KEYWORDS = ("constraints", *_ORDINAL_KEYWORDS)


def has_term(terms: Iterable[Term], term: Term) -> bool:
    return set(term) in map(set, terms)


def design_columns(spec: Specification, terms: Sequence[Term]) -> tuple[int, ...]:
    spans = (range(t.start, t.stop) for t in spec.design.terms if has_term(terms, t.variables))
    return tuple(at for span in spans for at in span if at != spec.intercept_at)


@dataclass(frozen=True)
class Structure:
    """The multinomial logit's. The other models' override it."""

    constraints: tuple[Constraint, ...] = ()

    name: ClassVar[str] = "multinomial"

    @property
    def mixing(self) -> ChoiceMixing:
        """What is random besides the formula's `(1 | id)`."""
        return ChoiceMixing()

    def mixing_kinds(self, spec: Specification) -> list[str]:
        if spec.formula.group is None:
            return ["no random intercepts"]
        return ["random intercepts"] + ["random slopes"] * bool(spec.formula.slopes)

    def mixed(self, formula: Formula, given: Mapping[str, Any]) -> tuple[Formula, Self]:
        """Apply the user's `MIXING_KEYWORDS`, before the rows are chosen."""
        if given:
            raise MultinomialError(
                f"{quoted(given)} is for mn.choice. Here, random effects go in the formula, as in "
                "(1 + x | id)."
            )
        return formula, self

    @property
    def kinds(self) -> list[str]:
        """The entries of `support.LACKS` that apply."""
        return [self.name] + ["constraints"] * bool(self.constraints)

    @property
    def family(self) -> Family:
        return SOFTMAX

    def family_for(self, spec: Specification) -> Family:
        """Return the family that some data need."""
        return self.family

    def describe(self, title: str, spec: Specification) -> list[str]:
        """Tell the model from others in a comparison, given its `Parameters.title`."""
        return [spec.title]

    def gathered(self, sample: Sample) -> Sample:
        """Gather a formula's rows into observations, whose classes a baseline can name."""
        return sample

    def prepared(self, sample: Sample) -> Sample:
        """Return a sample as the model reads it, or refuse one that it can't."""
        for text, width in sample.offset_widths().items():
            if width == 1 and len(sample.classes) > 2:
                raise offset_needs_classes(text, width, len(sample.classes))
        return sample

    def _labels(self, spec: Specification, baseline: int) -> Parameters:
        return Parameters(spec.classes, spec.design.names, baseline, spec.intercept_at)

    def parameters(self, spec: Specification, baseline: int) -> Parameters:
        labels = self._labels(spec, baseline)
        if not self.constraints:
            return labels
        return replace(labels, constraints=tuple(applying(self.constraints, spec)))

    def predictor(
        self, sample: Sample, baseline: int, rows: Blocks[Block], ridge: float
    ) -> Predictor:
        """Find the working columns of some blocks of the design, and return the predictor."""
        return Constrained.of(
            self._unconstrained(sample, self.parameters(sample, baseline), rows, ridge)
        )

    def _unconstrained(
        self, sample: Sample, parameters: Any, rows: Blocks[Block], ridge: float
    ) -> Predictor:
        if ridge and sample.is_sparse:
            return ByClass(parameters, sparse_basis(rows, sample.intercept_at, ridge))
        in_span = not self.constraints and sample.shape[0] < sample.shape[1]
        return ByClass(parameters, design_basis(rows, sample.intercept_at, ridge, in_span))

    def updated(self, formula: Formula, text: str) -> tuple[Formula, Self]:
        """Apply a change such as ". ~ . - x"."""
        return formula.updated(text), self

    def treating(self, new: Term, like: Term) -> Self:
        """Let a term of a refit have the same kind of slopes as one of this model's."""
        return self

    @property
    def curves_may_cross(self) -> bool:
        """Whether a fit must be checked for negative probabilities."""
        return False

    def changed(self, given: Mapping[str, Any], sample: Sample, baseline: int) -> "Structure":
        """Apply the user's `STRUCTURE_KEYWORDS`."""
        found: Structure = self
        if any(given.get(name) is not None for name in _ORDINAL_KEYWORDS) or (
            isinstance(self, Ordinal) and given.keys() & _ORDINAL_KEYWORDS
        ):
            found = Ordinal.read(self, given, sample)
        if "constraints" not in given:
            return found
        if given["constraints"] is None:
            return replace(found, constraints=()) if found.constraints else found
        require_support(found.kinds, "constraints")
        sample = found.prepared(sample)
        labels = found._labels(sample, baseline)
        return replace(found, constraints=read_constraints(given["constraints"], sample, labels))


@dataclass(frozen=True)
class Ordinal(Structure):
    """`order` lists the classes, if the user did. `nominal` terms have a slope at each threshold.

    With `separate`, each threshold has a binary model of its own, for Brant's test.
    """

    kind: str = "cumulative"
    link: str = "logit"
    order: tuple[Any, ...] | None = None
    nominal: tuple[Term, ...] = ()
    separate: bool = False

    name: ClassVar[str] = "ordinal"

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, KINDS)
        check_choice("link", self.link, list(LINKS))
        if self.kind == "adjacent" and self.link != "logit":
            raise MultinomialError('An adjacent-category model has only link="logit".')

    @classmethod
    def read(cls, old: Structure, given: Mapping[str, Any], spec: Specification) -> Structure:
        """Apply the keywords for ordered classes. `kind=None` gives the multinomial logit."""
        require_support(old.kinds, "ordinal", "An order of classes")
        known = vars(old) if isinstance(old, Ordinal) else {"constraints": old.constraints}
        if given.get("kind", known.get("kind")) is None:
            if any(given.get(name) is not None for name in _ORDINAL_KEYWORDS):
                raise MultinomialError(
                    "link, order and nominal are for ordered classes: use an ordinal model."
                )
            return Structure()
        readers: dict[str, Callable[[Any], Any]] = {
            "kind": str,
            "link": lambda link: link or "logit",
            "order": listed_order,
            "nominal": partial(_nominal_terms, spec),
        }
        return cls(**known | {n: read(given[n]) for n, read in readers.items() if n in given})

    @property
    def kinds(self) -> list[str]:
        found = {
            "cumulative or continuation": self.kind != "adjacent",
            "probit or log-log": self.link != "logit",
            "nominal interactions": any(len(term) > 1 for term in self.nominal),
        }
        return super().kinds + [name for name, applies in found.items() if applies]

    @property
    def family(self) -> Family:
        if self.kind == "adjacent":
            return SOFTMAX
        cumulative = SeparateThresholds if self.separate else Cumulative
        return (cumulative if self.kind == "cumulative" else Continuation)(LINKS[self.link])

    def describe(self, title: str, spec: Specification) -> list[str]:
        nominal = f"nominal {' + '.join(map(label, self.nominal))}"
        return [f"{title}: {spec.title}", *[nominal] * bool(self.nominal)]

    def prepared(self, sample: Sample) -> Sample:
        if sample.intercept_at is None:
            raise MultinomialError(
                "An ordinal model needs an intercept, which gives its thresholds."
            )
        sample = with_ordered_classes(sample, self.order, self.kind == "adjacent")
        if not sample.formula.offsets:
            return sample
        check_single_offsets(sample, "an ordinal model adds one number to every equation")
        offset = replace(sample.recipe.offset, pattern=self._labels(sample, 0).shared_move)
        return replace(sample, recipe=replace(sample.recipe, offset=offset))

    def _labels(self, spec: Specification, baseline: int) -> OrdinalParameters:
        given = self.kind, LINKS[self.link], design_columns(spec, self.nominal)
        return OrdinalParameters(spec.classes, spec.design.names, 0, spec.intercept_at, (), *given)

    def _unconstrained(
        self, sample: Sample, parameters: Any, rows: Blocks[Block], ridge: float
    ) -> Predictor:
        return SharedSlopes.of(parameters, design_basis(rows, sample.intercept_at, ridge))

    def treating(self, new: Term, like: Term) -> Self:
        return replace(self, nominal=(*self.nominal, new)) if has_term(self.nominal, like) else self

    @property
    def curves_may_cross(self) -> bool:
        return bool(self.nominal)


def check_single_offsets(sample: Sample, why: str) -> None:
    for text, width in sample.offset_widths().items():
        if width > 1:
            raise MultinomialError(f"{text} has {width} columns, but {why}.")


def right_side(formula: Formula, given: Any, keyword: str) -> Formula:
    """Read a formula's right side, or a list of terms, where `.` is the model."""
    text = " + ".join(map(str, given)) or "1" if isinstance(given, list | tuple) else given
    if not isinstance(text, str) or not text.strip():
        raise MultinomialError(f'{keyword} must be text, such as "~ x + z", or a list of terms.')
    return formula.updated(f"~ {text.strip().removeprefix('~')}")


def ordinal_formula(formula: Formula, nominal: Any) -> Formula:
    """Add what an ordinal model's formula lacks, before the rows are chosen: its nominal terms,
    and the intercept that gives the thresholds, which statsmodels' users write as `0 +`."""
    formula = replace(formula, intercept=True)
    if nominal is None:
        return formula
    freed = right_side(formula, nominal, "nominal")
    return replace(formula.with_terms([*formula.terms, *freed.terms], freed), written=frozenset())


def _nominal_terms(spec: Specification, nominal: Any) -> tuple[Term, ...]:
    if nominal is None:
        return ()
    if spec.from_arrays:
        raise MultinomialError("nominal needs a model from a formula.")
    terms = right_side(spec.formula, nominal, "nominal").terms
    for term in terms:
        if not has_term(spec.formula.terms, term):
            raise MultinomialError(f"nominal has {label(term)}, which the model lacks. Add it.")
    return terms
