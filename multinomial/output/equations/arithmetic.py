"""Numbers, sums and names as text."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from multinomial.formula.design import told_apart
from multinomial.formula.labels import label_text
from multinomial.formula.tree import Literal, name_text, number_text, text_of
from multinomial.text import one_line


def figure(value: float, digits: int = 17) -> str:
    """Write a number to some significant digits, or exactly."""
    if not np.isfinite(value):
        return number_text(value)
    return repr(float(f"{value + 0.0:.{digits}g}")).removesuffix(".0")


def literal(value: Any) -> str:
    """Write a level, or a constant. A negative number is bracketed, since -2^2 is -4."""
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int | float | np.number):
        text = str(value) if isinstance(value, int | np.integer) else figure(float(value))
        return f"({text})" if value < 0 else text
    return text_of(Literal(label_text(value)))


def less(x: str, amount: float, digits: int) -> str:
    return f"{x} {'-' if amount > 0 else '+'} {figure(abs(amount), digits)}" if amount else x


def summands(terms: Iterable[tuple[float, str]], digits: int) -> list[str]:
    """Write each weight times its text, with its sign. The text of a constant is empty."""
    found: list[str] = []
    for weight, text in terms:
        if weight:
            size = figure(abs(weight), digits)
            product = text if size == "1" and text else f"{size} * {text}" if text else size
            signs = ("+ ", "- ") if found else ("", "-")
            found.append(signs[int(weight < 0)] + product)
    return found or ["0"]


def total(terms: Iterable[tuple[float, str]], digits: int) -> str:
    """Write a sum: on one line if it is short, and otherwise with a line for each term."""
    parts = summands(terms, digits)
    return " ".join(parts) if len(parts) < 3 and len("".join(parts)) < 70 else column(parts)


def column(parts: list[str]) -> str:
    return "(\n" + "".join(f"    {part}\n" for part in parts) + ")"


class Script:
    """Lines of text, which name their results without hiding any of the data's columns."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.lines: list[str] = []
        self._taken = list(taken)

    def define(self, words: str, value: str, remark: str = "") -> str:
        """Add a line that gives a value a name, and return the name."""
        name = told_apart([*self._taken, re.sub(r"\W+", "_", words).strip("_") or "x"])[-1]
        self._taken.append(name)
        self.lines.append(f"{name_text(name)} = {value}" + f"  # {one_line(remark)}" * bool(remark))
        return name_text(name)

    def comment(self, text: str) -> None:
        self.lines.append(f"# {one_line(text)}")

    def heading(self, text: str) -> None:
        self.lines.append("")
        self.comment(text)
