"""Our own words in tables and figures, in the reader's language.

They are written in English everywhere, and pass through `say` on their way to the page.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import TypeAlias

from multinomial.errors import MultinomialError, unknown
from multinomial.output.chinese import CHINESE

Language: TypeAlias = str | Mapping[str, str]


class _Languages(dict[str, dict[str, str]]):
    """The catalogues that `language=` can name. Each maps our English to other words.

    Change one, or add your own. What a catalogue lacks stays in English.

    Examples
    --------
    >>> import multinomial as mn
    >>> mn.languages["zh"]["Reference"]
    '参照'
    """


languages = _Languages(en={}, zh=CHINESE)
"""The catalogues that `language=` can name. Each is a dict from our English to other words.

Change one, or add your own. What a catalogue lacks stays in English.
"""

_COMMA = "comma in a list"
_SLOT = re.compile(r"\{(\w+)\}")
_CATALOGUE: ContextVar[Mapping[str, str]] = ContextVar("catalogue")


@contextmanager
def speaking(language: Language) -> Iterator[None]:
    if isinstance(language, str) and language not in languages:
        raise unknown("language", language, languages)
    words = languages[language] if isinstance(language, str) else language
    if not isinstance(words, Mapping):
        raise MultinomialError('language must be a name, such as "zh", or a dict of words.')
    for english, other in words.items():
        if not isinstance(english, str) or not isinstance(other, str):
            raise MultinomialError(f"A language maps text to text, unlike {english!r}: {other!r}.")
        if "{" in other and (extra := {*_SLOT.findall(other)} - {*_SLOT.findall(english)}):
            raise MultinomialError(f"{other!r} has {{{extra.pop()}}}, which {english!r} lacks.")
    token = _CATALOGUE.set(words)
    try:
        yield
    finally:
        _CATALOGUE.reset(token)


def say(english: str) -> str:
    """Translate a phrase or some sentences of ours. What the catalogue lacks stays as it is.

    An entry's `{slots}` take any text, which is kept: it may be the user's. But a slot whose name
    starts with "words" is translated in turn. In one that starts with "list", the commas and the
    last "and" are.
    """
    words = _CATALOGUE.get({})
    if not words or english in words:
        return words.get(english, english)
    if (found := _translated(english, words)) is not None:
        return found
    sentences = re.split(r"(?<=\.) (?=[A-Z])", english)
    return joined([say(each) for each in sentences]) if sentences[1:] else english


def listed(items: Iterable[str], most: int = 20) -> str:
    """Join the user's names as prose, cutting a long list short."""
    names, comma = list(items), _CATALOGUE.get({}).get(_COMMA, ", ")
    if len(names) > most:
        return comma.join(names[:most]) + say(f" and {len(names) - most:,} more")
    return say(" and ").join(filter(None, [comma.join(names[:-1]), *names[-1:]]))


def joined(sentences: list[str]) -> str:
    """Join sentences. A Chinese full stop brings its own space."""
    return "".join(each + " " * (each[-1] not in "。；：") for each in sentences if each).rstrip(
        " "
    )


def _translated(english: str, words: Mapping[str, str]) -> str | None:
    for template, pattern in _patterns(tuple(words)):
        if match := pattern.fullmatch(english):
            slots = {name: _filled(name, text, words) for name, text in match.groupdict().items()}
            return _SLOT.sub(lambda slot: slots[slot[1]], words[template])  # noqa: B023
    return None


def _filled(slot: str, text: str, words: Mapping[str, str]) -> str:
    if slot.startswith("words"):
        return say(text)
    if slot.startswith("list") and (last := re.fullmatch(r"(.+)( and | or )(.+)", text)):
        return (
            last[1].replace(", ", words.get(_COMMA, ", ")) + words.get(last[2], last[2]) + last[3]
        )
    return text


@lru_cache(8)
def _patterns(entries: tuple[str, ...]) -> list[tuple[str, re.Pattern[str]]]:
    """Compile the entries that have slots, with the most specific first."""

    def compiled(template: str) -> re.Pattern[str]:
        parts = enumerate(_SLOT.split(template))
        pieces = (f"(?P<{each}>.+?)" if at % 2 else re.escape(each) for at, each in parts)
        return re.compile("".join(pieces), re.DOTALL)

    templates = [each for each in entries if _SLOT.search(each) and _SLOT.sub("", each)]
    return [
        (each, compiled(each)) for each in sorted(templates, key=lambda t: -len(_SLOT.sub("", t)))
    ]
