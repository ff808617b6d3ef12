"""A formula's code, written for a reader: `I(age^2)` as "Age²"."""

import re
from collections.abc import Callable

from multinomial.errors import MultinomialError
from multinomial.formula.parser import parse_expression
from multinomial.formula.tree import Call, Chain, Expression, Literal, Name, Unary, text_of
from multinomial.output.language import listed, say
from multinomial.text import one_line

# These only choose a column's coding, so factor(x) is labelled as x.
CODINGS = frozenset("C factor as.factor ordered as.ordered relevel".split())
_SILENT = CODINGS | {"I", "as.numeric", "as.integer", "offset"}
# What a function makes of its first argument.
_KINDS = {
    **dict.fromkeys(["ns", "bs", "rcs"], "spline"),
    **{"poly": "polynomial", "cut": "groups", "scale": "standardised", "is.na": "missing"},
}
_SIGNS = {":": " × ", "*": " × ", "/": "/", ">=": " ≥ ", "<=": " ≤ ", "==": " = ", "!=": " ≠ "}
_WORDS = {"&": "and", "|": "or", "%in%": "in"}
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def first_argument(call: Call) -> Expression:
    unnamed = (value for keyword, value in call.arguments if keyword is None)
    return dict(call.arguments).get("x") or next(unnamed, call.arguments[0][1])


def level_text(text: str) -> str:
    """Write TRUE as "Yes", and an interval with no end as an inequality."""
    if text in ("TRUE", "FALSE"):
        return say("Yes" if text == "TRUE" else "No")
    if below := re.fullmatch(r"[(\[]-Inf, ?([-+.e\d]+)([)\]])", text):
        return f"{'<' if below[2] == ')' else '≤'} {below[1]}"
    if above := re.fullmatch(r"([(\[])([-+.e\d]+), ?Inf[)\]]", text):
        return f"{'>' if above[1] == '(' else '≥'} {above[2]}"
    return one_line(text)


def written(expression: Expression, label: Callable[[str], str]) -> str:
    """Write an expression, with each column under its `label`."""

    def text(each: Expression) -> str:
        return written(each, label)

    def operand(each: Expression) -> str:
        while isinstance(each, Call) and each.function in _SILENT and each.arguments:
            each = first_argument(each)
            if isinstance(each, Chain) and each.operators != ("^",):
                return f"({text(each)})"
        return text(each)

    match expression:
        case Name("TRUE" | "FALSE" as name, False):
            return level_text(name)
        case Name(name):
            return label(name)
        case Literal(value):
            return one_line(value) if isinstance(value, str) else f"{value:.15g}"
        case Unary(operator, inside):
            return f"{say('not')} {text(inside)}" if operator == "!" else operator + operand(inside)
        case Chain((base, Literal(int() | float() as power)), ("^",)) if power % 1 == 0:
            return operand(base) + str(int(power)).translate(_RAISED)
        case Chain((Literal(1), group), ("|",)):
            return say(f"random intercept for {text(group)}")
        case Chain((Chain((Literal(0 | 1 as constant), *slopes)), group), ("|",)):
            kind = "intercept and slopes" if constant else "slopes"
            return say(f"random {kind} of {listed(map(text, slopes))} for {text(group)}")
        case Chain(operands, operators):
            signs = (
                _SIGNS.get(e) or f" {say(_WORDS[e]) if e in _WORDS else e} " for e in operators
            )
            return "".join(a + operand(b) for a, b in zip(["", *signs], operands, strict=True))
        case Call("$", (_, (_, column))):
            return text(column)
        case Call("[," | "[") | Call(_, ()):
            return one_line(text_of(expression))
        case Call(function) if function in _SILENT:
            return text(first_argument(expression))
        case Call(function, arguments) if function in _KINDS:
            kind = _KINDS[function] if function != "scale" or not arguments[1:] else "rescaled"
            return f"{text(first_argument(expression))} ({say(kind)})"
        case Call(function, arguments):
            inside_text = ", ".join(f"{key} = " * bool(key) + text(each) for key, each in arguments)
            return f"{function * (function not in ('(', 'c'))}({inside_text})"


def code_written(code: str, label: Callable[[str], str]) -> str:
    """The same for a term's text, or a formula's right side. Other text is a column's name."""
    try:
        return written(parse_expression(code, "term"), label)
    except MultinomialError:
        return label(code)
