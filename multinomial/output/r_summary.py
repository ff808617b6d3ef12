"""The printout of R's summary(multinom(...)), character for character."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import pandas as pd
from wcwidth import ljust, rjust, width

from multinomial.output.hints import GivesHints
from multinomial.text import one_line, printable, wrapped

_DIGITS, _WIDTH = 7, 80


@dataclass(frozen=True, repr=False)
class RSummary(GivesHints):
    """A summary in R's layout. It prints as text and shows as HTML in a notebook."""

    text: str

    def as_text(self) -> str:
        """Return the summary as plain text."""
        return self.text

    def as_html(self) -> str:
        """Return the summary as HTML."""
        return f'<pre style="white-space:pre;overflow-x:auto">{escape(self.text)}</pre>'

    def __repr__(self) -> str:
        return printable(self.text)

    def _repr_html_(self) -> str:
        return self.as_html()


def r_format(values: Sequence[float]) -> list[str]:
    """Write numbers in one shared format that shows each to 7 significant digits."""
    finite = [value + 0.0 for value in values if math.isfinite(value)]
    parts = [f"{abs(value):.{_DIGITS - 1}e}".split("e") for value in finite]
    digits = [max(len(mantissa.replace(".", "").rstrip("0")), 1) for mantissa, _ in parts]
    decimals = max((d - 1 - int(e) for d, (_, e) in zip(digits, parts, strict=True)), default=0)
    fixed, scientific = f".{max(decimals, 0)}f", f".{max(digits, default=1) - 1}e"

    def widest(style: str) -> int:
        return max((len(format(value, style)) for value in finite), default=0)

    style = fixed if widest(fixed) <= widest(scientific) else scientific
    special = {math.inf: "Inf", -math.inf: "-Inf"}
    return [format(v + 0.0, style) if math.isfinite(v) else special.get(v, "NA") for v in values]


def _matrix(frame: pd.DataFrame) -> list[str]:
    """Print a matrix as R does, wrapping its columns into bands of under 80 characters."""
    labels = ["", *(one_line(str(label)) for label in frame.index)]
    margin = max(map(width, labels))
    bands: list[list[str]] = []
    for name, values in frame.items():
        cells = [one_line(str(name)), *r_format(values.tolist())]
        size = 1 + max(map(width, cells))
        if not bands or width(bands[-1][0]) + size >= _WIDTH:
            bands.append([ljust(label, margin) for label in labels])
        bands[-1] = [line + rjust(cell, size) for line, cell in zip(bands[-1], cells, strict=True)]
    return [line for band in bands for line in band]


def r_summary(
    formula: str,
    values: pd.DataFrame,
    errors: pd.DataFrame,
    two_levels: bool,
    deviance: float,
    aic: float,
    notes: Sequence[str],
) -> RSummary:
    """Lay out (K-1) x p frames. A two-level factor has a layout of its own."""
    lines = ["Call:", f"multinom(formula = {one_line(formula)})", "", "Coefficients:"]
    if two_levels:
        lines += _matrix(pd.DataFrame({"Values": values.iloc[0], "Std. Err.": errors.iloc[0]}))
    else:
        lines += [*_matrix(values), "", "Std. Errors:", *_matrix(errors)]
    lines += ["", f"Residual Deviance: {r_format([deviance])[0]} ", f"AIC: {r_format([aic])[0]} "]
    for note in notes:
        lines += ["", *wrapped(note, _WIDTH)]
    return RSummary("\n".join(lines))
