"""The user's choice of intervals, digits and stars, and the legend that explains it."""

from typing import Any

from multinomial.errors import MultinomialError, check_choice, check_fraction, check_whole
from multinomial.output.entries import ShownModel
from multinomial.output.measures import MEASURES
from multinomial.output.tables.cells import CellStyle

_STARS = (0.1, 0.05, 0.01)


def check_digits(digits: Any, least: int) -> None:
    check_whole("digits", digits, least, 12)


def cell_style(kind: str, uncertainty: Any, alpha: float, stars: Any, digits: Any) -> CellStyle:
    check_choice("uncertainty", uncertainty, [None, "ci", "profile", "percentile", "se"])
    check_fraction("alpha", alpha)
    ratios = MEASURES[kind].is_ratio
    intervals = not MEASURES[kind].is_coefficient if uncertainty is None else uncertainty != "se"
    if ratios and not intervals:
        raise MultinomialError(
            "A ratio's standard error is on the log scale, so it is shown with an interval. For "
            'standard errors, use kind="coef" or "effects".'
        )
    if not intervals and alpha != 0.05:
        raise MultinomialError('alpha sets the level of intervals: add uncertainty="ci".')
    digits = (2 if ratios else 3) if digits is None else digits
    check_digits(digits, 1)
    stars = not intervals if stars is None else stars
    if isinstance(stars, bool):
        stars = _STARS * stars
    if not isinstance(stars, list | tuple):
        raise MultinomialError("stars must be True, False or levels such as [0.05, 0.01, 0.001].")
    for level in stars:
        check_fraction("Each level of stars", level)
    return CellStyle(ratios, intervals, digits, tuple(sorted(set(stars), reverse=True)))


def legend_text(
    models: list[ShownModel], kind: str, uncertainty: Any, style: CellStyle, p: bool
) -> str:
    terms = list(filter(None, [MEASURES[kind].legend]))
    if not any(model.has_errors for model in models):
        return "".join(f"{term}." for term in terms)
    if not style.intervals:
        terms.append("SE, standard error")
    elif uncertainty in ("profile", "percentile"):
        how = "profile-likelihood" if uncertainty == "profile" else "bootstrap percentile"
        tests = "; p-values are from Wald tests" * bool(p or style.stars)
        terms.append(f"CI, {how} confidence interval{tests}")
    else:
        terms.append("CI, confidence interval")
    levels = [f"{'*' * n} p < {level:g}" for n, level in enumerate(style.stars, 1)]
    return " ".join(f"{'; '.join(part)}." for part in (terms, levels) if part)
