"""A fit's summary, as text and as HTML."""

from dataclasses import dataclass
from functools import cached_property
from html import escape
from itertools import islice, zip_longest

import numpy as np
import pandas as pd
from wcwidth import ljust, rjust, width

from multinomial.output.hints import GivesHints
from multinomial.output.numbers import decimal_text, p_text, statistic_text
from multinomial.text import one_line, printable, wrapped

_LEAST_WIDTH = 78
_CELL = "padding:0.25em 0.5em;white-space:nowrap;text-align"
_LEFT, _RIGHT = f'style="{_CELL}:left"', f'style="{_CELL}:right"'
_APART = f'style="{_CELL}:right;padding-left:2em"'
_TABLE = '<table style="border-collapse:collapse;table-layout:auto;width:auto;margin:0.6em 0">'


@dataclass(frozen=True)
class Equation:
    """A heading such as "B vs A", and the long frame of its coefficients.

    The frame's `mark` column has the words that stand in for a missing estimate.
    """

    heading: str
    frame: pd.DataFrame


@dataclass(frozen=True, repr=False)
class Summary(GivesHints):
    """A summary that prints as text and shows as HTML in a notebook."""

    title: str
    facts: tuple[tuple[str, str], ...]
    equations: tuple[Equation, ...]
    notes: tuple[str, ...]
    alpha: float
    has_tests: bool = True
    has_ratios: bool = True

    def _groups(self) -> dict[str, list[str]]:
        """Return the columns' headers, under the scale that they are on."""
        ends = [f"[{self.alpha / 2:g}", f"{1 - self.alpha / 2:g}]"]
        letter = "t" if len(self._degrees_of_freedom) else "z"
        df = ["df"] * (len(self._degrees_of_freedom) > 1)
        tests = ["std err", letter, *df, f"P>|{letter}|", *ends]
        if not self.has_tests:
            return {"": ["coef", *["odds ratio"] * self.has_ratios]}
        if not self.has_ratios:
            return {"": ["coef", *tests]}
        return {"coefficient": ["coef", *tests], "odds ratio": ["OR", *ends]}

    def _headers(self) -> list[str]:
        return [header for headers in self._groups().values() for header in headers]

    @cached_property
    def _degrees_of_freedom(self) -> set[float]:
        """The distinct finite ones. A single value is in the notes, and gets no column."""
        return {df for each in self.equations for df in each.frame.get("df", ()) if np.isfinite(df)}

    def _rows(self, equation: Equation) -> list[tuple[str, list[str], str]]:
        """Return each row's term, its cells, and the words that follow them."""
        rows = []
        for row in equation.frame.to_dict("records"):
            coef, error, low, high = (
                decimal_text(row[name], 4, 3)
                for name in ("estimate", "std_error", "conf_low", "conf_high")
            )
            logs = [row["estimate"], *[row["conf_low"], row["conf_high"]] * self.has_tests]
            with np.errstate(over="ignore"):
                ratios = [decimal_text(float(np.exp(log)), 3, 3) for log in logs]
            odds = [ratio * row.get("is_ratio", True) for ratio in ratios] * self.has_ratios
            df = [statistic_text(row["df"], 1)] if len(self._degrees_of_freedom) > 1 else []
            tests = [
                error,
                statistic_text(row["statistic"]),
                *df,
                p_text(row["p_value"]),
                low,
                high,
            ]
            cells = [coef, *tests * self.has_tests, *odds]
            if row["mark"] and not (low and high and row["p_value"] >= 0):
                cells = cells[: 1 + self.has_tests] if coef else []
            rows.append((one_line(str(row["term"])), cells, row["mark"]))
        return rows

    def as_text(self) -> str:
        """Return the summary as plain text."""
        headers = self._headers()
        blocks = [(one_line(each.heading), self._rows(each)) for each in self.equations]
        labels = [(heading, headers) for heading, _ in blocks]
        labels += [(f"  {term}", cells) for _, rows in blocks for term, cells, _ in rows]
        first = max(width(label) for label, _ in labels)
        columns = zip_longest(*(cells for _, cells in labels), fillvalue="")
        sizes = [2 + max(map(len, column)) for column in columns]
        facts = max(map(width, self._fact_lines(_LEAST_WIDTH)), default=0)
        first = max(first, max(_LEAST_WIDTH, facts) - sum(sizes))
        total = first + sum(sizes)

        def line(label: str, cells: list[str], mark: str = "") -> str:
            start = ljust(label, first) + "".join(map(rjust, cells, sizes))
            return f"{start}  {mark}" if mark else start

        lines = [*wrapped(self.title, total), "=" * total, *self._fact_lines(total)]
        # The rule above each equation names the groups of columns.
        rule, remaining = "-" * first, iter(sizes)
        for name, group in self._groups().items():
            size = sum(islice(remaining, len(group)))
            rule += f"  {f' {name} ':-^{size - 2}}" if name else "-" * size
        for heading, rows in blocks:
            lines += [rule, line(heading, headers)]
            lines += [line(f"  {term}", cells, mark) for term, cells, mark in rows]
        lines.append("=" * total)
        return "\n".join(lines + [text for note in self.notes for text in wrapped(note, total)])

    def _fact_lines(self, total: int) -> list[str]:
        half = (len(self.facts) + 1) // 2
        halves = self.facts[:half], self.facts[half:]
        left, right = (
            max((width(k) + 2 + width(one_line(v)) for k, v in facts), default=0)
            for facts in halves
        )
        left = max(left, min((total - 4) // 2, total - 4 - right))
        sides = [
            [f"{key}:" + rjust(one_line(value), size - width(key) - 1) for key, value in facts]
            for facts, size in zip(halves, (left, max(right, total - 4 - left)), strict=True)
        ]
        return [f"{a}    {b}".rstrip() for a, b in zip_longest(*sides, fillvalue="")]

    def as_html(self) -> str:
        """Return the summary as HTML."""
        half, headers = (len(self.facts) + 1) // 2, self._headers()
        facts = "".join(
            "<tr>"
            + "".join(f"<th {_LEFT}>{escape(k)}</th><td {_RIGHT}>{escape(v)}</td>" for k, v in pair)
            + "</tr>"
            for pair in zip_longest(self.facts[:half], self.facts[half:], fillvalue=("", ""))
        )
        groups, styles, body = "", [], []
        for name, group in self._groups().items():
            styles += [_APART, *[_RIGHT] * (len(group) - 1)]
            groups += bool(name) * (
                f'<th colspan="{len(group)}" style="{_CELL}:center;padding-left:2em">'
                f'<div style="border-bottom:1px solid">{name}</div></th>'
            )

        def tagged(tag: str, texts: list[str]) -> str:
            pairs = zip(styles, texts, strict=False)
            return "".join(f"<{tag} {style}>{escape(text)}</{tag}>" for style, text in pairs)

        for equation in self.equations:
            heading = f"<th {_LEFT}>{escape(equation.heading)}</th>{tagged('th', headers)}"
            top, *below = [f"<th></th>{groups}", heading] if groups else [heading]
            body.append(f'<tr style="background:none;border-top:1px solid">{top}</tr>')
            body += (f'<tr style="background:none">{row}</tr>' for row in below)
            for term, values, mark in self._rows(equation):
                cells = tagged("td", values)
                if mark:
                    span = max(len(headers) - len(values), 1)
                    cells += f'<td colspan="{span}" {_LEFT}><i>{escape(mark)}</i></td>'
                body.append(f"<tr><td {_LEFT}>{escape(term)}</td>{cells}</tr>")
        notes = "".join(
            f'<p style="max-width:50em;margin:0.4em 0">{escape(note)}</p>' for note in self.notes
        )
        # The classes keep a notebook from reading two dollar signs in labels as mathematics.
        return one_line(
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.title)}</b></p>'
            f'<div style="overflow-x:auto">{_TABLE}{facts}</table>{_TABLE}{"".join(body)}</table>'
            f"</div>{notes}</div>"
        )

    def __repr__(self) -> str:
        return printable(self.as_text())

    def _repr_html_(self) -> str:
        return self.as_html()
