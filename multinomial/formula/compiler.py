"""From a syntax tree to nodes. Names are only looked up: nothing is run as code."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from multinomial import limits
from multinomial.errors import MultinomialError, unknown
from multinomial.formula import operators
from multinomial.formula.callers import call_function
from multinomial.formula.contrasts import contrast_name, own_contrast, place_of
from multinomial.formula.frames import as_series
from multinomial.formula.functions import FUNCTIONS, TAKE_TEXT_AS_MEANT, call_numpy, number, texts
from multinomial.formula.indexing import pick_columns, table_of
from multinomial.formula.labels import check_text
from multinomial.formula.nodes import (
    Apply,
    Column,
    Constant,
    DataSummaries,
    Node,
    apply,
    settings,
    whole_setting,
)
from multinomial.formula.reading import read_vector
from multinomial.formula.source import Source
from multinomial.formula.tree import PICKS, Call, Chain, Expression, Literal, Name, Unary, text_of
from multinomial.formula.values import Factor, Logical, Matrix, is_time

_TRUE, _FALSE = Constant(Logical(np.ones(1))), Constant(Logical(np.zeros(1)))
_KEYWORDS = {
    "TRUE": _TRUE,
    "FALSE": _FALSE,
    "NA": Constant(Logical(np.full(1, np.nan))),
    "NULL": Constant(None),
    "Inf": number(np.inf),
}
# These give way to a column or a variable of the same name.
_FALLBACKS = {
    **dict.fromkeys(["T", "True"], _TRUE),
    **dict.fromkeys(["F", "False"], _FALSE),
    **dict.fromkeys(["pi", "np.pi"], number(np.pi)),
    "np.inf": number(np.inf),
    "np.nan": number(np.nan),
    "None": Constant(None),
}
_KEYWORD_SPELLINGS = {"contr": "contrast", "decimals": "digits", "object": "x", "from": "start"}


class naming:
    """Complete an error that was worded as a clause with the expression it is about.

    It is a class, since a generator would cost a wide formula much of its time.
    """

    def __init__(self, text: str) -> None:
        self._text = text

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        if not isinstance(error, MultinomialError):
            return
        if not (message := str(error))[:1].isupper() or not message.endswith("."):
            completed = f"In {self._text[:200]}, {message.rstrip('.')}."
            raise MultinomialError(completed) from error.__cause__


class Compiler:
    """Compiles expressions against one source of columns and the caller's names."""

    def __init__(self, source: Source, scope: Mapping[str, Any]) -> None:
        self.source, self.scope = source, scope
        self.summaries = DataSummaries(source)
        self._adopted: set[str] = set()

    def variable(self, expression: Expression) -> Node:
        """Compile an expression that must have a value for each row."""
        text = text_of(expression)
        with naming(text):
            node = self.node(expression)
            if isinstance(node, Constant):
                if isinstance(expression, Name):
                    raise self.unknown_column(expression.name)
                raise MultinomialError("there must be one value for each row of the data")
            if is_time(self.summaries.template(node)):
                raise MultinomialError(
                    f"Column {text!r} holds dates or times. Write as.numeric({text}) for days, or "
                    f"factor({text}), or leave it out of the formula."
                )
        return node

    def unknown_column(self, name: str) -> MultinomialError:
        error = unknown("column", name, self.source.places)
        if not self.source.in_memory or self.source.origin is None:
            return error
        return MultinomialError(
            f"{error} This stored fit holds no others: pass data= to update, with_data or mn.load."
        )

    def check_known(self, name: str) -> None:
        if name not in self.source.places and name not in self.scope:
            raise self.unknown_column(name)

    def node(self, expression: Expression) -> Node:
        match expression:
            case Literal(value):
                return texts([value]) if isinstance(value, str) else number(value)
            case Name():
                return self.name(expression, check=True)
            case Unary("!", operand):
                return apply(operators.negation, self.node(operand))
            case Unary(sign, operand):
                function = np.negative if sign == "-" else np.positive
                return call_numpy(function, self.node(operand))
            case Chain(operands, signs):
                return self.chain([self.node(operand) for operand in operands], signs)
            case Call(function) if function in PICKS:
                return self.picked(expression, check=True)
            case Call():
                return self.call(expression)

    def name(self, expression: Name, check: bool) -> Node:
        name = expression.name
        if name in _KEYWORDS and not expression.quoted:
            return _KEYWORDS[name]
        if name in self.source.places:
            return self.column(name, check)
        if name in self.scope:
            return self.outside_value(name, self.scope[name], check)
        if name in _FALLBACKS:
            return _FALLBACKS[name]
        raise self.unknown_column(name)

    def column(self, name: str, check: bool) -> Node:
        template = self.source.template(name)
        if check and isinstance(template, Factor) and not template.declared:
            check_text(name, template.levels)
        return Column(name)

    def picked(self, call: Call, check: bool) -> Node:
        """Compile `d$x` or `X[, -1]`. What equals a column of the data is that column."""
        values = self.picked_values(call)
        name, source = str(getattr(values, "name", None)), self.source
        if not source.in_memory:
            raise MultinomialError("with a Dask frame, write the column's name alone")
        if len(source.places.get(name, ())) == 1 and values.array.equals(source.series(name).array):
            return self.column(name, check)
        return self.outside_value(text_of(call), values, check)

    def picked_values(self, call: Call) -> Any:
        table, places = table_of(call, self.scope), [place for _, place in call.arguments[1:]]
        match places:
            case [Name(column)] if call.function == "$":
                return pick_columns(table, [column])
            case [columns] | [Name(""), columns] if len(places) == 2 or hasattr(table, "columns"):
                return pick_columns(table, settings(self.node(columns), "the index"))
        raise MultinomialError("only columns can be picked, as in X[, 1]. For rows, use subset=")

    def adopt(self, name: str, values: Any) -> None:
        if name not in self._adopted:
            self.source.adopt(name, values)
            self._adopted.add(name)

    def outside_value(self, name: str, value: Any, check: bool) -> Node:
        if isinstance(value, tuple | range):
            value = list(value)
        if hasattr(value, "to_pandas") and not hasattr(value, "schema"):
            value = as_series(value).array
        per_row = list | np.ndarray | pd.Series | pd.DataFrame | pd.Index | ExtensionArray
        if isinstance(value, per_row) and np.ndim(value) in (1, 2):
            if self.source.in_memory and len(value) == len(self.source.frame):
                self.adopt(name, value)
                return self.column(name, check)
            if np.ndim(value) == 1:
                return Constant(read_vector(value, name))
        if isinstance(value, int | float | np.generic) or (
            isinstance(value, str) and name not in _FALLBACKS
        ):
            return Constant(read_vector(value, name))
        if value is None or name in _FALLBACKS:
            return _FALLBACKS.get(name, Constant(None))
        raise self.unknown_column(name)

    def chain(self, operands: list[Node], signs: tuple[str, ...]) -> Node:
        if signs[0] != ":" and "%in%" not in signs:
            if signs[0] in ("==", "!="):
                self.check_labels(operands[0], operands[1])
                self.check_labels(operands[1], operands[0])
            return apply(operators.chain, *operands, state=(signs,))
        if len(signs) > 1:
            raise MultinomialError("a chain of : or %in% needs brackets")
        left, right = operands
        if signs[0] == "%in%":
            self.check_labels(left, right)
            return apply(operators.is_in, left, state=(settings(right, "the right of %in%"),))
        ends = [whole_setting(end, "each end of a range", -(10**9), 10**9) for end in operands]
        if abs(ends[1] - ends[0]) > 10 * limits.LEVELS:
            raise MultinomialError(f"a range may have at most {10 * limits.LEVELS:,} values")
        return number(np.linspace(ends[0], ends[1], abs(ends[1] - ends[0]) + 1))

    def check_labels(self, variable: Node, labels: Node) -> None:
        """Refuse a comparison with a label that no row has: it is probably mistyped."""
        if isinstance(labels, Constant) and not isinstance(variable, Constant):
            template = self.summaries.template(variable)
            if isinstance(template, Factor):
                for label in settings(labels, "the label"):
                    place_of(label, template.levels, None)

    def call(self, call: Call) -> Node:
        name = call.function.split("::")[-1].replace("numpy.", "np.", 1)
        own = self.scope.get(name)
        built_in = name in FUNCTIONS or name == "cbind" or operators.numpy_function(name)
        # An imported `scale` or `log` is surely not meant to replace R's; a written one is.
        written_here = getattr(own, "__module__", "") == self.scope.get("__name__")
        if callable(own) and (written_here or not built_in):
            arguments = [(key, self.node(argument)) for key, argument in call.arguments]
            result = call_function(self.summaries, text_of(call), own, arguments)
            if isinstance(result, Apply | Constant):
                return result
            self.adopt(text_of(call), result)
            return Column(text_of(call))
        if not built_in:
            raise unknown("function", call.function, [f for f in FUNCTIONS if f not in "(["])
        arguments = [
            (key, self.argument(name, place, key, argument))
            for place, (key, argument) in enumerate(call.arguments)
        ]
        if name == "cbind":
            return self.cbind(call, [node for _, node in arguments])
        if name in FUNCTIONS:
            return self.built_in(name, arguments)
        function: Any = operators.numpy_function(name)
        if len(arguments) != function.nin:
            raise MultinomialError(f"{name}() takes {function.nin} argument(s)")
        return call_numpy(function, *(node for _, node in arguments))

    def argument(self, function: str, place: int, key: str | None, argument: Expression) -> Node:
        if function == "C" and key in (None, "contr", "contrast") and place:
            return self.contrast(argument)
        if isinstance(argument, Name):
            return self.name(argument, check=function not in TAKE_TEXT_AS_MEANT)
        if isinstance(argument, Call) and argument.function in PICKS:
            return self.picked(argument, check=function not in TAKE_TEXT_AS_MEANT)
        return self.node(argument)

    def contrast(self, argument: Expression) -> Node:
        match argument:
            case Name(name) | Call(name, ()) if contrast_name(name):
                return Constant(name)
            case Name(name) if name in self.scope:
                return Constant(own_contrast(self.scope[name]))
            case Call("[", rows) if all(isinstance(row, Call) for _, row in rows):
                return Constant([settings(self.node(row), "a row") for _, row in rows])
        node = self.node(argument)
        if isinstance(node, Constant) and isinstance(node.value, Matrix):
            return Constant(node.value.values.T)
        return node

    def cbind(self, call: Call, operands: list[Node]) -> Node:
        if not operands:
            raise MultinomialError("cbind() needs columns")
        names = [
            key or (argument.name if isinstance(argument, Name) else "")
            for key, argument in call.arguments
        ]
        return apply(operators.bind_columns, *operands, state=(names,))

    def built_in(self, name: str, arguments: list[tuple[str | None, Node]]) -> Node:
        function = FUNCTIONS[name]
        positional = [node for key, node in arguments if key is None]
        keywords = {
            _KEYWORD_SPELLINGS.get(key, key.lower().replace(".", "_")): node
            for key, node in arguments
            if key is not None
        }
        try:
            inspect.signature(function).bind(self.summaries, *positional, **keywords)
        except TypeError as error:
            raise MultinomialError(f"the arguments of {name}() don't fit: {error}") from None
        return function(self.summaries, *positional, **keywords)
