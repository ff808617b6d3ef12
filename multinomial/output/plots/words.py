"""The words that several figures share, in the reader's language."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar, cast

from multinomial.data.sample import Specification
from multinomial.effects.outcomes import AT_MOST, MEAN
from multinomial.inference.progress_bars import shows_progress
from multinomial.output.language import say, speaking
from multinomial.output.measures import Measure
from multinomial.output.names import Names, outcome_name
from multinomial.output.numbers import interval_name

F = TypeVar("F", bound=Callable[..., Any])

OWN_SCALES = "Each panel has its own scale"
_REMARKS = {
    "few clusters": "Some intervals rest on too few clusters to be trusted",
    "unsupported": "No interval where too few clusters inform the estimate",
    "unstable": "Some estimates are infinite in replicates",
}


def public_plot(function: F) -> F:
    """Run a plot in its `language`, with a clock if it takes long."""

    @wraps(function)
    def spoken(*given: Any, **keywords: Any) -> Any:
        with speaking(keywords.get("language", "en")):
            return function(*given, **keywords)

    return shows_progress(cast(F, spoken))


def axis_name(measure: Measure) -> str:
    words = say(measure.words)
    return words[:1].upper() + words[1:]


def with_level(label: str, alpha: float | None, has_errors: bool = True) -> str:
    """Add the level of the intervals to a label."""
    return f"{label} ({say(interval_name(alpha))})" if has_errors else label


def cautions(statuses: Iterable[str]) -> list[str]:
    """Say what some of the intervals lack."""
    return [say(_REMARKS[status]) for status in dict.fromkeys(statuses) if status in _REMARKS]


def as_notes(sentences: Iterable[str]) -> list[str]:
    """Translate a table's notes for use under an axis, where they have no full stop."""
    return [say(each).removesuffix(".").removesuffix("。") for each in sentences]


def naming_sums(names: Names, spec: Specification, outcomes: Any) -> Names:
    """Add labels for the outcomes that "cumulative" and "mean" make."""
    name = outcome_name(spec)
    own = names.levels.get(name, {})
    made = {AT_MOST + level: AT_MOST + label for level, label in own.items()}
    if isinstance(outcomes, str) and outcomes == MEAN:
        made[MEAN] = say("Mean")
    return replace(names, levels=names.levels | {name: made | own})
