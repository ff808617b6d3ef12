"""What `mn.impute` returns."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from multinomial.errors import counted, listing
from multinomial.output.language import Language, speaking
from multinomial.output.names import Labels, Names, Variables
from multinomial.text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from multinomial.output.writers.table import Table


class Imputations(list[pd.DataFrame]):
    """The completed copies of the data: a list of frames, which any fit takes as its `data`.

    Attributes
    ----------
    missing : DataFrame
        By variable: the values `observed` and `missing`, the `share` missing, and the `method`.
    trace : DataFrame
        A `statistic` of each variable's imputed values, in each `round` of each `copy`.
    """

    def __init__(
        self, frames: list[pd.DataFrame], missing: pd.DataFrame, trace: pd.DataFrame
    ) -> None:
        super().__init__(frames)
        self.missing, self.trace = missing, trace

    def _names(self, labels: Labels) -> Names:
        own = Names.of([], self[0].attrs.get("labels"), None).labels
        return Names(own | Names.of([], labels, None).labels, {})

    def summary(
        self,
        *,
        labels: Labels = None,
        caption: str | None = None,
        notes: Variables | bool = None,
        language: Language = "en",
    ) -> "Table":
        """Make the table of what was missing, and how it was imputed.

        Parameters
        ----------
        labels, caption, notes, language
            As for `table`.
        """
        from multinomial.output.tables.missing import missing_table  # no fit needs tables

        with speaking(language):
            rounds = self.trace["round"].nunique()
            return missing_table(
                self.missing, len(self), rounds, self._names(labels), caption, notes
            )

    def plot(self, *, labels: Labels = None, language: Language = "en", ax: Any = None) -> "Figure":
        """Plot each chain's course. If the lines still drift at the end, raise `rounds`.

        Parameters
        ----------
        labels, language
            As for `table`.
        ax : list of Axes, optional
            One for each imputed variable.
        """
        from multinomial.output.plots.convergence import draw_chains

        with speaking(language):
            return draw_chains(self.trace, self._names(labels), ax)

    def __repr__(self) -> str:
        imputed = listing(self.trace["variable"].unique()) or "nothing"
        return printable(
            f"<Imputations: {len(self)} copies of {counted(len(self[0]), 'row')}, with {imputed} "
            "imputed. See .summary() and .plot()>"
        )
