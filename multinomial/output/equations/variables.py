"""A formula's variables in terms of the data's columns, with all that they learnt written out.

Every text here is one operand, in brackets if it needs them.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np

from multinomial.errors import MultinomialError
from multinomial.formula.callers import UserFunction
from multinomial.formula.nodes import Apply, Column, Constant, Node, columns_of, evaluate, settings
from multinomial.formula.tree import name_text
from multinomial.formula.values import (
    ColumnValues,
    Factor,
    Logical,
    Matrix,
    Value,
    is_time,
    numbers,
)
from multinomial.output.equations.arithmetic import Script, figure, less, literal, summands, total
from multinomial.output.equations.splines import Power, b_spline_powers, restricted_cubic_powers

_R_NAMES = {
    **{"absolute": "abs", "fabs": "abs", "ceil": "ceiling", "minimum": "pmin", "maximum": "pmax"},
    **{f"arc{name}": f"a{name}" for name in "sin cos tan sinh cosh tanh tan2".split()},
    **{name: name for name in "log log2 log10 log1p exp expm1 sqrt floor trunc sign".split()},
    **{name: name for name in "sin cos tan sinh cosh tanh".split()},
}
_R_FORMS = {
    "square": "({}^2)",
    "power": "({}^{})",
    "reciprocal": "(1 / {})",
    "fmin": "pmin({}, {}, na.rm = TRUE)",
    "fmax": "pmax({}, {}, na.rm = TRUE)",
}


def _any_of(tests: Iterable[str]) -> str:
    found = list(tests) or ["FALSE"]
    return found[0] if len(found) == 1 else f"({' | '.join(found)})"


class Variables:
    """Writes compiled variables. The columns of splines and the like get lines in the `script`."""

    def __init__(self, templates: dict[str, Value], script: Script, digits: int) -> None:
        self._empty, self._script, self._digits = ColumnValues(templates, 0), script, digits
        self._known: dict[Node, list[str]] = {}
        # The functions that are only named, since their code is not ours to write out.
        self.functions: dict[str, None] = {}

    def template(self, node: Node) -> Any:
        """Return a node's type and levels."""
        return evaluate(node, self._empty)

    def columns(self, node: Node) -> list[str]:
        """Write each column of a number, or of a matrix of them."""
        if node not in self._known:
            self._known[node] = self._columns(node)
        return self._known[node]

    def value(self, node: Node) -> str:
        return self.columns(node)[0]

    def tests(self, node: Node) -> list[str]:
        """Write, for each level of a factor or a logical value, the condition that a row has it."""
        template = self.template(node)
        if isinstance(template, Logical):
            return [f"(!{self.value(node)})", self.value(node)]
        levels = template.levels
        if not isinstance(node, Apply) or isinstance(node.function, UserFunction):
            return [f"({self.value(node)} == {literal(level)})" for level in levels]
        if (table := self._by_level(node)) is not None:
            return [
                _any_of(test for test, result in table if result.codes[0] == code)
                for code in range(len(levels))
            ]
        match node.function.__name__:
            case "binned":
                return self._intervals(self.value(node.operands[0]), *node.state[:3])
            case "interact":
                return reduce(
                    lambda first, second: [f"({a} & {b})" for b in second for a in first],
                    map(self.tests, node.operands),
                )
        # The factor of a number, or ifelse() of text.
        inner = node.operands[0] if node.function.__name__ == "to_factor" else node
        return [f"({self.value(inner)} == {literal(level)})" for level in levels]

    def _by_level(self, node: Apply) -> list[tuple[str, Any]] | None:
        """For an operation on one factor, list each level's condition and result."""
        varying = [each for each in node.operands if not isinstance(each, Constant)]
        template = self.template(varying[0])
        if len(varying) > 1 or not isinstance(template, Factor | Logical):
            return None
        found = []
        for code, test in enumerate(self.tests(varying[0])):
            one: Value = Logical(np.full(1, float(code)))
            if isinstance(template, Factor):
                one = Factor(np.full(1, code), template.levels, template.declared)
            operands = tuple(e if isinstance(e, Constant) else Constant(one) for e in node.operands)
            with suppress(MultinomialError):  # a level with no fitted rows
                result = evaluate(Apply(node.function, operands, node.state), self._empty)
                found.append((test, result))
        return found

    def _intervals(self, x: str, breaks: Any, right: bool, closed_end: bool) -> list[str]:
        found = []
        for at in range(len(breaks) - 1):
            above = ">=" if not right or (closed_end and at == 0) else ">"
            below = "<=" if right or (closed_end and at == len(breaks) - 2) else "<"
            ends = (above, breaks[at]), (below, breaks[at + 1])
            sides = [f"({x} {sign} {figure(end)})" for sign, end in ends if np.isfinite(end)]
            found.append(f"({' & '.join(sides)})" if len(sides) > 1 else "".join(sides) or "TRUE")
        return found

    def _columns(self, node: Node) -> list[str]:
        if isinstance(node, Constant):
            if is_time(node.value):
                return [f"as.Date({literal(str(node.value[0].astype('datetime64[D]')))})"]
            return [literal(each) for each in settings(node, "")] or ["NA"]
        if isinstance(node, Column):
            return self._picked(name_text(node.name), self.template(node))
        if isinstance(node.function, UserFunction):
            return self._picked(self._call(node, node.function), self.template(node))
        name, template = node.function.__name__, self.template(node)
        if name == "bind_columns":
            return [text for each in node.operands for text in self.columns(each)]
        if isinstance(template, Factor) and name != "if_else":
            return [self._label(node, template)]
        if self._goes_by_order(node) and (table := self._by_level(node)):
            terms = [(float(numbers(result)[0]), test) for test, result in table]
            return [f"({' '.join(summands((e for e in terms if not np.isnan(e[0])), 17))})"]
        operands = [self.value(each) for each in node.operands]
        if isinstance(template, Matrix) or name == "scaled":
            return self._basis(node, name, operands[0])
        return [self._operation(name, operands, node.state)]

    def _goes_by_order(self, node: Apply) -> bool:
        """Say whether it reads the order of a factor's levels, which their labels don't show."""
        name = node.function.__name__
        ranks = name == "as_numeric" or (name == "chain" and node.state[0][0][0] in "<>")
        factors = [e for e in node.operands if getattr(self.template(e), "declared", False)]
        if ranks and len(factors) > 1:
            raise MultinomialError("it ranks one factor against another. Make that a column")
        return ranks and bool(factors)

    def _label(self, node: Node, template: Factor) -> str:
        """Write a computed factor's label, for a comparison or a function to read."""
        pairs = list(zip(self.tests(node), template.levels, strict=True))
        return "".join(f"ifelse({t}, {literal(v)}, " for t, v in pairs) + "NA" + ")" * len(pairs)

    def _picked(self, text: str, template: Any) -> list[str]:
        if not isinstance(template, Matrix):
            return [text]
        return [f"{text}[, {at + 1}]" for at in range(len(template.values))]

    def _call(self, node: Apply, function: UserFunction) -> str:
        self.functions[function.name] = None
        columns, arguments = map(self.value, node.operands), []
        for key, own in function.arguments:
            if own is ...:
                text = next(columns)
            elif np.ndim(own):
                text = f"c({', '.join(map(literal, np.ravel(own).tolist()))})"
            else:
                text = "NULL" if own is None else literal(own)
            arguments.append(f"{key} = {text}" if key else text)
        return f"{function.name}({', '.join(arguments)})"

    def _operation(self, name: str, operands: list[str], state: tuple[Any, ...]) -> str:
        x = operands[0]
        match name:
            case "chain":
                for sign, operand in zip(state[0], operands[1:], strict=True):
                    x = f"({x}^{operand})" if sign == "^" else f"({x} {sign} {operand})"
                return x
            case "elementwise":
                return self._function(state[0].__name__, *operands)
            case "folded":
                return reduce(lambda a, b: self._function(state[0].__name__, a, b), operands)
            case "negation":
                return f"(!{x})"
            case "is_in":
                return _any_of(f"({x} == {literal(each)})" for each in state[0])
            case "rounded" | "numpy_rounded":
                return f"round({x}, {state[0]})"
            case "as_date":
                return f"as.Date({x}{f', {literal(state[0])}' * (state[0] != 'ISO8601')})"
        function = {"is_na": "is.na", "as_numeric": "as.numeric", "if_else": "ifelse"}[name]
        return f"{function}({', '.join(operands)})"

    def _function(self, name: str, *operands: str) -> str:
        if name in ("negative", "positive"):
            return f"({'-' * (name == 'negative')}{operands[0]})"
        if name in _R_FORMS:
            return _R_FORMS[name].format(*operands)
        if name not in _R_NAMES:
            self.functions[f"np.{name}"] = None
        return f"{_R_NAMES.get(name, f'np.{name}')}({', '.join(operands)})"

    def _basis(self, node: Apply, name: str, x: str) -> list[str]:
        """Define the columns of a rescaled number, a polynomial or a spline."""
        stem, state, digits = "_".join(columns_of(node)), node.state, self._digits
        script = self._script
        if name == "raw_powers":
            return [x, *(f"{x}^{power}" for power in range(2, state[0] + 1))]
        if name == "scaled":
            centred = less(x, state[0], digits + 2)
            text = centred if state[1] == 1 else f"({centred}) / {figure(state[1], digits)}"
            return [script.define(f"{stem}_scaled", text)]
        if name == "polynomials":
            script.comment(f"Orthogonal polynomials of {x}")
            return self._polynomials(stem, x, *state)
        if name == "restricted_cubics":
            knots, plain = state[0], [x]
            sums = [restricted_cubic_powers(knots, at) for at in range(len(knots) - 2)]
        else:
            knots, weights, degree, ends = state
            sums = [list(b_spline_powers(knots, w, degree, ends is not None)) for w in weights.T]
            plain = []
        points = ", ".join(figure(each, 6) for each in np.unique(knots))
        script.comment(f"A spline of {x}, with knots at {points}")
        return plain + [
            script.define(
                f"{stem}_spline{at}", total((self._power(x, each) for each in own), digits)
            )
            for at, own in enumerate(sums, len(plain) + 1)
        ]

    def _power(self, x: str, power: Power) -> tuple[float, str]:
        weight, origin, exponent, starts = power
        if not exponent:
            return weight, f"({x} >= {figure(origin)})" * starts
        distance = less(x, origin, self._digits + 2)
        base = f"pmax({distance}, 0)" if starts else f"({distance})"
        return weight, base + f"^{exponent}" * (exponent > 1)

    def _polynomials(self, stem: str, x: str, centres: Any, norms: Any) -> list[str]:
        """Follow the recurrence of `formula.bases.poly`, with each column at its final scale."""
        lengths, found = np.sqrt([1, *norms[1:]]), [""]
        for k, centre in enumerate(centres[:-1]):
            product = " * ".join(filter(None, [f"({less(x, centre, self._digits + 2)})", found[k]]))
            terms = [(lengths[k] / lengths[k + 1], product)]
            if k:
                weight = norms[k] / norms[k - 1] * lengths[k - 1] / lengths[k + 1]
                terms.append((-weight, found[k - 1]))
            found.append(self._script.define(f"{stem}_poly{k + 1}", total(terms, self._digits)))
        return found[1:]
