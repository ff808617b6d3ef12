"""Plain text that lines up in a terminal, with wide characters too."""

import re

from wcwidth import wcswidth


def one_line(text: str) -> str:
    """Replace line breaks and other control characters by spaces."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", text)


def width(text: str) -> int:
    return max(wcswidth(text), 0)


def left(text: str, size: int) -> str:
    return text + " " * (size - width(text))


def right(text: str, size: int) -> str:
    return " " * (size - width(text)) + text


def wrapped(text: str, size: int) -> list[str]:
    lines: list[str] = []
    for word in one_line(text).split(" "):
        if lines and width(lines[-1]) + 1 + width(word) <= size:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines
