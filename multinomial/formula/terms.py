"""The algebra of terms: what `+ - * : / ^ %in% .` mean on a formula's right side."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias, cast

from multinomial import limits
from multinomial.errors import MultinomialError, listing, unknown
from multinomial.formula.parser import parse_formula
from multinomial.formula.tree import (
    DOT,
    Call,
    Chain,
    Expression,
    Literal,
    Name,
    Unary,
    bracketed,
    joined,
    names_in,
    parts_of,
    text_of,
)

# The texts of a term's variables.
Term: TypeAlias = tuple[str, ...]
# An ordered set of terms, each a set of variables by number.
_Terms: TypeAlias = dict[frozenset[int], None]

_OPERATORS = frozenset(["+", "-", "*", "/", ":", "^", "%in%"])
_MOST_WORK = 20 * limits.TERMS


@dataclass(frozen=True)
class Formula:
    """An expanded formula. Terms, and the variables within them, are in R's order.

    After an update, `written` has the variables that the update spelt out. `group` is the
    column whose levels have a `random_intercept`, and random `slopes` of some terms. `removed` has
    what was written but is in no term.
    """

    response: Expression
    variables: dict[str, Expression]
    terms: tuple[Term, ...]
    intercept: bool
    offsets: tuple[Expression, ...] = ()
    removed: tuple[Expression, ...] = ()
    written: frozenset[str] = frozenset()
    group: str | None = None
    slopes: tuple[Term, ...] = ()
    random_intercept: bool = True

    @classmethod
    def parse(cls, text: str, columns: Sequence[str]) -> "Formula":
        """Read a formula, in which `.` stands for the columns not in the outcome."""
        response, right = parse_formula(text)
        if response is None:
            raise MultinomialError(f'The formula has no outcome. Write "outcome {text}".')
        taken = {*names_in(response), *filter(None, map(_group_in, parts_of(right)))}
        others: list[Expression] = [Name(name, True) for name in columns if name not in taken]
        return _Expander(others).formula(response, _without_mlogit_bar(right))

    @property
    def is_group_factor(self) -> bool:
        """Say whether it was written `(1 | factor(id))`, which takes the labels as they are."""
        return _random_effects(self.group or "", True) in self.removed

    def has_slope(self, term: Term) -> bool:
        """Say whether a term's slope is random."""
        return set(term) in map(set, self.slopes)

    @property
    def right_side(self) -> Expression:
        parts = [joined(":", [self.variables[v] for v in term]) for term in self.terms]
        slopes = [own for own, t in zip(parts, self.terms, strict=True) if self.has_slope(t)]
        effects = [Literal(float(self.random_intercept or not slopes)), *slopes]
        random = [_random_effects(self.group, self.is_group_factor, effects)] if self.group else []
        parts = [*parts, *self.offsets, *random] or [Literal(1.0)]
        signs = ("+",) * (len(parts) - 1)
        if self.intercept:
            return Chain(tuple(parts), signs)
        return Chain((*parts, Literal(1.0)), (*signs, "-"))

    @cached_property
    def text(self) -> str:
        return f"{text_of(self.response)} ~ {text_of(self.right_side)}"

    def updated(self, text: str) -> "Formula":
        """Apply a change such as ". ~ . - x", in which `.` is each side as it stands."""
        response, right = parse_formula(text)
        outcome = self.response if response is None else _with_dot(response, self.response)
        expander = _Expander([bracketed(self.right_side)])
        changed = expander.formula(outcome, right)
        if expander.unmatched_removals:
            raise unknown("term", text_of(expander.unmatched_removals[0]), map(label, self.terms))
        alone = _Expander([])
        alone.terms(right, adding=True)
        written = {*alone.numbers, *([text_of(outcome)] if response not in (None, DOT) else [])}
        return replace(changed.with_terms(changed.terms), written=frozenset(written))

    def with_terms(self, terms: Iterable[Term], source: "Formula | None" = None) -> "Formula":
        """Return the formula with other terms, whose variables may come from `source`."""
        variables = {**(source.variables if source else {}), **self.variables}
        right = replace(self, variables=variables, terms=tuple(terms)).right_side
        formula = _Expander([]).formula(self.response, right)
        return replace(formula, written=source.written) if source else formula

    @property
    def expressions(self) -> dict[str, Expression]:
        """The variables and the offsets, by their text."""
        return {**self.variables, **{text_of(each): each for each in self.offsets}}

    def relatives(self, term: Term) -> list[Term]:
        """List the interactions that contain a term."""
        return [other for other in self.terms if len(other) > 1 and set(term) < set(other)]


def label(term: Term) -> str:
    return ":".join(term)


def split_parts(text: str) -> list[str]:
    """Split mlogit's `y ~ a | b | c` into formulas that share the outcome."""
    response, right = parse_formula(text)
    has_bars = isinstance(right, Chain) and right.operators[:1] == ("|",)
    parts = right.operands if isinstance(right, Chain) and has_bars else (right,)
    if len(parts) > 3:
        raise MultinomialError(f"The formula has {len(parts)} parts, and a choice model takes 3.")
    return [f"{'' if response is None else text_of(response)} ~ {text_of(part)}" for part in parts]


def _without_mlogit_bar(right: Expression) -> Expression:
    """Read mlogit's `1 | x + z`, whose second part has the predictors of each row."""
    if isinstance(right, Chain) and right.operators[0] == "|":
        first, predictors, *rest = right.operands
        if all(part in (Literal(0.0), Literal(1.0)) for part in (first, *rest)):
            return predictors
    return right


def _with_dot(expression: Expression, value: Expression) -> Expression:
    if isinstance(expression, Call):
        arguments = tuple((key, _with_dot(arg, value)) for key, arg in expression.arguments)
        return Call(expression.function, arguments)
    return value if expression == DOT else expression


def _random_effects(
    group: str, factor: bool = False, effects: Sequence[Expression] = (Literal(1.0),)
) -> Expression:
    labels = Call("factor", ((None, Name(group)),)) if factor else Name(group)
    return bracketed(Chain((joined("+", list(effects)), labels), ("|",)))


def _group_in(expression: Expression) -> str | None:
    """Return the column of `(1 | id)`, `(1 + x | id)` or `(1 | factor(id))`."""
    match expression:
        case Call("(", ((_, Chain((_, group), ("|",))),)):
            match group:
                case Name(name) | Call("factor", ((None, Name(name)),)):
                    return name
    return None


def _effects_in(expression: Any) -> "Formula":
    """Expand what stands before the bar."""
    effects = expression.arguments[0][1].operands[0]
    found = _Expander([]).formula(Name(""), effects)
    has_others = found.group or found.offsets or "." in names_in(effects)
    if has_others or not (found.terms or found.intercept):
        raise MultinomialError(
            f"{text_of(expression)} needs a 1 or some terms before its bar, and takes no offset "
            "or `.` there."
        )
    return found


def _is_offset(expression: Expression) -> bool:
    return isinstance(expression, Call) and expression.function.split("::")[-1] == "offset"


def _is_single(expression: Expression) -> bool:
    """Say whether an expression names one variable, as `x` and `(x - 1)` do."""
    match expression:
        case Call("(", ((_, inner),)):
            return _is_single(inner)
        case Chain(operands):
            return sum(not isinstance(operand, Literal) for operand in operands) == 1
    return expression != DOT


def _is_algebra(expression: Expression) -> bool:
    match expression:
        case Chain(_, operators):
            return all(operator in _OPERATORS for operator in operators)
        case Unary(operator):
            return operator != "!"
    return False


class _Expander:
    """Expands a right side into terms. `dot` is what `.` stands for."""

    def __init__(self, dot: list[Expression]) -> None:
        self.dot = dot
        self.numbers: dict[str, int] = {}
        self.expressions: list[Expression] = []
        self.intercept = True
        self.work = 0
        self.unmatched_removals: list[Expression] = []

    def formula(self, response: Expression, right: Expression) -> Formula:
        found = sorted(self.terms(right, adding=True), key=len)
        texts = list(self.numbers)
        used = sorted({number for term in found for number in term})
        offsets = {number for number in used if _is_offset(self.expressions[number])}
        groups = {n: name for n in used if (name := _group_in(self.expressions[n])) is not None}
        apart = offsets | groups.keys()
        if any(len(term) > 1 and term & apart for term in found):
            raise MultinomialError("An offset or a random effect can't be part of an interaction.")
        if len(groups) > 1:
            raise MultinomialError(
                f"Crossed and nested groups are not supported: random effects take one grouping, "
                f"not {listing(groups.values())}. Keep one, and enter the other as a factor."
                if len(set(groups.values())) > 1
                else "Write a group's random effects in one bracket, as in (1 + x | id). To leave "
                'them uncorrelated, pass re_covariance="independent". In update, take out the old '
                'bracket: ". ~ . - (1 | id) + (1 + x | id)".'
            )
        terms = tuple(tuple(texts[n] for n in sorted(term)) for term in found if not term & apart)
        effects = _effects_in(self.expressions[min(groups)]) if groups else None
        for slope in effects.terms if effects else ():
            if set(slope) not in map(set, terms):
                raise MultinomialError(
                    f"A random slope varies about its mean, so {label(slope)} must also be a term "
                    "of the formula. Add it there, or take it out of the bracket. For a logical "
                    "'or', use I()."
                )
        variables = {texts[n]: self.expressions[n] for n in used if n not in apart}
        if text_of(response) in variables:
            raise MultinomialError(
                f"The outcome {text_of(response)} is also among the predictors. Remove it."
            )
        return Formula(
            response,
            variables,
            terms,
            self.intercept,
            tuple(self.expressions[number] for number in sorted(offsets)),
            tuple(self.expressions[n] for n in sorted(set(range(len(texts))) - set(used))),
            group=next(iter(groups.values()), None),
            slopes=effects.terms if effects else (),
            random_intercept=effects is None or effects.intercept,
        )

    def terms(self, expression: Expression, adding: bool) -> _Terms:
        """Expand an expression. `adding` is False under an odd number of minus signs."""
        self.spend(1)
        match expression:
            case Literal(value) if value in (0, 1):
                self.intercept = adding == bool(value)
                return {}
            case Literal():
                raise MultinomialError(
                    f"{text_of(expression)} can't be a term. Arithmetic goes inside I(), "
                    "and a column's name goes in backticks, not quotes."
                )
            case Name(".", False):
                return {term: None for part in self.dot for term in self.terms(part, adding)}
            case Call("(") if (group := _group_in(expression)) is not None:
                if isinstance(cast(Any, expression).arguments[0][1].operands[1], Call):
                    self.number(_random_effects(group, True))  # kept, though in no term
                own = _effects_in(expression)
                slopes = (joined(":", [own.variables[v] for v in term]) for term in own.terms)
                expression = _random_effects(group, False, [Literal(float(own.intercept)), *slopes])
            case Call("(", ((_, inner),)):
                return self.terms(inner, adding)
            case Unary("+", operand):
                return self.terms(operand, adding)
            case Unary("-", operand):
                self.terms(operand, not adding)
                return {}
            case Chain(_, ("|", *_)):
                raise MultinomialError(
                    f"Random effects such as ({text_of(expression)}) are not supported: they "
                    "take one column, as in (1 + x | id), and no crossed or nested groups. A "
                    "formula with parts is for mn.choice and its update. For a logical 'or', "
                    "use I()."
                )
            case Chain((base, exponent), ("^",)):
                return self.power(base, exponent, adding)
            case Chain() if _is_algebra(expression):
                return self.chain(expression, adding)
        return {frozenset([self.number(expression)]): None}

    def number(self, expression: Expression) -> int:
        if (text := text_of(expression)) not in self.numbers:
            self.numbers[text] = len(self.expressions)
            self.expressions.append(expression)
        return self.numbers[text]

    def chain(self, chain: Chain, adding: bool) -> _Terms:
        numbers = any(isinstance(operand, Literal) for operand in chain.operands)
        if numbers and chain.operators and chain.operators[0] not in "+-":
            raise MultinomialError(
                f"{text_of(chain)} is not a term. For arithmetic write I({text_of(chain)})."
            )
        left = self.terms(chain.operands[0], adding)
        for operator, operand in zip(chain.operators, chain.operands[1:], strict=True):
            right = self.terms(operand, adding != (operator == "-"))
            if operator == "+":
                left |= right
            elif operator == "-":
                if right and left.keys().isdisjoint(right):
                    self.unmatched_removals.append(operand)
                for term in right:
                    left.pop(term, None)
            elif operator == ":":
                left = self.product(left, right)
            elif operator == "*":
                left = left | right | self.product(left, right)
            elif operator == "/":
                left |= self.product(self.merged(left), right)
            else:
                left = self.product(left, self.merged(right))
            self.check_size(len(left))
        return left

    def power(self, base: Expression, exponent: Expression, adding: bool) -> _Terms:
        terms = self.terms(base, adding)
        whole = f"{text_of(base)}^{text_of(exponent)}"
        if len(terms) == 1 and len(next(iter(terms))) == 1 and _is_single(base):
            raise MultinomialError(
                f"In a formula, {whole} means just {text_of(base)}. For the power, write "
                f"I({whole})."
            )
        degree = exponent.value if isinstance(exponent, Literal) else ""
        if isinstance(degree, str) or degree < 1 or degree % 1:
            raise MultinomialError(
                f"The exponent in {whole} must be a whole number, 1 or more. For "
                f"arithmetic write I({whole})."
            )
        result = terms
        for _ in range(min(int(degree), len(terms) + 1) - 1):
            result = self.product(terms, result)
        return result

    def merged(self, terms: _Terms) -> _Terms:
        self.spend(len(terms))
        return {frozenset().union(*terms): None}

    def product(self, left: _Terms, right: _Terms) -> _Terms:
        longest = max(map(len, left), default=0) + max(map(len, right), default=0)
        self.spend(len(left) * len(right) * (1 + longest // 8))
        terms: _Terms = {}
        for term in left:
            terms |= dict.fromkeys(term | other for other in right)
            self.check_size(len(terms))
        return terms

    def spend(self, work: int) -> None:
        """Count the work done, and refuse too much of it, even if the terms later cancel."""
        self.work += work
        self.check_size(self.work * limits.TERMS // _MOST_WORK)

    def check_size(self, n_terms: int) -> None:
        if n_terms > limits.TERMS:
            raise MultinomialError(
                f"The formula expands past the limit of {limits.TERMS:,} terms. Use fewer "
                "variables or lower-order interactions."
            )
