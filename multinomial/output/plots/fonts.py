"""Fonts for Chinese, Japanese and Korean, of which matplotlib ships none."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from wcwidth import width

_EAST_ASIAN = (
    *("Noto Sans CJK SC", "Noto Sans SC", "Source Han Sans SC", "Source Han Sans CN"),
    *("Microsoft YaHei", "PingFang SC", "SimHei", "Hiragino Sans GB", "Arial Unicode MS"),
    *("WenQuanYi Zen Hei", "WenQuanYi Micro Hei", "Noto Sans CJK JP", "Droid Sans Fallback"),
    *("SimSun", "Songti SC", "Noto Serif CJK SC", "Noto Serif CJK JP", "AR PL UMing CN"),
    *("Yu Gothic", "Malgun Gothic"),
)


def families_for(text: str, families: Sequence[str]) -> list[str]:
    """Return some font families and, if the text has wide characters, others to fall back on."""
    if text.isascii() or all(width(character) != 2 for character in text):
        return list(families)
    if not east_asian():
        _add_new_fonts()
    return list(dict.fromkeys([*families, *east_asian()]))


def east_asian() -> list[str]:
    from matplotlib.font_manager import fontManager

    known = [font for font in fontManager.ttflist if font.name in _EAST_ASIAN]
    # Matplotlib complains of each family that lacks a bold face, even if it draws nothing in it.
    names = {font.name for font in [each for each in known if each.weight == 700] or known}
    return [name for name in _EAST_ASIAN if name in names]


@cache
def _add_new_fonts() -> None:
    """Matplotlib lists the system's fonts once, so it misses any that were installed later."""
    from matplotlib.font_manager import findSystemFonts, fontManager

    for path in sorted({*findSystemFonts()} - {font.fname for font in fontManager.ttflist}):
        with suppress(OSError, RuntimeError):  # it can't read every kind of font
            fontManager.addfont(path)
