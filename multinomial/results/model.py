"""The results object: its summary, and the ways to get another fit from it."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from multinomial.checks import stepwise
from multinomial.data.sample import class_number
from multinomial.errors import SeparationWarning, check_choice, warn
from multinomial.estimators.fit import Fit
from multinomial.estimators.options import FitOptions
from multinomial.fitting import fit_sample
from multinomial.formula.callers import caller_scope
from multinomial.keywords import takes_synonyms
from multinomial.nnet.printout import RSummary
from multinomial.output import summary as describe
from multinomial.output.printouts import Summary
from multinomial.results.analyses import Analyses

if TYPE_CHECKING:
    from multinomial.api import MultinomialLogit


@dataclass(frozen=True, eq=False, repr=False)
class MultinomialResults(Analyses):
    """A fitted multinomial logit, from `multinom` or `MultinomialLogit.fit`.

    Attributes
    ----------
    model : MultinomialLogit
        The model that was fitted.
    step_history : DataFrame or None
        For a fit from `step`, the changes that led to it.
    """

    model: "MultinomialLogit"
    step_history: pd.DataFrame | None = None

    def _announced(self) -> "MultinomialResults":
        """Warn of anything that a user who reads only `params` must know."""
        if self.separation is not None:
            warn(str(self.separation), SeparationWarning)
        if note := describe.aliasing_note(self._fitted):
            warn(note)
        return self

    def _sibling(self, fitted: Fit, history: pd.DataFrame | None = None) -> "MultinomialResults":
        model = self.model._of(fitted.sample, fitted.baseline)
        return MultinomialResults(fitted, model, history)

    def summary(self, style: str = "default", alpha: float = 0.05) -> Summary | RSummary:
        """Summarise the fit.

        Parameters
        ----------
        style : {"default", "r"}
            "r" gives the printout of R's `summary(multinom(...))`, then our notes.
        alpha : float
            Intervals have level 1 - alpha.

        Returns
        -------
        Summary
            It prints as text and shows as HTML in a notebook.
        """
        check_choice("style", style, ["default", "r"])
        notes = describe.data_notes(self._fitted.sample)
        notes += describe.fit_notes(self._fitted, self.separation)
        if self.step_history is not None:
            notes.append("A stepwise search chose the terms, so the p-values are too small.")
        if style == "r":
            return describe.summary_like_r(self._fitted, notes)
        return describe.summary(self._fitted, self._null_test, notes, alpha)

    def relevel(self, label: Any) -> "MultinomialResults":
        """Return the same fit against another baseline.

        Parameters
        ----------
        label
            One of `classes`. With `method="nnet"` the model is fitted again, as in R.
        """
        fitted = self._fitted
        baseline = class_number(label, fitted.sample.classes)
        if fitted.audit is not None:
            return self._sibling(fit_sample(fitted.sample, baseline, fitted.options))
        return self._sibling(replace(fitted, baseline=baseline), self.step_history)

    @takes_synonyms(FitOptions)
    def update(self, formula: str = ". ~ .", **fit_options: Any) -> "MultinomialResults":
        """Fit a changed model to the same rows.

        Parameters
        ----------
        formula : str
            Such as ". ~ . - x", where each `.` is that side of the present formula.
        **fit_options
            Keywords of `MultinomialLogit.fit` to change.
        """
        fitted = self._fitted
        fitted = replace(fitted, options=fitted.options.changed(fit_options))
        changed = fitted.sample.formula.updated(formula)
        return self._sibling(
            stepwise.refit(fitted, changed, caller_scope(), nested=False)
        )._announced()

    def drop1(self, scope: stepwise.Scope | None = None) -> pd.DataFrame:
        """Drop each term that no interaction contains, one at a time.

        Parameters
        ----------
        scope : str or list of str, optional
            The terms to try.

        Returns
        -------
        DataFrame
            By term: each refit's deviance, AIC and BIC, and its likelihood-ratio test.
        """
        return stepwise.drop1(self._fitted, scope)

    def add1(self, scope: stepwise.Scope) -> pd.DataFrame:
        """Add each term whose parts are in the model, one at a time.

        Parameters
        ----------
        scope : str or list of str
            The terms to try, such as "~ .^2 + z", where `.` is the present model.

        Returns
        -------
        DataFrame
            As for `drop1`.
        """
        return stepwise.add1(self._fitted, scope, caller_scope())

    def step(
        self,
        scope: stepwise.Scope | None = None,
        *,
        keep: stepwise.Scope | None = None,
        direction: str = "both",
        criterion: str = "aic",
    ) -> "MultinomialResults":
        """Add and drop single terms for as long as that lowers AIC or BIC.

        Parameters
        ----------
        scope : str or list of str, optional
            The largest model to consider; the present one by default.
        keep : str or list of str, optional
            Terms that must stay.
        direction : {"both", "backward", "forward"}
        criterion : {"aic", "bic"}

        Returns
        -------
        MultinomialResults
            The chosen fit, with its `step_history`.
        """
        found = stepwise.step(self._fitted, scope, keep, direction, criterion, caller_scope())
        return self._sibling(*found)._announced()

    def __repr__(self) -> str:
        return (
            f"<MultinomialResults: {describe.title_formula(self._fitted.sample)}; baseline "
            f"{self.baseline}; {self.nobs:,} observations. See .summary()>"
        )
