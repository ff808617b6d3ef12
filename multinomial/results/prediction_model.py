"""What is done with a prediction model once it is built: updating it, and writing it out."""

from dataclasses import replace
from typing import Any, Self

import pandas as pd

from multinomial.output.equations.model import equation_text
from multinomial.results.coefficients import Coefficients
from multinomial.results.members import public_methods
from multinomial.storage.reopening import without_rows
from multinomial.validation.recalibration import WITHOUT_ROWS, recalibrated


@public_methods
class PredictionModel(Coefficients[Any]):
    def recalibrate(
        self,
        data: Any = None,
        *,
        slopes: bool = False,
        shrinkage: float | pd.DataFrame | None = None,
    ) -> Self:
        """Estimate the intercepts again for a new population, or shrink the slopes.

        Parameters
        ----------
        data : data frame, optional
            New rows with their outcomes, as for `evaluate`. With `shrinkage`, the fitted rows
            by default.
        slopes : bool
            Also multiply all the slopes by one factor, the calibration slope in `data`.
        shrinkage : float or DataFrame, optional
            Multiply them by this number, or by the corrected slope in a frame from `validate`.

        Returns
        -------
        results
            A fit that predicts, evaluates, makes tables and saves. It has no standard errors and
            no fitted rows. That of imputed data is one model, from the pooled coefficients.

        References
        ----------
        Steyerberg (2019), *Clinical Prediction Models*, 2nd edition, chapters 13 and 20.

        Examples
        --------
        >>> import multinomial as mn
        >>> voters = mn.datasets.load("election")
        >>> fit = mn.multinom("party ~ ideology", voters, subset="income < 40")
        >>> richer = voters.query("income >= 40")
        >>> fit.recalibrate(richer).predict(richer).mean().round(2).tolist()
        [0.3, 0.29, 0.41]
        """
        rows = without_rows(self._analysis.rows, WITHOUT_ROWS)
        return replace(self, _analysis=recalibrated(self._analysis, data, slopes, shrinkage, rows))

    def equation(self, digits: int | None = None, *, pooled: bool = False) -> str:
        """Write out the whole model, from the data's columns to each class's probability.

        Parameters
        ----------
        digits : int, optional
            The coefficients' significant digits. By default 6, and more where large terms cancel.
        pooled : bool
            For imputed data, write one model with the pooled coefficients. By default each
            imputation's is written and their probabilities are averaged, as by `predict`.

        Returns
        -------
        str
            Arithmetic that a reader can follow by hand. It also runs in R.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("vote ~ log(income)", mn.datasets.load("election"))
        >>> print(fit.equation(3).partition("Clinton\\n")[2])
        lp_Dole = (
            -2.08
            + 0.485 * log(income)
        )
        <BLANKLINE>
        # Probabilities
        total = 1 + exp(lp_Dole)
        p_Clinton = 1 / total
        p_Dole = exp(lp_Dole) / total
        """
        return equation_text(self._analysis, digits, pooled)
