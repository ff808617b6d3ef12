"""A model, and its results: their summary, and the ways to get another fit from them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from multinomial.checks import neighbours, stepwise
from multinomial.checks.proportional_odds import proportional_odds_test
from multinomial.data.arrays import array_sample
from multinomial.data.build import build_sample, read_formula
from multinomial.data.groups import with_clusters
from multinomial.data.options import ModelOptions
from multinomial.data.sample import Rows, class_number
from multinomial.errors import MultinomialError, SeparationWarning, check_choice, warn
from multinomial.estimators.options import FitOptions
from multinomial.fitting import analyse
from multinomial.formula.callers import caller_scope
from multinomial.inference.analysis import Analysis
from multinomial.inference.random_intercepts import conditional
from multinomial.inference.structure import whole_formula
from multinomial.inference.watching import methods_show_progress
from multinomial.keywords import methods_take_synonyms, takes_synonyms
from multinomial.nnet.printout import RSummary
from multinomial.numerics import Array
from multinomial.output.descriptions import finished_frame
from multinomial.output.notes import aliasing_note, crossing_note
from multinomial.output.printouts import Summary
from multinomial.output.summary import summary, summary_like_r
from multinomial.results.analyses import Analyses
from multinomial.results.attributes import properties_may_be_absent
from multinomial.results.dose_response import DoseResponse
from multinomial.results.random_effects import RandomEffects
from multinomial.results.validation import Validation
from multinomial.storage.files import Storable
from multinomial.text import printable


@properties_may_be_absent
@dataclass(eq=False, repr=False, init=False)
class MultinomialLogit(Storable, kind="model"):
    """A multinomial logit model, ready to `fit`.

    Parameters
    ----------
    endog : array-like
        Each row's class, or a matrix with a column of counts for each class.
    exog : array-like
        The design: an array, a frame, or a patsy or formulaic matrix. As in statsmodels,
        no intercept is added.
    **options
        The keywords of `multinom` from `baseline` to `replicate_center`, but `contrasts`.
    """

    _rows: Rows
    _baseline: int
    # The keywords of `fit` that say which model this is, where it comes from a fit.
    _structure: tuple[tuple[str, Any], ...] = ()

    @takes_synonyms(ModelOptions)
    def __init__(self, endog: Any, exog: Any, **options: Any) -> None:
        if options.get("contrasts") is not None:
            raise MultinomialError("contrasts needs a formula: exog is coded already.")
        sample = array_sample(endog, exog, ModelOptions(**options))
        sample.source.check_unchanged()
        self._rows = Rows.of(sample)
        self._baseline = class_number(options.get("baseline"), sample.classes)

    @classmethod
    @takes_synonyms(ModelOptions)
    def from_formula(cls, formula: str, data: Any = None, **options: Any) -> "MultinomialLogit":
        """Build a model from an R formula and a data frame.

        Parameters
        ----------
        formula, data
            As for `multinom`.
        **options
            The keywords of `multinom` from `baseline` to `imputations`.
        """
        model = cls._from_formula(formula, data, ModelOptions(**options))
        model._rows().source.check_unchanged()
        return model

    @classmethod
    def _from_formula(
        cls, formula: str, data: Any, options: ModelOptions, fitting: FitOptions | None = None
    ) -> "MultinomialLogit":
        scope = caller_scope()
        source, parsed = read_formula(formula, data, scope, options)
        sample = build_sample(source, whole_formula(parsed, options, fitting), scope, options)
        return cls._of(Rows.of(sample), class_number(options.baseline, sample.classes))

    @classmethod
    def _of(cls, rows: Rows, baseline: int) -> "MultinomialLogit":
        model = cls.__new__(cls)
        model._rows, model._baseline = rows, baseline
        return model

    @property
    def formula(self) -> str | None:
        """The formula with `.` and `*` written out, or None for a model from arrays."""
        return None if self._rows.spec.from_arrays else self._rows.spec.formula.text

    @property
    def exog_names(self) -> list[str]:
        """The names of the design's columns, as R gives them."""
        return list(self._rows.spec.design.names)

    @property
    def exog(self) -> Array:
        """The n x p design of the fitted rows: R's `model.matrix`. It is built on demand."""
        design = self._rows.spec.design
        return self._rows().by_row(lambda chunk: design.matrix(chunk.table).to_array(), "exog").T

    @property
    def endog(self) -> pd.Series | pd.DataFrame:
        """The fitted rows' classes, or their weighted counts for a count matrix."""
        sample = self._rows()
        counts = sample.by_row(lambda chunk: chunk.counts, "endog")
        labels = sample.labels
        if sample.recipe.count_columns is not None:
            return pd.DataFrame(counts.T, sample.index, labels)
        classes = pd.Categorical.from_codes(np.argmax(counts, axis=0), labels)
        return pd.Series(classes, sample.index, name=sample.recipe.outcome.text)

    @takes_synonyms(FitOptions)
    def fit(
        self, method: str = "newton", *, cov_kwds: dict[str, Any] | None = None, **options: Any
    ) -> "MultinomialResults":
        """Fit the model.

        Parameters
        ----------
        method, **options
            The keywords of `multinom` from `method` on.
        cov_kwds : dict, optional
            statsmodels' way to give clusters: `{"groups": g}`.

        Returns
        -------
        MultinomialResults
        """
        sample = self._rows()
        for name in ("re_covariance", "points") if sample.formula.group is None else ():
            if options.get(name) is not None:
                raise MultinomialError(f"{name} is for a random intercept, such as (1 | id).")
        for name, groups in (cov_kwds or {}).items():
            check_choice("key of cov_kwds", name, ["groups"])
            sample = with_clusters(sample, groups)
        chosen = FitOptions(method, **(dict(self._structure) | options))
        results = MultinomialResults(analyse(sample, self._baseline, chosen))
        if not cov_kwds and _structure_of(results._analysis.fit.options) == self._structure:
            vars(results)["model"] = self
        return results._announced()


def _structure_of(options: FitOptions) -> tuple[tuple[str, Any], ...]:
    names = "kind", "order", "nominal", "constraints", "re_covariance"
    return tuple((name, own) for name in names if (own := getattr(options, name)) is not None)


@properties_may_be_absent
@methods_show_progress
@methods_take_synonyms
@dataclass(frozen=True, eq=False, repr=False)
class MultinomialResults(
    Analyses, DoseResponse, RandomEffects, Validation, Storable, kind="results"
):
    """A fitted multinomial logit, from `multinom` or `MultinomialLogit.fit`.

    Attributes
    ----------
    step_history : DataFrame or None
        For a fit from `step`, the changes that led to it.
    """

    step_history: pd.DataFrame | None = None

    @cached_property
    def model(self) -> MultinomialLogit:
        """The model that was fitted."""
        model = MultinomialLogit._of(self._analysis.rows, self._analysis.fit.baseline)
        model._structure = _structure_of(self._analysis.fit.options)
        return model

    @property
    def imputations(self) -> list["MultinomialResults"]:
        """For imputed data, the fit to each copy; otherwise an empty list."""
        copies = self._analysis.copies
        return [MultinomialResults(copy) for copy in copies] if len(copies) > 1 else []

    def conditional(self, group: Any = None) -> "MultinomialResults":
        """Return the fit with its random intercepts at 0, or at one group's.

        Its predictions, margins and effects are then for that group, and not averages over groups.

        Parameters
        ----------
        group : optional
            The label of a fitted group. By default, a group whose intercepts are 0.
        """
        return MultinomialResults(conditional(self._analysis, group), self.step_history)

    def _announced(self) -> "MultinomialResults":
        """Warn of anything that a user who reads only `params` must know."""
        if self.separation is not None:
            warn(self.separation.text, SeparationWarning)
        for note in filter(
            None,
            [
                aliasing_note(self._analysis),
                crossing_note(self._analysis.fit),
                self._analysis.variance.warning(),
            ],
        ):
            warn(note)
        return self

    def _on(self, data: Any) -> Analysis:
        return self._analysis if data is None else self.with_data(data)._analysis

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
        return summary_like_r(self._analysis) if style == "r" else summary(self._analysis, alpha)

    def relevel(self, label: Any) -> "MultinomialResults":
        """Return the same fit against another baseline.

        Parameters
        ----------
        label
            One of `classes`. With `method="nnet"` the model is fitted again, as in R. So is
            one with independent random intercepts, which are so against the baseline.
        """
        analysis, fit = self._analysis, self._analysis.fit
        fit.require_unordered("relevel")
        baseline = class_number(label, fit.spec.classes)
        if fit.approximate or (fit.n_random and fit.options.re_covariance == "independent"):
            return MultinomialResults(analyse(analysis.sample, baseline, fit.options))
        return MultinomialResults(replace(analysis, fit=fit.against(baseline)), self.step_history)

    @takes_synonyms(FitOptions)
    def update(
        self, formula: str = ". ~ .", data: Any = None, **fit_options: Any
    ) -> "MultinomialResults":
        """Fit a changed model to the same rows.

        Parameters
        ----------
        formula : str
            Such as ". ~ . - x", where each `.` is that side of the present formula.
        data : data frame, optional
            The fit's data again, for a column that the fit doesn't hold, as after unpickling.
        **fit_options
            Keywords of `MultinomialLogit.fit` to change.
        """
        analysis = self._on(data)
        changed, options = (
            analysis.spec.formula.updated(formula),
            analysis.fit.options.changed(fit_options),
        )
        return MultinomialResults(
            neighbours.refit(analysis, changed, caller_scope(), options)
        )._announced()

    def proportional_odds_test(self, test: str | None = None, order: Any = None) -> pd.DataFrame:
        """Test that the slopes are the same at every threshold: all together, and by term.

        Parameters
        ----------
        test : {"brant", "lr"}, optional
            Brant's Wald test, which follows the fit's standard errors, or the likelihood ratio
            against the model that frees those terms. By default, both if both hold.
        order : list, optional
            For a fit from `multinom` whose classes are text, their order from the lowest.

        Returns
        -------
        DataFrame
            test, term, statistic, df and p_value; `note` says why a test is missing. A small
            p-value says that the slopes differ.
        """
        return finished_frame(proportional_odds_test(self._analysis, test, order), self._analysis)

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
        return stepwise.drop1(self._analysis, scope)

    def add1(self, scope: stepwise.Scope, data: Any = None) -> pd.DataFrame:
        """Add each term whose parts are in the model, one at a time.

        Parameters
        ----------
        scope : str or list of str
            The terms to try, such as "~ .^2 + z", where `.` is the present model.
        data : data frame, optional
            As for `update`.

        Returns
        -------
        DataFrame
            As for `drop1`.
        """
        return stepwise.add1(self._on(data), scope, caller_scope())

    def step(
        self,
        scope: stepwise.Scope | None = None,
        *,
        keep: stepwise.Scope | None = None,
        direction: str = "both",
        criterion: str = "aic",
        p_enter: float | None = None,
        p_remove: float | None = None,
        data: Any = None,
    ) -> "MultinomialResults":
        """Add and drop single terms for as long as that lowers AIC or BIC, or by p-value.

        Parameters
        ----------
        scope : str or list of str, optional
            The largest model to consider; the present one by default.
        keep : str or list of str, optional
            Terms that must stay.
        direction : {"both", "backward", "forward"}
        criterion : {"aic", "bic", "p"}
        p_enter, p_remove : float, optional
            With "p", a term enters if its likelihood-ratio p-value is below the first, 0.05 by
            default, and leaves if it is above the second, 0.10.
        data : data frame, optional
            As for `update`.

        Returns
        -------
        MultinomialResults
            The chosen fit, with its `step_history`.
        """
        start = self._on(data)
        search = stepwise.new_search(
            start.spec.formula, scope, keep, direction, criterion, p_enter, p_remove
        )
        found = stepwise.run_search(start, search, caller_scope(), start.spec.nodes)
        return MultinomialResults(*found)._announced()

    def __repr__(self) -> str:
        how, classes = self._analysis.fit.parameters.setting(self.classes)
        return printable(
            f"<MultinomialResults: {self._analysis.spec.title}; {how.lower()} "
            f"{classes}; {self.nobs:,} observations. See .summary()>"
        )
