"""An estimate and its uncertainty, as the text of a table's cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from multinomial.output.numbers import decimal_text

REFERENCE = "Reference"
_SIGNIFICANT, _MOST_DECIMALS = 2, 14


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


@dataclass(frozen=True)
class CellStyle:
    """How to write estimates. A p-value gets one star for each level in `stars` above it."""

    ratios: bool
    intervals: bool
    digits: int
    stars: tuple[float, ...]

    def estimate(self, entry: Entry) -> str:
        ends = [entry.conf_low, entry.conf_high]
        if entry.mark and math.isnan(entry.estimate):
            # A profile interval can bound a separated coefficient on one side.
            bounded = any(math.isfinite(end) and end != 0 for end in ends) and self.intervals
            return f"{entry.mark}\n({', '.join(self._numbers(ends))})" if bounded else entry.mark
        # An estimate this small beside its standard error is rounding error, so show 0.
        noise = not self.ratios and abs(entry.estimate) < 1e-9 * entry.std_error
        estimate = 0.0 if noise else entry.estimate
        if math.isnan(entry.std_error):
            return self._numbers([estimate])[0] + entry.mark
        stars = "*" * sum(entry.p_value < level for level in self.stars)
        if self.intervals:
            middle, low, high = self._numbers([estimate, *ends])
            if not self.ratios and "e" not in low + high:
                # Round both ends like the shorter one, but keep a significant digit in each.
                decimals = min(len(end.partition(".")[2]) for end in (low, high))
                low, high = (decimal_text(end, max(decimals, self.digits), 1) for end in ends)
            return f"{middle}{stars} ({low}, {high}){entry.mark}"
        middle, error = self._numbers([estimate, entry.std_error])
        return f"{middle}{stars}\n({error}){entry.mark}"

    def _numbers(self, values: Sequence[float]) -> list[str]:
        decimals = self.digits
        reach = max(abs(value - 1) for value in values)
        if self.ratios and 10.0**-_MOST_DECIMALS < reach < 1.5 * 10.0**-decimals:
            # Ratios that would all round to about 1.00 get more decimals, as in 1.000031.
            decimals = min(_SIGNIFICANT - 1 - math.floor(math.log10(reach)), _MOST_DECIMALS)
        return [decimal_text(value, decimals, _SIGNIFICANT) for value in values]
