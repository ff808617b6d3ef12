"""The user's choice of intervals, digits and stars, and the legend that explains it."""

from collections.abc import Mapping, Sequence
from typing import Any

from multinomial.errors import MultinomialError, check_choice, check_fraction, check_whole
from multinomial.output.entries import ShownModel
from multinomial.output.language import joined, say
from multinomial.output.measures import MEASURES
from multinomial.output.tables.cells import CellStyle

_STARS = (0.1, 0.05, 0.01)


def check_digits(digits: Any, least: int) -> None:
    check_whole("digits", digits, least, 12)


def cell_style(
    kind: str, uncertainty: Any, alpha: float, stars: Any, digits: Any, percent: bool = False
) -> CellStyle:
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
    digits = (1 if percent else 2 if ratios else 3) if digits is None else digits
    check_digits(digits, 1)
    stars = not intervals if stars is None else stars
    if isinstance(stars, bool):
        stars = _STARS * stars
    if not isinstance(stars, list | tuple):
        raise MultinomialError("stars must be True, False or levels such as [0.05, 0.01, 0.001].")
    for level in stars:
        check_fraction("Each level of stars", level)
    return CellStyle(ratios, intervals, digits, tuple(sorted(set(stars), reverse=True)), percent)


def cell_styles(
    measures: Sequence[str], uncertainty: Any, alpha: float, stars: Any, digits: Any, percent: bool
) -> dict[str, CellStyle]:
    """Return each measure's style. A plain estimate is a percentage only if nothing else can be."""
    scaled = {each for each in measures if percent and MEASURES[each].in_percent}
    scaled = scaled - {"estimate"} or scaled
    if percent and not scaled:
        raise MultinomialError(
            'percent is for probabilities and their differences, as from margins or kind="effects".'
        )
    return {e: cell_style(e, uncertainty, alpha, stars, digits, e in scaled) for e in measures}


def legend_text(
    models: list[ShownModel], styles: Mapping[str, CellStyle], uncertainty: Any, p: bool
) -> str:
    terms = list(dict.fromkeys(filter(None, (MEASURES[each].legend for each in styles))))
    style = next(iter(styles.values()))
    has_errors = any(model.has_errors for model in models)
    if has_errors and not style.intervals:
        terms.append(say("SE, standard error"))
    elif has_errors and uncertainty in ("profile", "percentile"):
        how = "profile-likelihood" if uncertainty == "profile" else "bootstrap percentile"
        terms.append(say(f"CI, {how} confidence interval"))
        terms += [say("p-values are from Wald tests")] * bool(p or style.stars)
    elif has_errors:
        terms.append(say("CI, confidence interval"))
    levels = [f"{'*' * n} p < {level:g}" for n, level in enumerate(style.stars * has_errors, 1)]
    return joined([say("; ").join(part) + say(".") for part in (terms, levels) if part])
