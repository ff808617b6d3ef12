"""Internal validation of a fit, by the bootstrap or by cross-validation."""

from typing import Any

import pandas as pd

from multinomial.errors import warn
from multinomial.formula.callers import caller_scope
from multinomial.results.coefficients import Coefficients
from multinomial.results.members import public_methods
from multinomial.validation import resampling


@public_methods
class Validation(Coefficients[Any]):
    """How well the model should do on new rows from the same population."""

    def validate(
        self,
        bootstrap: int | None = None,
        *,
        cv: int | None = None,
        seed: int = 0,
        progress: bool | None = None,
    ) -> pd.DataFrame:
        """Correct the fit's scores on its own rows for their optimism.

        Each resample learns the transforms again, and repeats any stepwise search and any choice
        of penalty. Clusters are resampled whole.

        Parameters
        ----------
        bootstrap : int, optional
            The number of bootstrap samples: 200 by default.
        cv : int, optional
            The number of folds, to cross-validate instead. 10 folds are the default for a lasso,
            after `step`, and with under 3 observations for each coefficient.
        seed : int
            It sets the samples or the folds.
        progress : bool, optional
            Whether to show a bar. By default, as for the fit.

        Returns
        -------
        DataFrame
            auc, pdi, brier, log_loss, accuracy and calibration_slope, by `apparent`, `optimism`
            and `corrected`. One warning counts any resamples that were separated, lacked a level
            or failed. `attrs["notes"]` keeps it, and `mn.table` prints it.

        References
        ----------
        Steyerberg (2019), *Clinical Prediction Models*, 2nd edition, chapters 5 and 17.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
        >>> fit.validate(cv=5).corrected["auc"].round(2).item()
        0.53
        """
        frame, method, remarks = resampling.validate(
            self._analysis, bootstrap, cv, seed, progress, caller_scope()
        )
        if remarks:
            warn(" ".join(remarks))
        frame.attrs["notes"] = [*method, *remarks]
        return frame
