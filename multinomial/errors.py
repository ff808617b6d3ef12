"""The package's error and warnings, and help with wording them."""

import difflib
import importlib
import os
import sys
import warnings
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from types import FrameType, ModuleType
from typing import Any

_PACKAGE_FOLDER = os.path.dirname(__file__) + os.sep


class MultinomialError(ValueError):
    """A refusal. The message names the column, value or option at fault."""


class MultinomialWarning(UserWarning):
    """The root of every warning that the package gives."""


class SeparationWarning(MultinomialWarning):
    """Some coefficients have no finite maximum-likelihood estimate."""


def calling_frame() -> tuple[FrameType, int]:
    """Return the nearest frame outside the package, and its stack level."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
        frame, level = frame.f_back, level + 1
    return frame, level


def warn(message: str, category: type[Warning] = MultinomialWarning) -> None:
    """Give a warning that points at the user's line."""
    warnings.warn(message, category, stacklevel=calling_frame()[1])


def listing(items: Iterable[object], most: int = 8, last: str = "and") -> str:
    """Join items as prose, cutting a long list short."""
    words = [str(item) for item in items]
    if len(words) > most:
        return f"{', '.join(words[:most])} and {len(words) - most:,} more"
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} {last} {words[-1]}"


def quoted(items: Iterable[object], most: int = 8, last: str = "and") -> str:
    """Join items as prose, with text in quotes so that stray spaces show."""
    shown = (repr(str(item)[:60]) if isinstance(item, str) else item for item in items)
    return listing(shown, most, last)


def counted(number: float, noun: str) -> str:
    """Write "1 row" or "1,200 rows"."""
    return f"{number:,.10g} {noun}{'' if number == 1 else 's'}"


def unknown(what: str, name: object, options: Iterable[object]) -> MultinomialError:
    """Build the error for a name that isn't among the options."""
    choices = list(options)
    folded = {str(choice).casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name).casefold()[:200], folded, n=1)
    hint = f" Did you mean {quoted([folded[nearest[0]]])}?" if nearest else ""
    known = f" The choices are {quoted(choices, 12)}." if choices else ""
    return MultinomialError(f"Unknown {what} {quoted([name])}.{hint}{known}")


def check_choice(option: str, value: object, choices: Sequence[object]) -> None:
    """Refuse a value that isn't one of an option's choices."""
    if not isinstance(value, str | None) or value not in choices:
        raise unknown(option, value, choices)


def check_fraction(option: str, value: Any) -> None:
    """Refuse a value that isn't strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise MultinomialError(f"{option} must be between 0 and 1, not {value!r}.")


def check_whole(option: str, value: Any, least: int = 1) -> None:
    """Refuse a value that isn't a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise MultinomialError(f"{option} must be a whole number, {least} or more, not {value!r}.")


def missing_extra(module: str, extra: str) -> MultinomialError:
    """Build the error for an optional dependency that isn't installed."""
    return MultinomialError(
        f"This needs {module}, which is not installed. Run "
        f'pip install ".[{extra}]" in the multinomial checkout, or pip install {module}'
    )


def require(module: str, extra: str, package: str | None = None) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing_extra(package or module.split(".")[0], extra) from error
