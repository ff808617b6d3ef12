"""Breaking labels into lines, whether or not they have spaces."""

import re
from collections.abc import Callable

from wcwidth import width

LONGEST_WORD = 16


def pieces(text: str) -> list[str]:
    """Cut text at the places where a line may break. The pieces join to give it back."""
    found = []
    for word in re.findall(r"[^ \n]+ *| +|\n", text):
        if any(width(character) == 2 for character in word):
            # Chinese breaks anywhere, except before a mark of punctuation.
            found += re.findall(rf"(?:[!-~]{{1,{LONGEST_WORD}}}|.)[，。、；：）》」 ]*", word)
        elif len(word.rstrip()) > LONGEST_WORD:
            found += re.findall(rf".[^_./-]{{0,{LONGEST_WORD - 2}}}[_./-]? *", word)
        else:
            found.append(word)
    return found


def fold(text: str, size: float, measure: Callable[[str], float] = width) -> list[str]:
    lines = [""]
    for piece in pieces(text):
        if piece == "\n":
            lines.append("")
        elif lines[-1] and measure(lines[-1] + piece.rstrip()) > size:
            lines.append(piece)
        else:
            lines[-1] += piece
    return [line.rstrip() for line in lines]
