"""The package's error and warnings, and help with wording them."""

import difflib
import importlib
import os
import re
import sys
import warnings
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from types import FrameType, ModuleType
from typing import Any

_PACKAGE_FOLDER = os.path.dirname(__file__) + os.sep
_NUMERALS = re.compile(r"\d+|(?<![A-Z])[IVX]+\b")
_CHOICES_SHOWN = 12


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


def _is_slip(typed: str, choice: str) -> bool:
    """Say whether two names differ only in case and separators, or by one slip of the keys.

    Another number, first letter or last letter makes another word: HC3 and HC1, pweights and
    weights, groupB and groupC. So does a letter more or less in a short name: rr and rrr.
    """
    if typed.casefold() == choice.casefold():
        return True
    if _NUMERALS.findall(typed) != _NUMERALS.findall(choice):
        return False
    short, long = sorted((re.sub(r"[\s._]", "", x.casefold()) for x in (typed, choice)), key=len)
    if short == long or typed == 2 * choice:
        return True
    at = next((at for at, letter in enumerate(short) if letter != long[at]), len(short))
    a, b = short[at:], long[at:]
    replaced, swapped = len(a) > 1 and a[1:] == b[1:], a == b[1::-1] + b[2:]
    return at > 0 and len(long) > 3 and (a == b[1:] or replaced or swapped)


def unknown(what: str, name: object, options: Iterable[object]) -> MultinomialError:
    """Build the error for a name that isn't among the options.

    A name that is merely alike may mean something else, so only a slip of one option gets a hint.
    """
    choices, typed = list(options), str(name)[:200]
    meant = list({str(each): each for each in choices if _is_slip(typed, str(each))}.values())
    hint = f" Did you mean {quoted(meant)}?" if len(meant) == 1 else ""
    if len(choices) > _CHOICES_SHOWN:  # keep the likeliest in view
        texts = (str(each).casefold() for each in choices)
        alike = difflib.get_close_matches(typed.casefold(), list(texts), _CHOICES_SHOWN)
        shown = sorted(map(str, choices), key=lambda each: each.casefold() not in alike)
        choices.sort(key=lambda each: str(each) not in shown[:_CHOICES_SHOWN])
    known = f" The choices are {quoted(choices, _CHOICES_SHOWN)}." if choices else ""
    return MultinomialError(f"Unknown {what} {quoted([name])}.{hint}{known}")


def check_choice(option: str, value: object, choices: Sequence[object]) -> None:
    """Refuse a value that isn't one of an option's choices."""
    if not isinstance(value, str | None) or value not in choices:
        raise unknown(option, value, choices)


def check_fraction(option: str, value: Any) -> None:
    """Refuse a value that isn't strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise MultinomialError(f"{option} must be between 0 and 1, not {value!r}.")


def check_whole(option: str, value: Any, least: int = 1, most: int | None = None) -> None:
    """Refuse a value that isn't a whole number from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise MultinomialError(f"{option} must be a whole number, {least} or more, not {value!r}.")
    if most is not None and int(value) > most:
        raise MultinomialError(f"{option} must be {most:,} or fewer, not {value:,}.")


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
