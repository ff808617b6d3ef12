"""The bar: what it says, and to whom."""

import io
import sys
import threading

import pytest

import multinomial as mn
from multinomial import progress
from support import simulate

DATA = simulate()


class Screen(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.is_terminal, self.written = is_terminal, threading.Event()

    def isatty(self):
        return self.is_terminal

    def write(self, text):
        super().write(text)
        self.written.set()


@pytest.mark.parametrize(("show", "is_terminal"), [(True, False), (None, True)])
def test_the_clock_shows_through_one_long_call_and_is_wiped(show, is_terminal, monkeypatch):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", screen := Screen(is_terminal))
    threads = threading.active_count()
    with progress.task("Waiting", show, None):
        assert screen.written.wait(60)
    first, *_, blank, last = screen.getvalue().split("\r")[1:]
    assert first.startswith("Waiting: [00:") and blank == " " * len(first) and last == ""
    assert threading.active_count() == threads


IN_A_CELL = """
import threading
from multinomial import progress

progress.DELAY_SECONDS, drawn = 0, threading.Event()
progress._Task.__str__ = lambda task: drawn.set() or task.label
print("before")
with progress.task("Waiting"):
    assert drawn.wait(60)
print("after")
"""


def test_a_notebook_shows_the_bar_and_keeps_nothing_of_it():
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    pytest.importorskip("ipykernel")
    cell, shown = nbformat.v4.new_code_cell(IN_A_CELL), []

    class Watching(nbclient.NotebookClient):
        def process_message(self, message, *rest):
            shown.append(message["content"].get("data"))
            return super().process_message(message, *rest)

    (cell,) = Watching(nbformat.v4.new_notebook(cells=[cell])).execute().cells
    assert {"text/plain": "Waiting"} in shown
    assert "".join(each.get("text", "") for each in cell.outputs) == "before\nafter\n"
    assert not any(text for each in cell.outputs for text in each.get("data", {}).values())


@pytest.mark.parametrize(("show", "is_terminal"), [(False, True), (None, False)])
def test_nothing_is_drawn_for_nobody(show, is_terminal, monkeypatch):
    monkeypatch.setattr(sys, "stderr", Screen(is_terminal))
    drawn = []
    monkeypatch.setattr(progress, "_draw", lambda *_: drawn.append(1))
    fit = mn.multinom("y ~ x + g", DATA, progress=show)
    fit.step(), fit.summary(), fit.influence(), mn.table({"A": fit}), fit.validate(cv=2)
    assert not drawn
    fit.validate(cv=2, progress=True)
    assert drawn == [1]


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda fit: fit.update(cov_type="bootstrap", replications=20), "20/20"),
        (lambda fit: fit.anova(), "2/2"),
        (lambda fit: fit.conf_int(method="profile"), "8/8"),
        (lambda fit: fit.step(), "Searching: 2 fits"),
        (lambda fit: fit.influence(), "influence: [00:"),
        (lambda fit: mn.table_one(fit), "table_one: [00:"),
    ],
)
def test_what_the_bar_says(call, said, monkeypatch):
    fit, lines, advance = mn.multinom("y ~ x + g", DATA), [], progress.advance

    def recording(*unit):
        advance(*unit)
        lines.extend(map(str, (progress._running.get() or [])[-1:]))

    monkeypatch.setattr(progress, "advance", recording)
    call(fit)
    assert any(said in line for line in lines)
