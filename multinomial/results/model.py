"""A model, and its results: their summary, and the ways to get another fit from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd

from multinomial.data.arrays import array_sample
from multinomial.data.build import build_sample, read_formula
from multinomial.data.groups import with_clusters
from multinomial.data.options import DataOptions
from multinomial.data.prediction_rows import layout_of
from multinomial.data.redesign import DESIGN_KEYWORDS
from multinomial.data.sample import Rows, class_number
from multinomial.errors import MultinomialError, SeparationWarning, check_choice, warn
from multinomial.fitting.settings import FIT_KEYWORDS, Settings
from multinomial.formula.callers import caller_scope
from multinomial.formula.terms import Formula
from multinomial.inference.analysing import analyse, rebuilt
from multinomial.inference.analysis import Analysis
from multinomial.inference.variances.choosing import suits
from multinomial.keywords import takes_synonyms
from multinomial.models.choice_mixing import MIXING_KEYWORDS
from multinomial.models.structures import Structure
from multinomial.models.support import require_support
from multinomial.numerics import Array
from multinomial.output.descriptions import with_labels
from multinomial.output.notes import aliasing_note, crossing_note
from multinomial.output.printouts import Summary
from multinomial.output.r_summary import RSummary
from multinomial.output.summary import summary, summary_like_r
from multinomial.results.analyses import Analyses
from multinomial.results.choices import Choices
from multinomial.results.coefficients import Labelled
from multinomial.results.dose_response import DoseResponse
from multinomial.results.members import ShowsWhatApplies, public_methods
from multinomial.results.of_rows import Independence, PairsOfClasses, RowAnalyses, Validation
from multinomial.results.prediction_model import PredictionModel
from multinomial.results.random_effects import RandomEffects
from multinomial.selection import stepwise
from multinomial.storage.files import Storable
from multinomial.storage.schema import register
from multinomial.text import printable

Method: TypeAlias = Literal["newton", "firth", "nnet", "gd"]


@dataclass(eq=False, repr=False, init=False)
class MultinomialLogit(
    ShowsWhatApplies,
    Storable,
    kind="model",
    stores="rows=_rows baseline=_baseline structure=_structure re_covariance=_re_covariance",
):
    """A multinomial logit model, ready to `fit`.

    Parameters
    ----------
    endog : array-like
        Each row's class, or a matrix with a column of counts for each class.
    exog : array-like
        The design: an array, a frame, or a patsy or formulaic matrix. As in statsmodels,
        no intercept is added. SciPy's sparse matrix stays sparse in a fit with `ridge`.
    **options
        The keywords of `multinom` from `baseline` to `replicate_center`, but `contrasts`.
    """

    _rows: Rows
    _baseline: int
    # A fit's model is that model: ordinal, say, or constrained.
    _structure: Structure = Structure()
    _re_covariance: str | None = None

    @takes_synonyms(DataOptions)
    def __init__(self, endog: Any, exog: Any, **options: Any) -> None:
        if options.get("contrasts") is not None:
            raise MultinomialError("contrasts needs a formula: exog is coded already.")
        sample = array_sample(endog, exog, DataOptions(**options))
        sample.source.check_unchanged()
        self._rows = Rows.of(sample)
        self._baseline = class_number(options.get("baseline"), sample.classes)

    @classmethod
    @takes_synonyms(DataOptions)
    def from_formula(cls, formula: str, data: Any = None, **options: Any) -> "MultinomialLogit":
        """Build a model from an R formula and a data frame.

        Parameters
        ----------
        formula, data
            As for `multinom`.
        **options
            The keywords of `multinom` from `baseline` to `imputations`.
        """
        model = cls._from_formula(formula, data, DataOptions(**options))
        model._rows().source.check_unchanged()
        return model

    @classmethod
    def _from_formula(
        cls,
        formula: str,
        data: Any,
        options: DataOptions,
        completed: Callable[[Formula], Formula] = lambda given: given,
    ) -> "MultinomialLogit":
        scope = caller_scope()
        source, parsed = read_formula(formula, data, scope, options)
        sample = build_sample(source, completed(parsed), scope, options)
        return cls._of(Rows.of(sample), class_number(options.baseline, sample.classes))

    @classmethod
    def _of(
        cls,
        rows: Rows,
        baseline: int,
        structure: Structure = _structure,
        re_covariance: str | None = None,
    ) -> "MultinomialLogit":
        model = cls.__new__(cls)
        model._rows, model._baseline = rows, baseline
        model._structure, model._re_covariance = structure, re_covariance
        return model

    @property
    def formula(self) -> str | None:
        """The formula with `.` and `*` written out, or None for a model from arrays."""
        return None if self._rows.spec.from_arrays else self._rows.spec.formula_text

    @property
    def exog_names(self) -> list[str]:
        """The names of the design's columns, as R gives them."""
        return list(self._rows.spec.design.names)

    @property
    def exog(self) -> Array:
        """The n x p design of the fitted rows: R's `model.matrix`. It is built on demand."""
        self._rows().require_one_copy("exog")
        return self._rows.spec.design.matrix(self._rows().table("exog")).to_array().T

    @property
    def endog(self) -> pd.Series | pd.DataFrame:
        """The fitted rows' classes, or their weighted counts for a count matrix."""
        sample = self._rows()
        require_support(self._structure.mixing_kinds(sample), "endog")
        counts = sample.by_row(lambda chunk: chunk.counts, "endog")
        labels, index = sample.labels, layout_of(self._rows, None, "endog").index
        if sample.recipe.count_columns is not None:
            return pd.DataFrame(counts.T, index, labels)
        classes = pd.Categorical.from_codes(np.argmax(counts, axis=0), labels)
        return pd.Series(classes, index, name=sample.recipe.outcome.text)

    @takes_synonyms(FIT_KEYWORDS)
    def fit(
        self, method: Method = "newton", *, cov_kwds: dict[str, Any] | None = None, **options: Any
    ) -> Any:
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
            Or the results of an ordinal or choice model, if this is one's `model`.
        """
        sample = self._rows()
        for name, groups in (cov_kwds or {}).items():
            check_choice("key of cov_kwds", name, ["groups"])
            sample = with_clusters(sample, groups)
        structure = self._structure.changed(options, sample, self._baseline)
        settings = Settings.of(
            {"re_covariance": self._re_covariance, **options, "method": method}, structure
        )
        settings.check_used(sample, settings.keywords)
        results = results_of(analyse(sample, self._baseline, settings))
        if not cov_kwds and structure is self._structure and not settings.model.re_covariance:
            vars(results)["model"] = self
        return results._announced()


@public_methods
@dataclass(frozen=True, eq=False, repr=False)
class Results(Analyses[Labelled], DoseResponse, Storable):
    """What every fit has.

    Attributes
    ----------
    step_history : DataFrame or None
        For a fit from `step`, the changes that led to it.
    """

    step_history: pd.DataFrame | None = None

    @cached_property
    def model(self) -> MultinomialLogit:
        """The model that was fitted."""
        fit = self._analysis.fit
        model = fit.settings.model
        return MultinomialLogit._of(
            self._analysis.rows, fit.baseline, model.structure, model.re_covariance
        )

    @property
    def imputations(self) -> list[Self]:
        """For imputed data, the fit to each copy; otherwise an empty list."""
        copies = self._analysis.copies
        return [type(self)(copy) for copy in copies] if len(copies) > 1 else []

    def _announced(self) -> Self:
        """Warn of anything that a user who reads only `params` must know."""
        if self.separation is not None:
            warn(self.separation.text, SeparationWarning)
        if text := self._analysis.fit.model.mixing.separation:
            warn(text, SeparationWarning)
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

    def summary(
        self, style: Literal["default", "r"] = "default", alpha: float = 0.05
    ) -> Summary | RSummary:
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

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
        >>> print(fit.summary().title)
        Multinomial logit: party ~ age + education
        """
        check_choice("style", style, ["default", "r"])
        return summary_like_r(self._analysis) if style == "r" else summary(self._analysis, alpha)

    @takes_synonyms(FIT_KEYWORDS, DESIGN_KEYWORDS, MIXING_KEYWORDS)
    def update(self, formula: str = ". ~ .", data: Any = None, **options: Any) -> Self:
        """Fit a changed model to the same rows, or to another subset of the data.

        Parameters
        ----------
        formula : str
            Such as ". ~ . - x", where each `.` is that side of the present formula.
        data : data frame, optional
            The fit's data again, for a column that the fit doesn't hold, as after unpickling.
        **options
            Keywords of the fit to change, such as `method`, `subset`, `sampling_weights` or
            `cluster`. Each replaces the earlier one, as in R, and None takes it away.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
        >>> fit.update(". ~ . - age + income").model.formula
        'party ~ education + income'
        """
        analysis = self._on(data)
        changed, structure = analysis.fit.settings.structure.updated(analysis.spec.formula, formula)
        if mixing := {name: options.pop(name) for name in MIXING_KEYWORDS if name in options}:
            changed, structure = structure.mixed(changed, mixing)
        design = {name: options.pop(name) for name in DESIGN_KEYWORDS if name in options}
        sample, baseline = rebuilt(
            analysis, changed, structure, caller_scope(), False, None, design
        )
        if mixing:
            structure.mixing.check(sample, structure.parameters(sample, baseline))
        if (design or mixing) and not suits(sample, analysis.fit.settings.variance.cov_type):
            options.setdefault("cov_type", None)
        structure = structure.changed(options, sample, baseline)
        settings = analysis.fit.settings.with_structure(structure).changed(options)
        settings.check_used(sample, options)
        found: Analysis = analyse(sample, baseline, settings)
        if stepwise.SEARCHED in analysis.fit.notes and changed.terms == analysis.spec.formula.terms:
            notes, searches = (*found.fit.notes, stepwise.SEARCHED), analysis.fit.searches
            found = replace(found, fit=replace(found.fit, notes=notes, searches=searches))
        return results_of(found)._announced()

    def drop1(self, scope: stepwise.Scope | None = None) -> pd.DataFrame:
        """Drop each term that no interaction contains, one at a time.

        Parameters
        ----------
        scope : str or list of str, optional
            The terms to try.

        Returns
        -------
        DataFrame
            By term: each refit's deviance, AIC and BIC, and its test, which is chosen as in
            `anova`.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
        >>> fit.drop1().aic.round(1).to_dict()
        {'<none>': 2043.2, 'age': 2040.3, 'education': 2048.9}
        """
        return with_labels(stepwise.drop1(self._analysis, scope), [self._analysis])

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

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
        >>> fit.add1("~ . + income").aic.round(1).to_dict()
        {'<none>': 2043.2, 'income': 1999.2}
        """
        return with_labels(stepwise.add1(self._on(data), scope, caller_scope()), [self._analysis])

    def step(
        self,
        scope: stepwise.Scope | None = None,
        *,
        keep: stepwise.Scope | None = None,
        direction: Literal["both", "backward", "forward"] = "both",
        criterion: Literal["aic", "bic", "p"] | None = None,
        p_enter: float | None = None,
        p_remove: float | None = None,
        data: Any = None,
    ) -> Self:
        """Add and drop single terms for as long as that lowers AIC or BIC, or by p-value.

        Parameters
        ----------
        scope : str or list of str, optional
            The largest model to consider; the present one by default.
        keep : str or list of str, optional
            Terms that must stay.
        direction : {"both", "backward", "forward"}
        criterion : {"aic", "bic", "p"}, optional
            By default AIC or, for clusters, surveys and imputations, which have none, "p".
        p_enter, p_remove : float, optional
            With "p", a term enters if the p-value of its test is below the first, 0.05 by
            default, and leaves if it is above the second, 0.10.
        data : data frame, optional
            As for `update`.

        Returns
        -------
        Results
            The chosen fit, with its `step_history`.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
        >>> fit.step("~ . + ideology", criterion="bic").model.formula
        'party ~ ideology'
        """
        start = self._on(data)
        if criterion is None:
            criterion = "aic" if start.variance.information_criteria else "p"
        search = stepwise.new_search(
            start.spec.formula, scope, keep, direction, criterion, p_enter, p_remove
        )
        found = stepwise.run_search(start, search, caller_scope(), start.spec.nodes)
        return type(self)(*found)._announced()

    def __repr__(self) -> str:
        how, classes = self._analysis.fit.parameters.setting(self.classes)
        return printable(
            f"<{type(self).__name__}: {self._analysis.spec.title}; {how.lower()} "
            f"{classes}; {self.nobs:,} observations. See .summary()>"
        )


@public_methods
class _WithBaseline(Results[Labelled]):
    def relevel(self, label: Any) -> Self:
        """Return the same fit against another baseline.

        Parameters
        ----------
        label
            One of `classes`. With `method="nnet"` the model is fitted again, as in R. So is
            one with independent random intercepts, which are so against the baseline.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
        >>> list(fit.relevel("Independent").params)
        ['Democrat', 'Republican']
        """
        analysis, fit = self._analysis, self._analysis.fit
        baseline = class_number(label, fit.spec.classes)
        if fit.depends_on_baseline:
            return type(self)(analyse(analysis.sample, baseline, fit.settings))
        return replace(self, _analysis=analysis.against(baseline))


class MultinomialResults(
    _WithBaseline[pd.DataFrame],
    RowAnalyses,
    PairsOfClasses,
    Independence,
    RandomEffects,
    Validation,
    PredictionModel,
):
    """A fitted multinomial logit, from `multinom`, `lasso` or `MultinomialLogit.fit`.

    `params` and its kin are p x (K-1) frames: terms by outcomes.
    """


class OrdinalResults(Results[pd.Series], RowAnalyses, RandomEffects, Validation, PredictionModel):
    """A fitted model of ordered classes, from `ordinal`.

    `params` and its kin are Series: the shared slopes, any nominal ones, and the thresholds.
    """


class ChoiceResults(_WithBaseline[pd.Series], Choices, Independence):
    """A fitted conditional, nested, mixed or latent-class logit, from `choice`. Its observations
    are the cases.

    `params` and its kin are Series, with names such as "price" and "bus:income".
    """


_CLASSES = {"multinomial": MultinomialResults, "ordinal": OrdinalResults, "choice": ChoiceResults}


def results_of(analysis: Analysis, step_history: pd.DataFrame | None = None) -> Any:
    return _CLASSES[analysis.fit.settings.structure.name](analysis, step_history)


register(
    "results",
    Results,
    "analysis=_analysis step_history",
    lambda _analysis, step_history: results_of(_analysis, step_history),
)
