"""How the odds change along a number, or over ordered groups."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from multinomial.effects import curves, nonlinearity, trend
from multinomial.inference.model_tests import frame_of
from multinomial.models.parameters import ALL
from multinomial.output.descriptions import finished_frame
from multinomial.results.coefficients import Coefficients
from multinomial.results.members import public_methods


@public_methods
class DoseResponse(Coefficients[Any]):
    """Odds-ratio curves, and tests of non-linearity and of trend, with the fit's own variance."""

    def odds_ratio_curve(
        self,
        x: str,
        *,
        reference: float | None = None,
        values: Sequence[float] | None = None,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Estimate the odds ratio of each value of a number against a reference value.

        Parameters
        ----------
        x : str
            A numeric column, however the formula transforms it.
        reference : float, optional
            Its weighted median in the fitted rows by default.
        values : list, optional
            By default the reference, and 100 values from the 1st to the 99th percentile.
        at : dict, optional
            A value, or a list of them, for each predictor with which `x` interacts.
        alpha : float
            Intervals are pointwise, with level 1 - alpha.

        Returns
        -------
        DataFrame
            A row for each outcome and value. `std_error` is that of the log odds ratio, and
            `attrs["reference"]` has the reference.

        References
        ----------
        Harrell (2015), *Regression Modeling Strategies*, 2nd edition, chapter 2.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ rcs(age, 3)", mn.datasets.load("election"))
        >>> fit.odds_ratio_curve("age", reference=40, values=[70]).estimate.round(2).tolist()
        [0.92, 1.03]
        """
        frame = curves.odds_ratio_curve(self._analysis, x, reference, values, at, alpha)
        note = f"Odds ratios are against {x} = {frame.attrs['reference']:.6g}."
        return finished_frame(frame, self._analysis, "or", alpha, [note])

    def nonlinearity_test(self, x: str) -> pd.DataFrame:
        """Test that the log-odds are a straight line in a number, by Wald's test.

        Parameters
        ----------
        x : str
            A column that enters through `rcs`, `ns`, `bs`, `poly` or terms such as
            `x + I(x^2)`. Its curvature in any interaction is part of the test.

        Returns
        -------
        DataFrame
            The row "(all)" for all equations together, then a row for each outcome:
            statistic, df, p_value and, for an F test, df_denom.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ rcs(age, 3)", mn.datasets.load("election"))
        >>> fit.nonlinearity_test("age").p_value.round(3).tolist()
        [0.974, 0.825, 0.886]
        """
        return finished_frame(nonlinearity.nonlinearity_test(self._analysis, x), self._analysis)

    def trend_test(
        self,
        x: str,
        *,
        scores: Sequence[float] | Mapping[Any, float] | str | None = None,
        joint: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Test for trend over ordered groups, by refitting with a score in place of each.

        Parameters
        ----------
        x : str
            A column that enters as a factor: a Categorical, `factor(x)` or `cut(x, ...)`.
        scores : list, dict or str, optional
            1, 2, ... by default. A list is in the groups' order, and a dict is by level.
            "median" takes each group's weighted median of the number that was cut, and a
            column's name takes that column's.
        joint : bool
            Return one test of all the outcomes' slopes together.
        alpha : float
            Intervals have level 1 - alpha.

        Returns
        -------
        DataFrame
            For each outcome, the slope in log-odds per unit of score, with its test and
            interval. `attrs["scores"]` has the scores.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
        >>> fit.trend_test("education").estimate.round(2).tolist()
        [0.16, 0.27]
        """
        found = trend.trend_test(self._analysis, x, scores, alpha)
        if joint:
            frame = frame_of([found.joint])
            frame.insert(0, "outcome", ALL)
            frame.insert(1, "term", x)
            frame = finished_frame(frame, self._analysis, notes=[found.note])
        else:
            frame = finished_frame(found.slopes, self._analysis, "coef", alpha, [found.note])
        frame.attrs["scores"] = found.scores
        return frame
