"""What a paper calls each variable, level and class."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from multinomial.data.sample import Specification
from multinomial.errors import MultinomialError, quoted, unknown
from multinomial.formula.design import INTERCEPT
from multinomial.formula.labels import label_text
from multinomial.formula.terms import Formula
from multinomial.formula.tree import Call, Expression, Name, names_in, text_of
from multinomial.formula.values import Factor
from multinomial.output.curves import CurveTerm, curve_of, curve_tags
from multinomial.output.language import say
from multinomial.output.prose import CODINGS, code_written, first_argument, level_text, written
from multinomial.text import one_line

Labels = Mapping[str, str | None] | None
LevelLabels = Mapping[str, Mapping[Any, str | None]] | None
Variables = str | Sequence[str] | None


def _unwrapped(expression: Expression) -> Expression:
    while isinstance(expression, Call) and expression.function in CODINGS:
        keyword, inside = expression.arguments[0]
        if keyword not in (None, "x"):
            break
        expression = inside
    return expression


def _plain(expression: Expression) -> str:
    expression = _unwrapped(expression)
    return expression.name if isinstance(expression, Name) else text_of(expression)


def variable_names(spec: Specification) -> dict[str, str]:
    """Name each variable: `factor(x)` is x, unless the model has x in another form too."""
    plain = {text: _plain(each) for text, each in spec.formula.variables.items()}
    uses = Counter(plain.values())
    return {text: name if uses[name] == 1 else text for text, name in plain.items()}


def outcome_name(spec: Specification) -> str:
    return _plain(spec.formula.response)


def names_of(given: Any, option: str) -> list[str]:
    """Read one name or a list of them."""
    if given is None or isinstance(given, str):
        return [] if given is None else [given]
    if not isinstance(given, Iterable):
        raise MultinomialError(f"{option} must be a name or a list of names, not {given!r}.")
    return list(dict.fromkeys(map(str, given)))


def _known_levels(spec: Specification) -> dict[str, list[Any]]:
    """Return each factor's levels, empty ones too, by its column's name and its variable's."""
    names, outcome = variable_names(spec), spec.recipe.outcome
    found: dict[str, list[Any]] = {}
    for variable in (outcome, *spec.design.variables.values()):
        if variable.levels:
            levels = [*variable.levels, *spec.empty_levels.get(variable.text, [])]
            name = outcome_name(spec) if variable is outcome else names[variable.text]
            found.setdefault(name, []).extend(levels)
    for name in spec.design.columns:
        if isinstance(template := spec.templates[name], Factor):
            found.setdefault(name, []).extend(template.levels)
    return found


def _other_term(text: str, aliases: dict[str, str], option: str) -> str:
    """Accept a term of the data's columns, which another of the study's tables may show."""
    with suppress(MultinomialError):
        formula = Formula.parse(f"`(outcome)` ~ {text}", [])
        reads = (aliases.keys() & names_in(each) for each in formula.variables.values())
        if len(formula.terms) == 1 and all(reads):
            same = (
                own for key, own in aliases.items() if set(key.split(":")) == {*formula.terms[0]}
            )
            return next(same, text)
    raise unknown(f"variable in {option}", text, aliases)


def _data_labels(specs: Sequence[Specification]) -> dict[str, str]:
    """Read the labels in `frame.attrs`, leaving out any on which the models' data disagree."""
    found: dict[str, set[str]] = {}
    for spec in specs:
        for name, label in spec.variable_labels.items():
            found.setdefault(name, set()).add(label)
    return {name: labels.pop() for name, labels in found.items() if len(labels) == 1}


def _without_blanks(labels: Mapping[str, Any]) -> dict[str, str]:
    """Make each label one line, and drop those that are None or empty."""
    texts = {name: one_line(str(label)) for name, label in labels.items() if label is not None}
    return {name: text for name, text in texts.items() if text.strip()}


def _unambiguous(labels: dict[str, str], shown: set[str]) -> dict[str, str]:
    """Add the column's name to a label that another of the shown columns goes by too."""
    uses = Counter(labels.get(name, name).strip() for name in shown)
    return {
        name: f"{label} ({one_line(name)})" if uses[label.strip()] > 1 and label != name else label
        for name, label in labels.items()
    }


@dataclass(frozen=True)
class Names:
    """The user's labels, with levels keyed so that 1, 1.0 and "1" are the same."""

    labels: dict[str, str]
    levels: dict[str, dict[str, str]]
    curves: dict[CurveTerm, str] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        specs: Sequence[Specification],
        labels: Any,
        level_labels: Any,
        others: Iterable[str] = (),
    ) -> "Names":
        """Check the labels, and lay them over those that came with the data.

        Any column or term may have one, so one dict serves every table. `others` are the
        columns to be shown beside the models' own.
        """
        labels = {} if labels is None else labels
        level_labels = {} if level_labels is None else level_labels
        if not isinstance(labels, Mapping):
            raise MultinomialError('labels must be a dict, such as {"age": "Age (years)"}.')
        for key, label in labels.items():
            if not isinstance(label, str | None):
                raise MultinomialError(
                    f"The label of {key!r} must be text or None, not {type(label).__name__}. "
                    "Levels go in level_labels."
                )
        if not isinstance(level_labels, Mapping) or not all(
            isinstance(own, Mapping) for own in level_labels.values()
        ):
            raise MultinomialError(
                'level_labels must be a dict of dicts, such as {"sex": {"f": "Female"}}.'
            )
        aliases: dict[str, str] = {INTERCEPT: INTERCEPT}
        known: dict[str, list[Any]] = {}
        for spec in specs:
            names = variable_names(spec)
            for term in spec.formula.terms:
                own = ":".join(names[text] for text in term)
                aliases |= {own: own, ":".join(term): own}
            plain = [*(spec.data_columns or others), *spec.design.columns, *names.values()]
            aliases |= names | {name: name for name in (*plain, outcome_name(spec))}
            for name, levels in _known_levels(spec).items():
                known.setdefault(name, []).extend(levels)

        def resolved(name: Any, option: str) -> str:
            # A stored fit has forgotten the data's other columns, so it can't tell a typo.
            if str(name) not in aliases and specs and all(each.data_columns for each in specs):
                return _other_term(str(name), aliases, option)
            return aliases.get(str(name), str(name))

        by_level = {}
        for given, own_labels in level_labels.items():
            name = resolved(given, "level_labels")
            keys = {label_text(level) for level in known.get(name) or list(own_labels)}
            for level in own_labels:
                if label_text(level) not in keys:
                    raise unknown(f"level of {name}", level, dict.fromkeys(known[name]))
            by_level[name] = _without_blanks({label_text(k): v for k, v in own_labels.items()})
        merged = _data_labels(specs) | {resolved(k, "labels"): v for k, v in labels.items()}
        shown = {name for each in specs for name in (outcome_name(each), *each.design.columns)}
        by_name = _unambiguous(_without_blanks(merged), shown.union(others))
        return cls(by_name, by_level, curve_tags(list(specs)))

    def column(self, name: str) -> str:
        return self.labels.get(name, one_line(name))

    def variable(self, spec: Specification, text: str, name: str) -> str:
        """Label a variable. A transform stays in view, as in "log(Income)" or "Age (spline)"."""
        expression = spec.formula.variables[text]
        if name in self.labels:
            return self.labels[name]
        if curve := curve_of(spec, text):
            tag = say(self.curves.get(curve, curve.kind))
            return f"{written(curve.argument, self.column)} ({tag})"
        inner = _unwrapped(expression)
        if isinstance(inner, Call) and inner.function == "cut":
            # Its levels show the breaks, so a column that is only cut needs no more.
            inside = text_of(first_argument(inner))
            if spec.design.readers.get(inside) == [text]:
                return self.column(inside)
        is_recoded = name != _plain(expression) and inner is not expression
        return written(expression, self.column) + f" ({say('groups')})" * is_recoded

    def term(self, code: str) -> str:
        """Label a term, or a sum of terms, by its text in a formula."""
        return self.labels.get(code) or code_written(code, self.column)

    def level(self, name: str, level: Any) -> str:
        return self.levels.get(name, {}).get(label_text(level), level_text(label_text(level)))

    def classes(self, spec: Specification) -> list[str]:
        name = spec.recipe.classes_column or outcome_name(spec)
        labels = [self.level(name, each) for each in spec.classes]
        if len(set(labels)) < len(labels):
            raise MultinomialError(f"Two classes have the same label: {quoted(labels)}.")
        return labels

    def outcome(self, spec: Specification) -> str:
        """Label the outcome, or return "" if it has no name that a reader would know."""
        name = outcome_name(spec)
        nameless = spec.recipe.count_columns is not None or (spec.from_arrays and name == "y")
        return self.labels.get(
            name, "" if nameless else written(spec.formula.response, self.column)
        )
