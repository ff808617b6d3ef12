"""A progress bar for long work, shown only to a person who is watching."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

DELAY_SECONDS = 2.0


@dataclass
class _Task:
    label: str
    unit: str
    total: int | None
    show_after: float
    done: int = 0
    bar: Any = None


_current: ContextVar[_Task | None] = ContextVar("task", default=None)


def _someone_is_watching() -> bool:
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


@contextmanager
def task(
    label: str, show: bool | None = None, unit: str = "block", total: int | None = None
) -> Iterator[None]:
    """Count the units of work done inside. Of nested tasks, the outermost shows."""
    if _current.get() is not None:
        yield
        return
    watched = _someone_is_watching() if show is None else show
    delay = DELAY_SECONDS if watched else float("inf")
    running = _Task(label, unit, total, time.monotonic() + delay)
    token = _current.set(running)
    try:
        yield
    finally:
        _current.reset(token)
        if running.bar is not None:
            running.bar.close()


def advance(unit: str = "block") -> None:
    """Report one unit of work. Other units than the task's only keep its clock going."""
    running = _current.get()
    if running is None:
        return
    step = int(unit == running.unit)
    running.done += step
    if running.bar is not None:
        running.bar.update(step)
    elif time.monotonic() >= running.show_after:
        from tqdm import tqdm

        running.bar = tqdm(
            desc=running.label,
            unit=f" {running.unit}s",
            total=running.total,
            initial=running.done,
            miniters=0,
            leave=False,
        )
