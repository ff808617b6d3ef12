"""Whether this Python compiled some bytecode. Running another's can crash the interpreter."""

import re
from dis import opmap
from typing import Any

_ENDINGS = "RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS"


def _sample(x: Any) -> Any:
    for each in x:
        yield abs(each.real[0] + each.conjugate()) < x


def _lengths(bytecode: bytes) -> dict[int, int]:
    """Give each instruction's length: its number and argument, and then a cache of zeros."""
    return {each[0]: len(each) for each in re.findall(rb"(?s)[^\0].(?:\0\0)*", bytecode)}


def is_native(bytecode: bytes) -> bool:
    """Each version of Python has renumbered the common instructions, or resized their caches."""
    found, ours = _lengths(bytecode), _lengths(_sample.__code__.co_code)
    return (
        found.keys() <= set(opmap.values())
        and opmap["RESUME"] in found
        and any(opmap.get(name) in found for name in _ENDINGS)
        and all(found.get(number, length) == length for number, length in ours.items())
    )
