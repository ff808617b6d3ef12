"""What can be computed from a fit: predictions, tests, margins and diagnostics."""

from collections.abc import Sequence
from typing import Any, Literal, overload

import pandas as pd

from multinomial.diagnostics import fit_and_influence
from multinomial.effects import predictions
from multinomial.effects.outcomes import Outcomes
from multinomial.effects.predictions import predict_in_groups
from multinomial.errors import check_choice
from multinomial.inference import model_tests, wald
from multinomial.output.descriptions import finished_frame
from multinomial.results.coefficients import Coefficients, Labelled
from multinomial.results.members import public_methods

_TYPE_TWO = "Type II: each term is tested without the interactions that contain it."


@public_methods
class Analyses(Coefficients[Labelled]):
    """Every test and margin uses the fit's covariance, and gives no standard error or
    p-value for a quantity that the data don't determine."""

    @overload
    def predict(
        self, data: Any = None, which: Literal["probs", "linear"] = "probs", own_group: bool = False
    ) -> pd.DataFrame: ...

    @overload
    def predict(self, data: Any, which: Literal["class"], own_group: bool = False) -> pd.Series: ...

    @overload
    def predict(
        self, data: Any = None, *, which: Literal["class"], own_group: bool = False
    ) -> pd.Series: ...

    def predict(
        self,
        data: Any = None,
        which: Literal["probs", "class", "linear"] = "probs",
        own_group: bool = False,
    ) -> pd.DataFrame | pd.Series:
        """Predict for new data, or for the fitted rows.

        Parameters
        ----------
        data : data frame, optional
            A row with a missing predictor gives NaN. A Dask frame gives a lazy result.
        which : {"probs", "class", "linear"}
            Probabilities, the likeliest class, or log-odds against the baseline.
        own_group : bool
            With random intercepts, add each row's own group's, in place of averaging over them.

        Returns
        -------
        DataFrame or Series
            With the index of `data`, and one column per class unless `which="class"`. A choice
            model has a row for each case or, if its alternatives have no names, a Series by row.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
        >>> fit.predict({"age": 40, "education": "degree"}).round(2)
           Democrat  Independent  Republican
        0      0.36         0.27        0.37
        """
        return (predict_in_groups if own_group else predictions.predict)(
            self._analysis, data, which
        )

    def predict_interval(
        self, data: Any = None, alpha: float = 0.05, *, outcomes: Any = None
    ) -> pd.DataFrame:
        """Predict probabilities with confidence intervals that stay within 0 and 1.

        Parameters
        ----------
        data : data frame, optional
            The fitted rows by default.
        alpha : float
            Intervals have level 1 - alpha.
        outcomes : list, dict, "cumulative" or "mean", optional
            Some classes, sums of them or their mean, as for `margins`.

        Returns
        -------
        DataFrame
            K rows for each row of `data`, under its index: outcome, estimate, std_error,
            conf_low, conf_high.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
        >>> found = fit.predict_interval({"age": 40, "education": "degree"})
        >>> found.conf_low.round(2).tolist()
        [0.32, 0.23, 0.32]
        """
        asked = Outcomes.of(self._analysis, outcomes)
        frame = predictions.predict_interval(self._analysis, data, alpha, asked)
        measure = "probability" if asked.are_probabilities else "mean"
        return finished_frame(frame, self._analysis, measure, alpha, asked.notes)

    def pred_table(self) -> pd.DataFrame:
        """Cross the fitted rows' observed classes (rows) with the predicted (columns)."""
        return predictions.pred_table(self._analysis)

    def residuals(self, kind: Literal["response", "pearson"] = "response") -> pd.DataFrame:
        """Return residuals, one column per class.

        Parameters
        ----------
        kind : {"response", "pearson"}
            Observed share less probability, as in R; or observed count less expected,
            over the root of the expected.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
        >>> fit.residuals().iloc[0].round(2).tolist()
        [-0.47, -0.26, 0.74]
        """
        return fit_and_influence.residuals(self._analysis, kind)

    def anova(
        self,
        test: Literal["lr", "score", "wald"] | None = None,
        type: Literal[2, 3, "II", "III"] = 2,
    ) -> pd.DataFrame:
        """Test each term in all equations at once, as `car::Anova` does.

        Parameters
        ----------
        test : {"lr", "score", "wald"}, optional
            By default likelihood-ratio tests where they hold, and Rao's score test for a term that
            is too sparse for them; the frame then has a column `test`. With robust errors or
            imputations, it is the test that suits those. "wald" gives Wald's, or Stata's adjusted
            Wald test with `cov_type="linearized"`. BRL errors have only their one test.
        type : {2, 3}
            Type II tests a term without the interactions that contain it. Type III keeps them,
            and averages over the factors in them, whatever their contrasts.

        Returns
        -------
        DataFrame
            statistic, df and p_value, indexed by term. An F test also has df_denom.

        References
        ----------
        Fox (2016), *Applied Regression Analysis and Generalized Linear Models*, 3rd edition.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
        >>> fit.anova().p_value.round(4).to_dict()
        {'age': 0.5752, 'education': 0.0084}
        """
        check_choice("type", str(type), ["2", "3", "II", "III"])
        tests = model_tests.anova if str(type) in ("2", "II") else model_tests.type_three_tests
        frame = tests(self._analysis, test)
        crossed = any(len(term) > 1 for term in self._analysis.spec.formula.terms)
        notes = [_TYPE_TWO if tests is model_tests.anova else model_tests.TYPE_THREE_NOTE] * crossed
        return finished_frame(frame, self._analysis, notes=notes)

    def t_test(self, hypotheses: Any, alpha: float = 0.05) -> pd.DataFrame:
        """Estimate and test linear combinations of coefficients, one by one.

        Parameters
        ----------
        hypotheses : str, list of str, matrix or (matrix, values)
            Such as "B:x + B:z = 0". A matrix has its columns in `cov_params`' order.
        alpha : float
            Intervals have level 1 - alpha.

        Returns
        -------
        DataFrame
            A row for each. The estimate is the left side; the test is against the right.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
        >>> fit.t_test("Republican:age - Independent:age = 0").p_value.round(3).item()
        0.345
        """
        return finished_frame(
            wald.t_test(self._analysis, hypotheses, alpha), self._analysis, "coef", alpha
        )

    def wald_test(
        self, hypotheses: Any = None, *, terms: str | Sequence[str] | None = None
    ) -> pd.DataFrame:
        """Test linear hypotheses jointly, or a block of variables.

        Parameters
        ----------
        hypotheses
            As for `t_test`. Commas separate several in one string.
        terms : str or list of str, optional
            In place of hypotheses: variables or terms whose coefficients are all 0. Each brings
            every term that contains it, such as its square and its interactions.

        Returns
        -------
        DataFrame
            One row: statistic, df and p_value. It is chi-squared or, if it has df_denom, F.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
        >>> fit.wald_test("Republican:age = 0, Independent:age = 0").df.item()
        2
        """
        return finished_frame(
            model_tests.wald_test(self._analysis, hypotheses, terms), self._analysis
        )

    def heterogeneity_test(self, terms: str | Sequence[str] | None = None) -> pd.DataFrame:
        """Test that each term acts alike on all the outcomes, against the baseline.

        With controls as the baseline, it asks whether a risk factor's odds ratios differ among the
        subtypes of a disease. It is Wald's test, or the F test of the fit's errors. As in `anova`,
        a term is tested without the interactions that contain it.

        Parameters
        ----------
        terms : str or list of str, optional
            Variables or terms; by default all that have a coefficient for each of several outcomes.

        Returns
        -------
        DataFrame
            As `anova`. A small p-value says that the term's coefficients differ.

        References
        ----------
        Zabor and Begg (2017), *Statistics in Medicine* 36, 4050-4060.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
        >>> fit.heterogeneity_test().df.to_dict()
        {'age': 1, 'education': 2}
        """
        frame = model_tests.heterogeneity_test(self._analysis, terms)
        how, classes = self._analysis.fit.parameters.setting(self.classes)
        note = f"Each test is that a term acts alike on all outcomes. {how}: {classes}."
        return finished_frame(frame, self._analysis, notes=[note])

    def influence(self) -> pd.DataFrame:
        """Return each fitted row's `leverage` and `cooks_distance`.

        References
        ----------
        Lesaffre and Albert (1989), *Applied Statistics* 38, 425-440.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
        >>> round(float(fit.influence().leverage.sum()))  # the number of coefficients
        8
        """
        return fit_and_influence.influence(self._analysis)
