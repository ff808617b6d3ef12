"""The lasso's path, from which fits are chosen."""

from dataclasses import dataclass, replace
from typing import Literal

import pandas as pd

from multinomial.data.sample import Sample
from multinomial.errors import MultinomialError, check_choice
from multinomial.fitting.lasso.path import CoefficientPath, chosen_penalty
from multinomial.fitting.settings import ModelSettings, Settings
from multinomial.inference.analysing import analyse
from multinomial.models.penalties import LASSO_RULES, Lasso, LassoOptions, is_finite_number
from multinomial.numerics import Array
from multinomial.results.model import MultinomialResults
from multinomial.text import printable


@dataclass(frozen=True, eq=False, repr=False)
class LassoPath:
    """The lasso's fits over a range of penalties, from `lasso`."""

    _sample: Sample
    _baseline: int
    _options: LassoOptions
    _progress: bool | None
    _path: CoefficientPath
    _validation: pd.DataFrame | None

    @property
    def penalties(self) -> Array:
        """The 100 penalties, down from the least that leaves no penalised slope."""
        return self._path.penalties.copy()

    @property
    def softmax_params(self) -> pd.DataFrame:
        """The coefficients of all K classes, summing to zero, by (penalty, term)."""
        coef = self._path.coef - self._path.coef.mean(axis=1, keepdims=True)
        index = pd.MultiIndex.from_product(
            [self.penalties, self._sample.design.names], names=["penalty", "term"]
        )
        return pd.DataFrame(coef.swapaxes(1, 2).reshape(len(index), -1), index, self._sample.labels)

    def summary(self) -> pd.DataFrame:
        """Describe the fit at each penalty.

        Returns
        -------
        DataFrame
            By penalty: the number of `columns` in the model besides the intercept, and the share
            of the log-loss `explained` beyond the first fit's. After cross-validation, also the
            held-out `log_loss` and its `std_error`.
        """
        columns = self._path.coef[:, :, 1:].any(axis=1).sum(axis=1)
        frame = pd.DataFrame(
            {"columns": columns, "explained": self._path.explained},
            pd.Index(self.penalties, name="penalty"),
        )
        return frame if self._validation is None else frame.join(self._validation)

    def at(self, penalty: float) -> MultinomialResults:
        """Fit at one penalty.

        Parameters
        ----------
        penalty : float
            Any number above 0. It need not be one of `penalties`.

        Returns
        -------
        MultinomialResults
        """
        if not is_finite_number(penalty) or penalty <= 0:
            raise MultinomialError(
                f"penalty must be a number above 0, not {penalty!r}. For a rule, use best()."
            )
        return MultinomialResults(analyse(self._sample, self._baseline, self._with(float(penalty))))

    def best(self, rule: Literal["min", "1se"] = "min") -> MultinomialResults:
        """Fit at the penalty that cross-validation chose.

        Parameters
        ----------
        rule : {"min", "1se"}
            The penalty with the least held-out log-loss, or the largest whose loss is within
            one standard error of that.

        Returns
        -------
        MultinomialResults
            Its `penalty` is the choice. A refit, as by `update`, chooses again by the same rule.
        """
        check_choice("rule", rule, LASSO_RULES)
        if self._validation is None:
            raise MultinomialError(
                "best needs cross-validation, which cv=None skipped. Give cv, or use at(penalty)."
            )
        analysis = self.at(chosen_penalty(self._validation, rule))._analysis
        settings, model = self._with(rule), analysis.fit.model
        model = replace(
            model, penalty=Lasso(model.penalty.strength, replace(self._options, penalty=rule))
        )
        fit = replace(analysis.fit, settings=settings, model=model)
        return MultinomialResults(replace(analysis, fit=fit))

    def _with(self, penalty: float | str) -> Settings:
        lasso = replace(self._options, penalty=penalty)
        return Settings(ModelSettings(lasso=lasso), progress=self._progress)

    def __reduce__(self) -> str:
        raise MultinomialError("A path can't be stored. Save one of its fits, such as best().")

    def __repr__(self) -> str:
        first, last = self._path.penalties[[0, -1]]
        see = ".summary() and " + (".at(penalty)" if self._validation is None else ".best()")
        return printable(
            f"<LassoPath: {self._sample.title}; penalties {first:.3g} to {last:.3g}. See {see}>"
        )
