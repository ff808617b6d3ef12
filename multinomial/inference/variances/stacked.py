"""One fit that all the imputations share, since it was made to their stacked rows."""

from dataclasses import dataclass, replace

import numpy as np

from multinomial.data.sample import Specification
from multinomial.inference.analysis import Analysis, Estimand, Spread
from multinomial.inference.variances.delta import Shrunk
from multinomial.inference.variances.rubin import pooled_spread


@dataclass(frozen=True)
class Stacked(Shrunk):
    """No variance. An average over the rows is an average over the copies too."""

    def notes(self, spec: Specification) -> list[str]:
        return [f"One model was fitted to {spec.copies} imputations together."]

    def cautions(self, spec: Specification) -> list[str]:
        return self.notes(spec)

    def copies(self, analysis: Analysis) -> list[Analysis]:
        own = Shrunk(self.description, self.information_criteria)
        return [
            Analysis(replace(analysis.fit, spec=rows.spec), own, rows)
            for rows in analysis.rows.imputations
        ]

    def spread(self, analysis: Analysis, of: Estimand) -> Spread:
        spreads = [copy.variance.spread(copy, of) for copy in analysis.copies]
        return replace(pooled_spread(spreads, np.inf), df=np.inf, more={})
