"""What a long frame must carry for a table or a forest to be made from it alone.

It is JSON text in the frame's `attrs`, which pandas keeps when rows are chosen or sorted.
"""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field

import pandas as pd

from multinomial.effects.request import RESERVED
from multinomial.formula.design import INTERCEPT
from multinomial.formula.labels import label_text
from multinomial.inference.analysis import Analysis
from multinomial.inference.intervals import for_users
from multinomial.inference.multiplicity import METHODS
from multinomial.output.names import outcome_name, variable_names
from multinomial.output.notes import data_notes, in_brief, model_notes_of
from multinomial.output.numbers import count_text

SAMPLED = "Errors allow for the sampling of the predictors."

_KEY = "multinomial"


@dataclass(frozen=True)
class Description:
    """`measure` says what the estimates are, and `baseline` is the class that they are against.

    `terms` has, for a coefficient's name, its variable and perhaps its level and reference level.
    """

    measure: str = "estimate"
    alpha: float | None = None
    outcome: str = ""
    baseline: str | None = None
    notes: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    terms: dict[str, list[str]] = field(default_factory=dict)
    levels_with_vs: list[str] = field(default_factory=list)
    shared_title: str = "All thresholds"

    @classmethod
    def read(cls, frame: pd.DataFrame) -> "Description":
        return cls(**json.loads(frame.attrs.get(_KEY, "{}")))


def unsuffixed(column: str) -> str:
    """Return the data's name for a column such as "status.1", whose own name was taken."""
    return column[:-2] if column.endswith(".1") and column[:-2] in RESERVED else column


def finished_frame(
    frame: pd.DataFrame,
    analysis: Analysis,
    measure: str = "test",
    alpha: float = 0.05,
    notes: Iterable[str] = (),
    *,
    method: str = "wald",
    adjust: str | None = None,
) -> pd.DataFrame:
    """Finish a long frame for the user."""
    spec, variance = analysis.spec, analysis.variance
    said = [f"N = {count_text(spec.nobs)}.", f"Standard errors: {variance.describe(spec)}."]
    said += in_brief(model_notes_of(analysis))
    if frame.attrs.get("test"):
        said.append(f"Test: {frame.attrs['test']}.")
    else:  # a subgroup has degrees of freedom of its own
        said += [
            n for n in variance.notes(spec) if "p_interaction" not in frame or " t on " not in n
        ]
    said += [
        f"{name} is set to a value of its own in each row."
        for name in frame.attrs.get("set by row", ())
    ]
    said += [SAMPLED] * frame.attrs.pop("sampled", False)
    said += [*in_brief(data_notes(spec)), *notes]
    if method != "wald":
        said.append(
            "Intervals are "
            f"{'profile-likelihood' if method == 'profile' else 'bootstrap percentile'} ones."
        )
    if adjust is not None:
        also = ", and intervals by Bonferroni's" if adjust == "holm" else ", and so are intervals"
        said.append(f"p-values are adjusted by {METHODS[adjust]} method{also}.")
    if not analysis.fit.supports("odds ratios"):
        measure = {"or": "exp", "coef": "link coef"}.get(measure, measure)
    by_equation, baseline = (
        measure in ("coef", "or", "exp", "link coef", "by equation"),
        analysis.fit.parameters.compared_with,
    )
    shown = {outcome_name(spec), *spec.design.columns, *frame.columns}
    shown |= {unsuffixed(str(name)) for name in frame.columns}
    shown |= set(frame["by"]) if "p_interaction" in frame else set()
    shown |= set(frame["term"]) if "term" in frame else set()
    description = Description(
        measure,
        float(alpha),
        outcome_name(spec),
        label_text(baseline) if by_equation and baseline is not None else None,
        list(filter(None, said)),
        {name: text for name, text in spec.variable_labels.items() if name in shown},
        _terms(analysis) if by_equation else {},
        [
            str(level)
            for t in spec.templates.values()
            for level in getattr(t, "levels", ())
            if " vs " in str(level)
        ],
        analysis.fit.parameters.shared_title,
    )
    frame = for_users(frame) if "status" in frame else frame
    frame.attrs[_KEY] = json.dumps(asdict(description))
    return frame


def _terms(analysis: Analysis) -> dict[str, list[str]]:
    design, plain = analysis.spec.design, variable_names(analysis.spec)
    found = {INTERCEPT: ["Intercept"]}
    for term in (term for term in design.terms if len(term.variables) == 1):
        variable, coding = design.variables[term.variables[0]], term.codings[0]
        if variable.levels and coding.reference is not None:
            levels = [label_text(level) for level in variable.levels]
            reference = levels.pop(coding.reference)
            for name, level in zip(design.names[term.span], levels, strict=True):
                found[name] = [plain[variable.text], level, reference]
        elif coding.suffixes == ("",):
            found[design.names[term.start]] = [plain[variable.text]]
    return found
