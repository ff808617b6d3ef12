"""A progress bar for long work, shown only to a person who is watching.

A thread of its own draws it, so its clock runs even through one long call.
"""

import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field

DELAY_SECONDS, _REDRAW_SECONDS = 2.0, 0.5


@dataclass
class _Task:
    label: str
    unit: str | None
    total: int | None
    done: int = 0
    start: float = field(default_factory=time.monotonic)

    @property
    def detail(self) -> int:
        return (self.unit is not None) + (self.total is not None)

    def __str__(self) -> str:
        from tqdm import tqdm

        elapsed = time.monotonic() - self.start
        if self.unit is None:
            return f"{self.label}: [{tqdm.format_interval(elapsed)}]"
        unit = f" {self.unit}s"
        return tqdm.format_meter(self.done, self.total, elapsed, prefix=self.label, unit=unit)


# The tasks that are running, of which the last is shown.
_running: ContextVar[list[_Task] | None] = ContextVar("tasks", default=None)


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


def _someone_is_watching() -> bool:
    return _in_notebook() or bool(sys.stderr and sys.stderr.isatty())


@contextmanager
def _terminal_line() -> Iterator[Callable[[str], None]]:
    from tqdm import tqdm

    show = tqdm.status_printer(sys.stderr)
    yield lambda text: show(text[: shutil.get_terminal_size((200, 1)).columns - 1])
    show("")
    show("")  # the first blanks the line, and this returns to its start


@contextmanager
def _notebook_line() -> Iterator[Callable[[str], None]]:
    """A notebook keeps whatever goes to stderr, in red, but a display can be emptied."""
    from IPython.display import display

    handle = display(display_id=True)
    yield lambda text: handle.update({"text/plain": text}, raw=True)
    handle.update({"text/plain": ""}, raw=True)


def _draw(tasks: list[_Task], finished: threading.Event) -> None:
    if finished.wait(DELAY_SECONDS):
        return
    with _notebook_line() if _in_notebook() else _terminal_line() as show:
        show(str(tasks[-1]))
        while not finished.wait(_REDRAW_SECONDS):
            show(str(tasks[-1]))


@contextmanager
def task(
    label: str, show: bool | None = None, unit: str | None = "block", total: int | None = None
) -> Iterator[None]:
    """Count the units of work done inside. Of nested tasks, the outermost says whether to show
    any, and the one that shows is the first with most detail."""
    new, tasks = _Task(label, unit, total), _running.get()
    with ExitStack() as undo:
        if tasks is None:
            undo.callback(_running.reset, _running.set(tasks := [new]))
            if _someone_is_watching() if show is None else show:
                finished = threading.Event()
                # A notebook finds the cell to write to from the context.
                drawer = threading.Thread(
                    target=copy_context().run, args=(_draw, tasks, finished), daemon=True
                )
                drawer.start()
                undo.callback(drawer.join)
                undo.callback(finished.set)
        elif new.detail > tasks[-1].detail:
            tasks.append(new)
            undo.callback(tasks.pop)
        yield


def advance(unit: str = "block") -> None:
    """Report one unit of work."""
    if (tasks := _running.get()) and tasks[-1].unit == unit:
        tasks[-1].done += 1
