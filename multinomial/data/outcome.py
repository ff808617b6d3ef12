"""The outcome: a column of classes, or a matrix of counts."""

from typing import Any

import numpy as np

from multinomial import limits
from multinomial.errors import MultinomialError, quoted
from multinomial.formula.compiler import Compiler, naming
from multinomial.formula.contrasts import Coding
from multinomial.formula.design import Variable
from multinomial.formula.factors import distinct_numbers, to_factor
from multinomial.formula.nodes import Apply, Column, Node
from multinomial.formula.tree import Expression, text_of
from multinomial.formula.values import Factor, Logical, Matrix, as_factor, as_labels
from multinomial.numerics import Array

_FEW_FRACTIONS = 10
_FEW_WHOLE_NUMBERS = 20
_MANY_WHOLE_NUMBERS = 100


def compile_outcome(compiler: Compiler, expression: Expression) -> Node:
    """Compile the outcome into a factor, logical values or a matrix of counts."""
    text, node = text_of(expression), compiler.variable(expression)
    template = compiler.summaries.template(node)
    if isinstance(template, Factor | Logical) or is_counts(template):
        return node
    with naming(text):
        values = distinct_numbers(compiler.summaries, node)
        n_rows = compiler.summaries.total(node, len) if len(values) > 2 else np.inf
    if values.dtype.kind == "f" and np.isinf(values).any():
        raise MultinomialError(f"The outcome {text} has infinite values.")
    whole = bool((values % 1 == 0).all())
    few = _FEW_WHOLE_NUMBERS if whole else 2
    most = _MANY_WHOLE_NUMBERS if whole else _FEW_FRACTIONS
    if len(values) > most or len(values) > max(few, n_rows / 5):
        raise MultinomialError(
            f"The outcome {text} looks continuous: it has many distinct numbers, such as "
            f"{quoted(values[:4].tolist())}. This model needs classes. Group them with "
            f"cut({text}, ...), or write factor({text}) if each number is a class."
        )
    # A column of nullable integers is read as floats, but its labels are integers.
    types = compiler.source.frame.dtypes
    if isinstance(node, Column) and getattr(types.get(node.name), "kind", "") in ("i", "u"):
        values = np.array([int(value) for value in values], object)
    return Apply(to_factor, (node,), (as_labels(values), True, None))


def is_counts(template: Any) -> bool:
    return isinstance(template, Matrix) and len(template.values) > 1


def all_classes(template: Any, text: str) -> tuple[Any, ...]:
    if not is_counts(template):
        return as_factor(template).levels
    names = tuple(name or str(place + 1) for place, name in enumerate(template.suffixes))
    if len(set(names)) < len(names):
        raise MultinomialError(f"The outcome {text} has two columns with the same name.")
    return names


def outcome_variable(text: str, node: Node, labels: tuple[Any, ...], totals: Array) -> Variable:
    """Describe the outcome by the classes that have rows."""
    present = totals > 0
    classes = tuple(label for label, kept in zip(labels, present, strict=True) if kept)
    if len(classes) < 2:
        raise MultinomialError(
            f"The outcome {text} has only one class, {quoted(classes)}, in the fitted rows. "
            "The model needs two or more."
        )
    if len(classes) > limits.CLASSES:
        raise MultinomialError(
            f"The outcome {text} has {len(classes):,} classes, and the limit is "
            f"{limits.CLASSES:,}. Is it an identifier or a measurement?"
        )
    return Variable(text, node, Coding(()), classes, recoding(present))


def recoding(present: Array) -> Array | None:
    """Number the levels that are present, with -1 for the others; None if all are."""
    return None if present.all() else np.where(present, np.cumsum(present) - 1, -1)
