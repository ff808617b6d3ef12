"""Numbers as text. A small estimate or p-value is never shown as 0."""

import math


def decimal_text(value: float, decimals: int, significant: int) -> str:
    """Write a number with `decimals` decimals, or more to show `significant` digits."""
    if not math.isfinite(value):
        return "" if math.isnan(value) else "inf" if value > 0 else "-inf"
    if value == 0:
        return f"{0:.{decimals}f}"
    exponent = int(f"{value:.{significant - 1}e}".split("e")[1])
    if not -5 < exponent < 6:
        return f"{value:.{max(significant - 1, 1)}e}"
    return f"{value:.{max(decimals, significant - 1 - exponent)}f}"


def statistic_text(value: float, decimals: int = 2) -> str:
    return "" if math.isnan(value) else f"{value:z.{decimals}f}"


def p_text(p_value: float) -> str:
    return "<0.001" if p_value < 0.001 else statistic_text(p_value, 3)


def count_text(value: float) -> str:
    return "" if math.isnan(value) else f"{value:,.{2 if value % 1 else 0}f}"


def interval_name(alpha: float | None) -> str:
    return "CI" if alpha is None else f"{100 * (1 - alpha):.6g}% CI"
