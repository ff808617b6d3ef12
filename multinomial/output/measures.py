"""What estimates are called in a column's heading, in a legend and on an axis."""

from typing import NamedTuple

KINDS = ["or", "rrr", "coef", "effects"]


class Measure(NamedTuple):
    title: str
    words: str
    is_ratio: bool = False
    # Coefficients are shown with standard errors, and with the intercept.
    is_coefficient: bool = False

    @property
    def legend(self) -> str:
        return "" if self.title.lower() == self.words else f"{self.title}, {self.words}"

    @property
    def axis(self) -> str:
        return self.words.capitalize()


MEASURES = {
    "or": Measure("OR", "odds ratio", True),
    "rrr": Measure("RRR", "relative-risk ratio", True),
    "coef": Measure("Coef.", "log-odds coefficient", is_coefficient=True),
    "link coef": Measure("Coef.", "coefficient on the scale of the link", is_coefficient=True),
    "exp": Measure("exp(Coef.)", "exponentiated coefficient", True),
    "effects": Measure("AME", "average marginal effect on the probability"),
    "effect": Measure("Effect", "marginal effect on the probability"),
    "probability": Measure("Probability", "probability"),
    "difference": Measure("Difference", "difference in probability"),
    "second difference": Measure("Difference", "difference between effects on the probability"),
    "by equation": Measure("Estimate", "estimate"),
    "estimate": Measure("Estimate", "estimate"),
}
