"""R's and statsmodels' spellings of our keywords."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any, TypeVar, cast

from multinomial import limits
from multinomial.errors import MultinomialError, check_fraction, unknown

F = TypeVar("F", bound=Callable[..., Any])

_NAMES = {
    "maxit": "maxiter",
    "na_action": "missing",
    "na.action": "missing",
    "freq_weights": "weights",
    "newdata": "data",
    "exog": "data",
    "type": "which",
    "sheet_name": "sheet",
    "distr": "link",
    "ref": "label",
}
# What to type where a function is given, as in R, a keyword that it lacks, a second "fit", or
# "more" arguments than it takes.
_ONE_TEST = "Leave it out: the test is the likelihood ratio's, or the one that suits the errors."
_INSTEAD = {
    ("anova", "fit"): "To compare fits, use mn.compare(small, large).",
    ("table", "fit"): 'Give the fits in a dict, as in mn.table({"Crude": a, "Adjusted": b}).',
    ("pred_table", "more"): "For new data, use fit.evaluate(test).confusion.",
    ("step", "k"): 'Use criterion="aic" for k = 2, or criterion="bic" for k = log(n).',
    **{(name, "ref"): "Use baseline=." for name in ("multinom", "lasso", "choice")},
    **{(name, "test"): _ONE_TEST for name in ("compare", "drop1", "add1", "step")},
}
_VALUES = {
    "missing": {
        **dict.fromkeys(["na.omit", "omit", "na.exclude", "exclude"], "drop"),
        **dict.fromkeys(["na.fail", "fail"], "raise"),
    },
    "which": dict.fromkeys(["prob", "response", "mean"], "probs") | {"link": "linear"},
    # statsmodels' other optimisers aim at the same maximum.
    "method": dict.fromkeys(["bfgs", "lbfgs", "ncg", "cg", "nm", "powell"], "newton"),
    "test": {"Chisq": "lr", "LR": "lr", "LRT": "lr", "Rao": "score", "Wald": "wald"},
    "cov_type": {kind.lower(): kind for kind in ("HC0", "HC1", "CR1", "CR2", "CR3")},
}
# In R or statsmodels these set what is printed or kept, a limit, or where the search starts
# and ends. None of them can change an exact fit. Text, as in model="probit", means something else.
_NO_EFFECT = frozenset(
    "Hess MaxNWts model trace disp full_output retall skip_hessian start_params tol gtol".split()
)
_GRIDS = frozenset(["at", "values", "scores", "order"])


def _check_ranges(name: str, given: Any) -> None:
    """Refuse a long `range`, which takes no memory until it is read."""
    for each in given.values() if isinstance(given, dict) else [given]:
        if isinstance(each, range) and each[limits.GRID_POINTS :]:
            raise MultinomialError(
                f"{name} has more than the limit of {limits.GRID_POINTS:,} points."
            )


def _check_habits(name: str, args: Any, keywords: Any, names: list[str]) -> None:
    slips = {each: f"has no keyword {each!r}" for each in keywords if each not in names}
    if any(hasattr(each, "_analysis") for each in args[1:]):
        slips["fit"] = "takes no second fit"
    if args[len(names) :] or (slips and "data" in map(_NAMES.get, slips, slips)):
        slips["more"] = "takes no more arguments"
    for slip, problem in slips.items():
        if instead := _INSTEAD.get((name, slip)):
            raise MultinomialError(f"{name} {problem}. {instead}")


def takes_synonyms(*options: Any) -> Callable[[F], F]:
    """Let a function take other spellings, and name the nearest keyword to an unknown one.

    `options` are what the function takes as `**options`: tuples of names, or dataclasses.
    """

    def decorate(function: F) -> F:
        parameters = inspect.signature(function).parameters.values()
        names = [each.name for each in parameters if each.kind != each.VAR_KEYWORD]
        for kind in options:
            more = kind if isinstance(kind, tuple) else [each.name for each in fields(kind)]
            names += [name for name in more if name not in names]

        @wraps(function)
        def with_synonyms(*args: Any, **keywords: Any) -> Any:
            _check_habits(function.__name__, args, keywords, names)
            ours = dict(zip(names, args, strict=False))
            for given, value in keywords.items():
                name = given if given in names else _NAMES.get(given, given)
                if given in ("level", "conf_level") and "alpha" in names:
                    check_fraction(given, value)
                    name, value = "alpha", round(1 - value, 12)
                elif name == "maxiter" and isinstance(value, float) and value.is_integer():
                    value = int(value)
                elif given == "type" and "kind" in names:
                    name = "kind"
                if name in ours:
                    raise MultinomialError(f"{name} is given twice, once as {given}.")
                if name in names:
                    ours[name] = value
                elif name not in _NO_EFFECT or isinstance(value, str):
                    raise unknown("keyword", given, (n for n in names if n not in ("self", "cls")))
            for name in ours.keys() & _VALUES.keys():
                if isinstance(ours[name], str):
                    ours[name] = _VALUES[name].get(ours[name], ours[name])
            for name in ours.keys() & _GRIDS:
                _check_ranges(name, ours[name])
            first = [ours.pop(name) for name in names[: len(args)]]
            return function(*first, *args[len(first) :], **ours)

        return cast(F, with_synonyms)

    return decorate


def options_of(kind: type, given: dict[str, Any]) -> Any:
    """Build a dataclass of options from those keywords that are its fields."""
    return kind(**{each.name: given[each.name] for each in fields(kind) if each.name in given})
