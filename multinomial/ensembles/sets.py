"""What every set of binary models shares: its members and their tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from multinomial import progress
from multinomial.api import MultinomialLogit
from multinomial.data.build import ModelOptions
from multinomial.data.sample import Sample
from multinomial.effects.predictions import checked_rows
from multinomial.errors import MultinomialError, SeparationWarning, warn
from multinomial.estimators.options import FitOptions
from multinomial.estimators.shared_columns import SharedColumns
from multinomial.fitting import fit_sample
from multinomial.keywords import options_of
from multinomial.numerics import Array
from multinomial.numerics.columns import Columns
from multinomial.output import summary as describe
from multinomial.output.numbers import count_text
from multinomial.output.printouts import Equation, Summary
from multinomial.results import MultinomialResults


def split_options(given: dict[str, Any]) -> tuple[ModelOptions, FitOptions]:
    """Sort the keywords of `multinom` into those of the model and those of the fit."""
    if "baseline" in given:
        raise MultinomialError("Only one_vs_baseline takes a baseline.")
    return options_of(ModelOptions, given), options_of(FitOptions, given)


def fit_members(
    samples: Mapping[Any, Sample], options: FitOptions
) -> dict[Any, MultinomialResults]:
    """Fit each two-class sample, and give one warning of each kind for them all."""
    members, shared = {}, SharedColumns()
    with progress.task("Fitting", options.progress, "model", len(samples)):
        for key, sample in samples.items():
            members[key] = MultinomialResults(
                fit_sample(sample, 0, options, shared), MultinomialLogit._of(sample, 0)
            )
            progress.advance("model")
    separated = [
        f"In the model for {key}: {fit.separation}"
        for key, fit in members.items()
        if fit.separation
    ]
    if separated:
        warn("\n".join(separated[:10]), SeparationWarning)
    notes = {key: describe.aliasing_note(fit._fitted) for key, fit in members.items()}
    if aliased := [f"In the model for {key}: {note}" for key, note in notes.items() if note]:
        warn("\n".join(aliased[:10]))
    return members


@dataclass(frozen=True, eq=False, repr=False)
class BinaryModels:
    """Binary logistic fits that share one design.

    Attributes
    ----------
    members : dict
        Each member's `MultinomialResults`, under the label of its column in `params`.
    """

    _title: str
    _sample: Sample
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
        return self._sample.nobs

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
        return pd.concat(frames, ignore_index=True)

    def _heading(self, key: Any, equation: Equation) -> str:
        return equation.heading

    def summary(self, alpha: float = 0.05) -> Summary:
        """Summarise every member.

        Parameters
        ----------
        alpha : float
            Intervals have level 1 - alpha.
        """
        first = next(iter(self.members.values()))._fitted
        equations, notes = [], describe.data_notes(self._sample)
        for key, fit in self.members.items():
            (own,) = describe.equations(fit._fitted, alpha)
            equations.append(Equation(self._heading(key, own), own.frame))
            notes += [
                f"{equations[-1].heading}: {note}"
                for note in describe.fit_notes(fit._fitted, fit.separation)
            ]
        facts = (
            ("Observations", count_text(self.nobs)),
            ("Binary models", str(len(self.members))),
            (
                "Method",
                "ridge, cross-validated"
                if first.ridge_search is not None
                else describe.method_text(first),
            ),
            ("Std. errors", describe.errors_text(first).partition(" (")[0]),
        )
        title = f"{self._title}: {describe.title_formula(self._sample)}"
        return Summary(title, facts, tuple(equations), tuple(notes), alpha, not first.ridge)

    def _log_odds(self, data: Any) -> tuple[Array, pd.Index]:
        """Return each member's log-odds, members x rows, and the rows' index."""
        coefs = [fit._fitted.estimate.finite_coef for fit in self.members.values()]
        slopes = np.array([coef[1] - coef[0] for coef in coefs])

        def log_odds(x: Columns, offset: Array | None) -> Array:
            return x.times(slopes) + (0 if offset is None else offset[1] - offset[0])

        estimates = [fit._fitted.estimate for fit in self.members.values()]
        what = "predict for a set of binary models"
        return checked_rows(self._sample, estimates, data, log_odds, what)

    def __repr__(self) -> str:
        return f"<{self._title}: {describe.title_formula(self._sample)}. See .summary()>"
