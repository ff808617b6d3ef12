"""An estimate and its uncertainty, as the text of a table's cells."""

import math
from dataclasses import dataclass, replace
from typing import Any

from multinomial.output.language import say
from multinomial.output.numbers import decimal_text

REFERENCE = "Reference"
_MOST_DECIMALS, _MOST_LEADING_DECIMALS = 14, 6


@dataclass(frozen=True)
class Entry:
    """One estimate. `mark` has the words that stand in for it, or a sign that follows it."""

    estimate: float = math.nan
    std_error: float = math.nan
    conf_low: float = math.nan
    conf_high: float = math.nan
    p_value: float = math.nan
    mark: str = ""
    status: str = ""

    @property
    def is_test(self) -> bool:
        """Say whether it is a p-value alone, as in a row "p for trend"."""
        return math.isnan(self.estimate) and not self.mark and not math.isnan(self.p_value)


@dataclass(frozen=True)
class CellStyle:
    """How to write estimates. A p-value gets one star for each level in `stars` above it."""

    ratios: bool
    intervals: bool
    digits: int
    stars: tuple[float, ...]
    percent: bool = False

    def estimate(self, entry: Entry) -> str:
        entry = replace(entry, mark=say(entry.mark))
        if self.percent:
            names = ("estimate", "std_error", "conf_low", "conf_high")
            scaled: dict[str, Any] = {name: 100 * getattr(entry, name) for name in names}
            entry = replace(entry, **scaled)
        decimals = self._decimals(entry)
        middle, error, low, high = (
            self._number(value, decimals)
            for value in (entry.estimate, entry.std_error, entry.conf_low, entry.conf_high)
        )
        if math.isnan(entry.estimate):
            # A profile interval can bound a separated coefficient on one side.
            ends = (entry.conf_low, entry.conf_high)
            bounded = any(math.isfinite(end) and end != 0 for end in ends) and self.intervals
            return f"{entry.mark}\n({low}, {high})" if bounded else entry.mark
        if (
            math.isnan(entry.std_error)
            or entry.status == "fixed"
            or entry.estimate == entry.std_error == 0
        ):
            return middle + entry.mark
        stars = "*" * sum(entry.p_value < level for level in self.stars)
        spread = f" ({low}, {high})" if self.intervals else f"\n({error})"
        if entry.status == "unbounded":
            spread = f"{spread[0]}({say('unbounded')})"
        return f"{middle}{stars}{spread}{entry.mark}"

    def _decimals(self, entry: Entry) -> int:
        """Return `digits`, unless they would hide the effect or its uncertainty.

        Then return enough for a significant digit of whatever was hidden.
        """
        null, low, high = float(self.ratios), entry.conf_low, entry.conf_high

        def alike(a: float, b: float) -> bool:
            return round(a, self.digits) == round(b, self.digits)

        hidden = []
        if self.ratios and alike(entry.estimate, 0):
            hidden.append(entry.estimate)
        if math.isnan(entry.std_error):
            hidden += [abs(entry.estimate - null)] * alike(entry.estimate, null)
        elif not self.intervals:
            hidden += [entry.std_error] * alike(entry.std_error, 0)
        elif alike(low, high) or (alike(entry.estimate, null) and not low <= null <= high):
            hidden.append((high - low) / 2)
        # A ratio this near to 1, or an interval this narrow, is rounding error.
        least = 10.0**-_MOST_DECIMALS * abs(entry.estimate) * self.ratios
        needed = (-math.floor(math.log10(size)) for size in hidden if least < size < math.inf)
        return max([self.digits, *needed])

    def _number(self, value: float, decimals: int) -> str:
        many = decimals > max(self.digits, _MOST_LEADING_DECIMALS)
        if not abs(value) < 1e6 or (many and (abs(value) < 1e-4 or decimals > _MOST_DECIMALS)):
            return decimal_text(value, self.digits, 2)
        if self.ratios and value > 0 and round(value, decimals) == 0:
            return f"<{10.0**-decimals:.{decimals}f}"
        return f"{value:z.{decimals}f}"
