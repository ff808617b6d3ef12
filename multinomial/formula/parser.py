"""One precedence parser for R's formulas and the expressions inside them."""

import re
import unicodedata
from typing import NamedTuple

from wcwidth import wcswidth

from multinomial import limits
from multinomial.errors import MultinomialError
from multinomial.formula.tree import BLANK, Call, Chain, Expression, Literal, Name, Unary, bracketed

_NAME = r"(?:[A-Za-z_.]|[^\x00-\x7f\s])(?:[\w.]|[^\x00-\x7f\s])*"
_TOKEN = re.compile(
    rf"""(?:\s|\#[^\n]*)*+(?:
      (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
    | (?P<name>{_NAME}(?:::{_NAME})?)
    | (?P<backticked>`(?:[^`\\]|\\.)+`)
    | (?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    | (?P<symbol>\*\*|[<>=!]=|%in%|%%|%/%|//|[-+*/:^~<>!&|()\[\],=$])
    | (?P<end>\Z)
    | (?P<other>.)
    )""",
    re.VERBOSE | re.DOTALL,
)
_LEVELS = ["|", "&", "!", "< > <= >= == !=", "+ -", "* /", "%in% %% %/%", ":", "sign", "^"]
_PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols.split()}
_NOT, _SIGN = _PRECEDENCE.pop("!"), _PRECEDENCE.pop("sign")
_PYTHON_OPERATORS = {"**": "^", "//": "%/%"}
_UNESCAPED = {"n": "\n", "t": "\t", "r": "\r"}
_HINTS = {
    "%": "The remainder is %%. A name with % in it goes in backticks.",
    "`": "The backtick is not closed.",
    '"': "The quote is not closed.",
    "'": "The quote is not closed.",
}
_BACKTICKS = "A name with spaces or symbols goes in backticks, as in `my var`."
# What keyboards and word processors put for our symbols, other than their full-width forms.
_LOOK_ALIKES = dict(
    zip("“”„‘’〜∼˜−–×、。【】≤≥≠", [*'"""\'\'~~~--*,.[]', "<=", ">=", "!="], strict=True)
)


class _Token(NamedTuple):
    kind: str
    text: str
    position: int


def parse_formula(text: str) -> tuple[Expression | None, Expression]:
    """Parse "left ~ right". The left side may be empty."""
    parser = _Parser(text, "formula")
    left = None if parser.token.text == "~" else parser.expression()
    if parser.token.kind == "end":
        raise parser.error('There is no ~. Write "outcome ~ predictors".')
    parser.expect("~")
    right = parser.expression()
    parser.expect("")
    return left, right


def parse_expression(text: str, what: str) -> Expression:
    parser = _Parser(text, what)
    expression = parser.expression()
    parser.expect("")
    return expression


def _foreign(letter: str) -> str:
    """Name a character that is no part of a name, and the plain one that it may stand for."""
    is_wide = unicodedata.east_asian_width(letter) == "F"
    plain = unicodedata.normalize("NFKC", letter) if is_wide else _LOOK_ALIKES.get(letter)
    if plain is None:
        return f"Unexpected {letter!r}. {_BACKTICKS}"
    kind = "full-width" if is_wide else "typographic"
    return f"Type {plain} in place of the {kind} {letter}, or put a name that has it in backticks."


class _Parser:
    def __init__(self, text: str, what: str) -> None:
        if not isinstance(text, str):
            raise MultinomialError(f"The {what} must be text, not {type(text).__name__}.")
        if len(text) > limits.FORMULA_LENGTH:
            raise MultinomialError(
                f"The {what} is longer than the limit, {limits.FORMULA_LENGTH:,} characters."
            )
        self.text, self.what = text, what
        self.depth = self.position = 0
        self.token = _Token("start", "", 0)
        self.advance()

    def error(self, problem: str, position: int | None = None) -> MultinomialError:
        at = self.token.position if position is None else position
        start = max(0, at - 60)
        before, after = (
            re.sub(r"\s", " ", part) for part in (self.text[start:at], self.text[at : at + 20])
        )
        return MultinomialError(
            f"Can't read the {self.what} at character {at + 1}. {problem}\n"
            f"  {before}{after}\n  {' ' * max(wcswidth(before), 0)}^"
        )

    def advance(self) -> _Token:
        """Move on, and return the token that was current."""
        found = _TOKEN.match(self.text, self.position)
        assert found and found.lastgroup  # the last alternatives match anything
        kind, previous = found.lastgroup, self.token
        text = _PYTHON_OPERATORS.get(found[kind], found[kind])
        self.token, self.position = _Token(kind, text, found.start(kind)), found.end()
        if kind == "other":
            raise self.error(f"Unexpected {text!r}. {_HINTS.get(text, _BACKTICKS)}")
        if kind == "name" and not text.isascii():
            for offset, letter in enumerate(text):
                if text.isdecimal() or (letter not in ".:" and not f"a{letter}".isidentifier()):
                    raise self.error(_foreign(letter), self.token.position + offset)
        return previous

    def unexpected(self, wanted: str) -> MultinomialError:
        if self.token.kind == "end":
            return self.error(f"It ends where {wanted} should follow.")
        hint = f" {_BACKTICKS}" if self.token.kind in ("name", "number") else ""
        if self.token.text in ("and", "or"):
            hint = " Write & for and, and | for or."
        if self.text[: self.position].endswith("||"):
            hint = ' Write one bar. For uncorrelated effects, pass re_covariance="independent".'
        return self.error(f"Expected {wanted}, not {self.token.text[:40]!r}.{hint}")

    def expect(self, symbol: str) -> None:
        if self.token.text != symbol:
            raise self.unexpected(repr(symbol) if symbol else "an operator such as +")
        self.advance()

    def expression(self, lowest: int = 0) -> Expression:
        self.depth += 1
        if self.depth > limits.FORMULA_DEPTH:
            raise self.error(f"It nests deeper than the limit, {limits.FORMULA_DEPTH} levels.")
        left = self.operand()
        while (level := _PRECEDENCE.get(self.token.text, -1)) >= lowest:
            operands = [left]
            operators: list[str] = []
            while _PRECEDENCE.get(self.token.text) == level:
                if operators and level == _PRECEDENCE["<"]:
                    raise self.error("Comparisons can't be chained. Write 0 < x & x < 1.")
                operators.append(self.advance().text)
                # ^ groups to the right, and its exponent may have a sign.
                operands.append(self.expression(level + (operators[-1] != "^")))
            left = Chain(tuple(operands), tuple(operators))
        self.depth -= 1
        return left

    def operand(self) -> Expression:
        kind, text, _ = self.token
        if kind == "end" or (kind == "symbol" and text not in ("-", "+", "!", "(", "[")):
            raise self.unexpected("a name or a value")
        self.advance()
        if kind == "number":
            digits = text.rstrip("L")
            # A long whole number is an identifier, whose last digits a float would lose.
            long = digits.isdigit() and 2**53 <= float(digits) < 1e100
            return Literal(int(digits) if long else float(digits))
        if kind in ("string", "backticked"):
            inside = re.sub(r"\\(.)", lambda m: _UNESCAPED.get(m[1], m[1]), text[1:-1])
            return Literal(inside) if kind == "string" else Name(inside, quoted=True)
        if kind == "name":
            return self.call(text) if self.token.text == "(" else self.picked(Name(text))
        if text == "[":
            return Call("[", self.arguments("]"))
        if text == "(":
            inner = self.expression()
            self.expect(")")
            return bracketed(inner)
        return Unary(text, self.expression(_NOT if text == "!" else _SIGN))

    def picked(self, owner: Name) -> Expression:
        """Read what follows a name in `d$x` or `X[, -1]`, if anything does."""
        if self.token.text == "$":
            self.advance()
            if self.token.kind not in ("name", "backticked"):
                raise self.unexpected("a column's name")
            return Call("$", ((None, owner), (None, Name(self.advance().text.strip("`"), True))))
        if self.token.text != "[":
            return owner
        self.advance()
        if self.token.text == ":":
            raise self.error("Indexing is R's: write X[, 1] for the first column.")
        blank = [(None, BLANK)] * (self.token.text == ",")
        if blank:
            self.advance()
        return Call("[,", ((None, owner), *blank, *self.arguments("]")))

    def call(self, function: str) -> Expression:
        self.advance()
        match function, self.arguments(")"):
            case "Q", ((None, Literal(str(name))),):
                return Name(name, quoted=True)
            case _, arguments:
                return Call(function, arguments)

    def arguments(self, closing: str) -> tuple[tuple[str | None, Expression], ...]:
        arguments: list[tuple[str | None, Expression]] = []
        while self.token.text != closing:
            argument = self.expression()
            if isinstance(argument, Name) and self.token.text == "=":
                self.advance()
                arguments.append((argument.name, self.expression()))
            else:
                arguments.append((None, argument))
            if self.token.text != ",":
                break
            self.advance()
        self.expect(closing)
        return tuple(arguments)
