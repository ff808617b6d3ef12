"""Labels: which ones are the same, R's spelling and order, and signs of a mistyped column."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import numpy as np

from multinomial import limits
from multinomial.errors import MultinomialError, quoted
from multinomial.formula.tree import name_text, number_text

# The order of the Unicode collation algorithm, which R uses in an English locale.
_PUNCTUATION = "\t\n _-‐–—,，、;；:：!！?？.。·'‘’\"“”(（)）[]{}§@*/\\&#%`^°+±×<=>|~−≤≥¢$£¥€"
_BEFORE_DIGITS = {ord(mark): rank for rank, mark in enumerate(_PUNCTUATION)}
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe"})
_NUMBER = re.compile(
    r"[\s'(]*[-+−]?[$€£¥]?\s*[-+−]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s*[%$€£)-]?\s*"
)
_MISSING_MARKS = "na n/a n.a. #n/a nan null missing . .. - -- – — ? inf -inf".split()
# Words that turn up in a column of numbers, and are not levels.
_MARKS = frozenset([*_MISSING_MARKS, "true", "false"])
# What spreadsheets write in a cell whose formula failed, or has no saved result.
UNCALCULATED = "#UNCALCULATED!"
CELL_ERROR = re.compile(
    r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|SPILL!|CALC!|ERROR!|FIELD!|GETTING_DATA"
    rf"|NV|WERT!|ZAHL!|BEZUG!|VALEUR!|¡DIV/0!|¡VALOR!|N/D|####+)|Err:\d{{3}}|{UNCALCULATED}"
)
_MANY_NUMBERS = 10
# Non-breaking spaces become plain ones, and invisible ones go.
_SPACES = str.maketrans("\u00a0\u2007\u202f", "   ", "\u200b\ufeff")
# Full-width and half-width forms count as the same character. Full NFKC normalisation would go
# too far: it turns 10² into 102.
_WIDTHS = {
    code: unicodedata.normalize("NFKC", chr(code)) for code in (0x3000, *range(0xFF01, 0xFFEF))
}


def label_text(level: Any) -> str:
    """Write a level as R does. The text is the same for 1, 1.0 and "1"."""
    if isinstance(level, bool | np.bool_):
        return "TRUE" if level else "FALSE"
    if isinstance(level, float):
        # A column of integers with a missing value is stored as floats.
        return str(int(level)) if level.is_integer() and abs(level) < 2**53 else number_text(level)
    return str(level).removesuffix(" 00:00:00") if isinstance(level, datetime) else str(level)


def clean_label(label: Any) -> Any:
    """Strip the outer spaces of text, and put it in Unicode's composed form."""
    if not isinstance(label, str):
        return label
    if not label.isascii():
        # A lone surrogate, left by a wrong encoding, can't be stored: it is spelt out.
        label = label.encode(errors="backslashreplace").decode()
        label = unicodedata.normalize("NFC", label).translate(_SPACES)
    return label.strip()


def label_key(label: Any) -> str:
    """Return text that is equal for two labels only if they are the same label."""
    text = label_text(clean_label(label))
    return text if text.isascii() else unicodedata.normalize("NFC", text.translate(_WIDTHS))


def distinct_labels(found: Iterable[Any]) -> dict[str, Any]:
    """Map each key to one spelling, whatever order they come in. A blank is no label."""
    labels: dict[str, Any] = {}
    for label in map(clean_label, found):
        first = labels.setdefault(key := label_key(label), label)
        if first is not label:
            labels[key] = min(first, label, key=lambda each: (isinstance(each, str), str(each)))
    labels.pop("", None)
    return labels


def are_distinct(labels: Sequence[Any]) -> bool:
    return len(set(map(label_key, labels))) == len(labels)


def _collation_key(level: Any) -> tuple[Any, ...]:
    text = unicodedata.normalize("NFD", label_text(level))
    folded = text.casefold()
    plain = "".join(c for c in folded.translate(_PLAIN_LETTERS) if not unicodedata.combining(c))
    letters = [_BEFORE_DIGITS.get(ord(c), ord(c) + len(_PUNCTUATION)) for c in plain]
    return letters, folded, text.swapcase()


def in_r_order(levels: Iterable[Any]) -> list[Any]:
    """Sort numbers by size, and text as R does in an English locale."""
    unsorted = list(levels)
    if len(unsorted) > 10 * limits.LEVELS:
        return unsorted  # too many for a factor, so skip the slow sort before the refusal
    if all(isinstance(level, int | float) for level in unsorted):
        return sorted(unsorted)
    return sorted(unsorted, key=_collation_key)


def _is_number(level: Any) -> bool:
    if isinstance(level, str):
        return len(level) < 60 and bool(_NUMBER.fullmatch(level))
    return not isinstance(level, bool)


def text_for_numbers(levels: Sequence[Any]) -> str:
    """Describe a text column by the values that keep it from being numeric."""
    words = [level for level in levels[:10_000] if not _is_number(level)]
    if words:
        return f"has text such as {quoted(words[:5])}"
    return f"has numbers stored as text, such as {quoted(levels[:3])}"


def check_text(name: str, levels: Sequence[Any]) -> None:
    """Refuse plain text that was probably meant as numbers, or has near-duplicates."""
    check_cell_errors(f"Column {name!r}", levels)
    way_out = (
        f"If they are meant as levels, write factor({name_text(name)}) in the formula, or make the "
        "column a Categorical."
    )
    checked = levels[: 10 * limits.LEVELS]
    numeric = [level for level in checked if _is_number(level)]
    words = [level for level in checked if not _is_number(level)]
    mixed = not all(isinstance(level, str) for level in checked)
    mixed &= bool(numeric) or any(isinstance(level, str) for level in checked)
    many = len(numeric) > max(_MANY_NUMBERS, len(words))
    only_marks = all(str(word).strip().lower() in _MARKS for word in words)
    decimals = any(re.search(r"\d[.,]\d", str(level)) for level in numeric[:100])
    if mixed or many or (len(numeric) > 1 and only_marks and (words or decimals)):
        shown = [*words[:4], *numeric[:3]]
        problem = "mixes numbers and text" if words or mixed else "has numbers stored as text"
        raise MultinomialError(
            f"Column {name!r} {problem}: {quoted(shown)}. Convert it to numbers, minding "
            f"the decimal mark and the marks for missing values. {way_out}"
        )
    check_spelling(f"Column {name!r}", checked, way_out)


def check_cell_errors(what: str, levels: Iterable[Any]) -> None:
    if errors := [
        level for level in levels if isinstance(level, str) and CELL_ERROR.fullmatch(level)
    ]:
        raise MultinomialError(
            f"{what} has a spreadsheet's error, {quoted(errors)}. Correct those cells, or empty "
            "them if the value is missing."
        )


def check_spelling(what: str, levels: Iterable[Any], way_out: str) -> None:
    """Refuse labels that may or may not be the same, such as "Male" and "male"."""
    seen: dict[str, Any] = {}
    for level in levels:
        key = " ".join(unicodedata.normalize("NFKC", str(level)).casefold().split()).rstrip(".。")
        if seen.setdefault(key, level) != level:
            raise MultinomialError(
                f"{what} has labels that differ only in letter case, inner spaces, a final full "
                f"stop or a look-alike: {quoted([seen[key], level])}. Spell them one way. {way_out}"
            )
