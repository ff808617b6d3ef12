"""The flow of participants, from the rows of the data to those that were fitted."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from multinomial.data.sample import Specification
from multinomial.formula.tree import text_of
from multinomial.inference.analysis import HasAnalysis, analysis_of
from multinomial.output.language import Language, say, speaking
from multinomial.output.names import Labels, Names, Variables
from multinomial.output.notes import mean_size_notes
from multinomial.output.numbers import count_text
from multinomial.output.plots.flow import draw_flow
from multinomial.output.tables.estimates import checked_grid
from multinomial.output.writers.grid import Row
from multinomial.output.writers.table import Table
from multinomial.text import one_line

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Flow(Table):
    """The table of `flow`, which can also be drawn."""

    # Each box of the diagram, and the exclusions that follow it.
    _steps: tuple[tuple[str, str], ...] = ()

    def plot(self, ax: Any = None) -> "Figure":
        """Draw it as a flow diagram.

        Parameters
        ----------
        ax : Axes, optional
        """
        return draw_flow(list(self._steps), ax)


def flow(
    fit: HasAnalysis,
    *,
    subset: str | None = None,
    labels: Labels = None,
    caption: str | None = None,
    notes: Variables | bool = None,
    language: Language = "en",
) -> Flow:
    """Count the rows that a fit left out, one exclusion after another.

    A row is counted once, under the first reason that applies. Variables are taken in the
    formula's order, with the outcome first.

    Parameters
    ----------
    fit : results
    subset : str, optional
        What to call the rows outside the fit's `subset`, such as "Under 20 years old".
    labels, caption, notes, language
        As for `table`.

    Returns
    -------
    Table
        Its `plot()` draws the diagram.

    Examples
    --------
    >>> import multinomial as mn
    >>> fit = mn.multinom("party ~ age", mn.datasets.load("election"), subset="age >= 30")
    >>> mn.flow(fit).to_frame().iloc[:, -1].tolist()
    ['944', '820', '820']
    """
    spec = analysis_of(fit, "flow").spec
    with speaking(language):
        names, left = Names.of([spec], labels, None), spec.dropped.total
        rows = [Row(say("Rows in the data"), ("", count_text(left)))]
        steps, box = [], f"{rows[0].label}\nn = {count_text(left)}"
        for after, exclusions in _stages(spec, names, subset):
            for reason, count in exclusions:
                left -= count
                rows.append(Row(reason, (count_text(count), count_text(left)), indented=True))
            if exclusions:
                total = count_text(sum(count for _, count in exclusions))
                lines = [f"{reason}{say(': ')}{count_text(count)}" for reason, count in exclusions]
                steps.append((box, "\n".join([f"{say('Excluded')} (n = {total})", *lines])))
                box = f"{say(after)}\nn = {count_text(left)}"
        rows.append(Row(say("Analysed"), ("", count_text(left))))
        steps += [(box, "")] * (not steps) + [(f"{rows[-1].label}\nn = {count_text(left)}", "")]
        said = [f"These rows hold {count_text(spec.nobs)} observations."] * (spec.nobs != left)
        said = mean_size_notes(spec) or said
        said += [f"Missing values were imputed {spec.copies} times."] * (spec.copies > 1)
        columns: list[tuple[str, ...]] = [(say("Excluded"),), (say("Remaining"),)]
        grid = checked_grid(say("Step"), columns, rows, caption, list(map(say, said)), notes)
    return Flow(grid, (), tuple(steps))


def flow_diagram(
    fit: HasAnalysis,
    *,
    subset: str | None = None,
    labels: Labels = None,
    language: Language = "en",
    ax: Any = None,
) -> "Figure":
    """Draw the flow of participants, from the rows of the data to those that were fitted.

    Parameters
    ----------
    fit : results
    subset, labels, language
        As for `mn.flow`, which gives the table.
    ax : Axes, optional
    """
    return flow(fit, subset=subset, labels=labels, language=language).plot(ax)


def _stages(
    spec: Specification, names: Names, subset: str | None
) -> Iterator[tuple[str, list[tuple[str, int]]]]:
    """Yield what to call the rows that are left after each stage, and its exclusions."""
    dropped, order = spec.dropped, [text_of(spec.formula.response), *spec.formula.expressions]
    texts = list(dropped.in_turn)
    texts = sorted(texts, key=order.index) if set(texts) <= set(order) else texts
    missing = [(say(f"Missing {names.term(text)}"), dropped.in_turn[text]) for text in texts]
    stages = {
        "Eligible": [
            (
                one_line(str(subset)) if subset else say("Outside the subset"),
                dropped.outside_subset,
            ),
            (say("Not available"), dropped.unavailable),
        ],
        "With complete data": [
            *missing,
            (say("With missing values"), dropped.missing - dropped.in_turn.total()),
        ],
        "Analysed": [
            (say("With a weight or count of 0"), dropped.weightless),
            (say("In cases whose choice was left out"), dropped.without_choice),
            (say("In sets with no case or no control"), dropped.uninformative),
        ],
    }
    return ((name, [each for each in own if each[1]]) for name, own in stages.items())
