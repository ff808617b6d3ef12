"""Decorators that show a clock while a public call runs long."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from multinomial import progress
from multinomial.inference.analysis import Analysis

F = TypeVar("F", bound=Callable[..., Any])


def _setting_of(given: Any) -> bool | None:
    """Return the `progress` of a fit, or of the first of several."""
    if isinstance(given, dict | list):
        given = next(iter(given.values() if isinstance(given, dict) else given), None)
    analysis = getattr(given, "__dict__", {}).get("_analysis")
    return analysis.fit.settings.progress if isinstance(analysis, Analysis) else None


def shows_progress(function: F) -> F:
    """Follow the call's own `progress`, or else that of the fit that it takes first."""

    @wraps(function)
    def watched(*given: Any, **keywords: Any) -> Any:
        if (show := keywords.get("progress")) is None:
            show = _setting_of(given[0] if given else keywords.get("fit"))
        with progress.task(function.__name__, show, None):
            return function(*given, **keywords)

    return cast(F, watched)
