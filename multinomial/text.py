"""Making labels safe for any file, and output safe for any terminal."""

import re
import sys
from typing import NamedTuple

from wcwidth import ljust, width, wrap

# A power keeps its caret, or 10² would read as 102.
_IN_ASCII = {"χ": "chi", "²": "^2", "−": "-", "–": "-", "×": "x", "†": "+", "‡": "++", "§": "#"}


def one_line(text: str) -> str:
    r"""Replace control characters by spaces, and spell out what no file can hold, as in \uffff.

    UTF-8 can't encode a lone surrogate, and XML also forbids U+FFFE and U+FFFF.
    """
    text = re.sub(r"[\ud800-\udfff\ufffe\uffff]", lambda match: ascii(match[0])[1:-1], text)
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", text)


def wrapped(text: str, size: int) -> list[str]:
    """Wrap a note without cutting a name or a number in two."""
    return wrap(one_line(text), size, break_long_words=False, break_on_hyphens=False)


def printable(text: str) -> str:
    r"""Replace the characters that standard output can't encode.

    Our own symbols get ASCII stand-ins. Others become escapes such as \u5e74, so that
    different labels stay different.
    """
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    lacking = (each for each in set(text) if not each.encode(encoding, "ignore"))
    spellings = {ord(each): _IN_ASCII.get(each, ascii(each)[1:-1]) for each in lacking}

    def respelled(cell: re.Match[str]) -> str:
        # A longer spelling uses up the padding after it, so the next column stays in place.
        words, padding = cell[1].translate(spellings), cell[2]
        return ljust(words + padding[:2], width(cell[0]) if padding else 0)

    return re.sub(r"([^ \n]+(?: [^ \n]+)*)( *)", respelled, text) if spellings else text


class Note(NamedTuple):
    """One fact. A summary prints it in `full`, and a table in `brief`. Either may be empty."""

    full: str
    brief: str = ""

    @classmethod
    def everywhere(cls, text: str) -> "Note":
        return cls(text, text)
