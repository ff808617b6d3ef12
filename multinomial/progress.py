"""A progress bar for long work, shown only to a person who is watching."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

DELAY_SECONDS = 2.0

# The running task's unit, and its bar if it has one.
_current: ContextVar[tuple[str, Any] | None] = ContextVar("task", default=None)


def _someone_is_watching() -> bool:
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


@contextmanager
def task(
    label: str, show: bool | None = None, unit: str = "block", total: int | None = None
) -> Iterator[None]:
    """Count the units of work done inside. Of nested tasks, the outermost shows, unless only
    an inner one knows its total."""
    if (outer := _current.get()) is not None:
        if total is None or outer[1] is None or outer[1].total is not None:
            yield
            return
        outer[1].clear()
        show = True
    bar = None
    if _someone_is_watching() if show is None else show:
        from tqdm import tqdm

        pace = {"delay": DELAY_SECONDS, "mininterval": 0.5, "miniters": 0, "smoothing": 0}
        bar = tqdm(desc=label, unit=f" {unit}s", total=total, leave=False, position=0, **pace)
    token = _current.set((unit, bar))
    try:
        yield
    finally:
        _current.reset(token)
        if bar is not None:
            bar.close()


def advance(unit: str = "block") -> None:
    """Report one unit of work. Other units than the task's only keep its clock going."""
    counted, bar = _current.get() or (None, None)
    if bar is not None:
        bar.update(int(unit == counted))
