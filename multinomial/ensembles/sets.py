"""What every set of binary models shares: its members and their tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from multinomial import progress
from multinomial.data.options import DataOptions
from multinomial.data.prediction_rows import layout_of
from multinomial.data.sample import Rows, Sample
from multinomial.effects.predictions import undetermined_rows, watching_collinearity
from multinomial.effects.ranges import warn_far_outside
from multinomial.errors import MultinomialError, MultinomialWarning, SeparationWarning, warn
from multinomial.fitting.settings import Settings, split_keywords
from multinomial.fitting.solving import SharedColumns
from multinomial.inference.analysing import analyse
from multinomial.models.structures import STRUCTURE_KEYWORDS
from multinomial.numerics import Array
from multinomial.numerics.columns import Columns
from multinomial.output.notes import aliasing_note, data_notes, fit_notes, in_full
from multinomial.output.numbers import count_text
from multinomial.output.printouts import Equation, Summary
from multinomial.output.summary import equations
from multinomial.results import MultinomialResults
from multinomial.storage.files import Storable
from multinomial.text import printable

# The fields of every set's record in the saved format.
MEMBERS = "title=_title rows=_rows members"


def split_options(given: dict[str, Any]) -> tuple[DataOptions, Settings]:
    """Sort the keywords of `multinom` into those of the model and those of the fit."""
    if "baseline" in given:
        raise MultinomialError("Only one_vs_baseline takes a baseline.")
    for name in given.keys() & STRUCTURE_KEYWORDS:
        raise MultinomialError(f"A set of binary models takes no {name}.")
    rows, fitting = split_keywords(given)
    return rows, Settings.of(fitting)


def fit_members(samples: Mapping[Any, Sample], options: Settings) -> dict[Any, MultinomialResults]:
    """Fit each two-class sample, and give one warning of each kind for them all."""
    members, shared = {}, SharedColumns()
    with progress.task("Fitting", options.progress, "model", len(samples)):
        for key, sample in samples.items():
            members[key] = MultinomialResults(analyse(sample, 0, options, shared))
            progress.advance("model")
    separated = {key: fit.separation and fit.separation.text for key, fit in members.items()}
    aliased = {key: aliasing_note(fit._analysis) for key, fit in members.items()}
    for notes, category in ((separated, SeparationWarning), (aliased, MultinomialWarning)):
        if found := [f"In the model for {key}: {note}" for key, note in notes.items() if note]:
            warn("\n".join(found[:10]), category)
    return members


@dataclass(frozen=True, eq=False, repr=False)
class BinaryModels(Storable):
    """Binary logistic fits that share one design.

    Attributes
    ----------
    members : dict
        Each member's `MultinomialResults`, under the label of its column in `params`.
    """

    _title: str
    _rows: Rows
    members: dict[Any, MultinomialResults]

    def _wide(self, name: str) -> pd.DataFrame:
        columns = [getattr(fit, name).iloc[:, 0] for fit in self.members.values()]
        return pd.concat(columns, axis=1).set_axis(list(self.members), axis=1)

    @property
    def params(self) -> pd.DataFrame:
        """Log-odds coefficients, a column per member."""
        return self._wide("params")

    @property
    def bse(self) -> pd.DataFrame:
        """Each member's own standard errors."""
        return self._wide("bse")

    @property
    def pvalues(self) -> pd.DataFrame:
        """Each member's own p-values."""
        return self._wide("pvalues")

    @property
    def estimable(self) -> pd.DataFrame:
        """Whether the data determine each coefficient."""
        return self._wide("estimable")

    @property
    def nobs(self) -> int | float:
        """The number of observations behind the whole set."""
        return self._rows.spec.nobs

    @property
    def separation(self) -> dict[Any, Any] | None:
        """The description for each member that is separated, or None if none is."""
        return {key: fit.separation for key, fit in self.members.items() if fit.separation} or None

    def tidy(self, alpha: float = 0.05, exponentiate: bool = False) -> pd.DataFrame:
        """Return one row per coefficient, with the member's label in `outcome`.

        Parameters
        ----------
        alpha, exponentiate
            As for `MultinomialResults.tidy`.
        """
        frames = [
            fit.tidy(alpha, exponentiate).assign(outcome=key) for key, fit in self.members.items()
        ]
        frame = pd.concat(frames, ignore_index=True)
        return frame.fillna({"status": "ok"})

    def _heading(self, key: Any, equation: Equation) -> str:
        return equation.heading

    def summary(self, alpha: float = 0.05) -> Summary:
        """Summarise every member.

        Parameters
        ----------
        alpha : float
            Intervals have level 1 - alpha.
        """
        first, spec = next(iter(self.members.values()))._analysis, self._rows.spec
        shown, notes = [], in_full(data_notes(spec))
        for key, fit in self.members.items():
            (own,) = equations(fit._analysis, alpha)
            shown.append(Equation(self._heading(key, own), own.frame))
            notes += [f"{shown[-1].heading}: {note}" for note in in_full(fit_notes(fit._analysis))]
        searched = first.fit.settings.chooses_penalty
        facts = (
            ("Observations", count_text(self.nobs)),
            ("Binary models", str(len(self.members))),
            ("Method", "ridge, cross-validated" if searched else first.fit.method_text),
            ("Std. errors", first.variance.describe(first.spec).partition(" (")[0]),
        )
        title = f"{self._title}: {spec.title}"
        return Summary(
            title, facts, tuple(shown), tuple(notes), alpha, first.fit.model.penalty.has_tests
        )

    def _log_odds(self, data: Any) -> tuple[Array, pd.Index]:
        """Return each member's log-odds, members x rows, and the rows' index."""
        analyses = [fit._analysis for fit in self.members.values()]
        coefs = [each.mean(lambda copy: copy.fit.coefficients) for each in analyses]
        slopes = np.array([coef[1] - coef[0] for coef in coefs])

        layout = layout_of(self._rows, data, "predict for a set of binary models")
        fits = [each.fit for each in analyses if data is not None]
        if fits:
            warn_far_outside(analyses, layout.table)

        def log_odds(x: Columns, offset: Array | None) -> Array:
            found = x.times(slopes) + (0 if offset is None else offset[1] - offset[0])
            # A row that only some pairs of classes lack is decided by the other members.
            unknown = reduce(np.logical_and, (undetermined_rows(f, x) for f in fits), bool(fits))
            return np.where(unknown, np.nan, found)

        with watching_collinearity(fits, log_odds) as function:
            return layout.apply(function), layout.index

    def __repr__(self) -> str:
        return printable(f"<{self._title}: {self._rows.spec.title}. See .summary()>")
