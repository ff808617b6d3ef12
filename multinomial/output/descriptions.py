"""What a long frame carries, so that a table or a forest can be made from it alone.

Its columns say what the estimates are. Notes and labels are JSON text in its `attrs`, which pandas
keeps when rows are chosen or sorted.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace

import pandas as pd

from multinomial.effects.margins import Margins
from multinomial.effects.request import RESERVED
from multinomial.errors import MultinomialError, listing, quoted
from multinomial.formula.design import INTERCEPT
from multinomial.formula.labels import label_text
from multinomial.inference.analysis import Analysis
from multinomial.inference.intervals import for_users, meaning_column, with_meaning
from multinomial.inference.multiplicity import METHODS
from multinomial.output.measures import MEASURES, NOT_RRR
from multinomial.output.names import outcome_name, variable_names
from multinomial.output.notes import data_notes, in_brief, model_notes_of
from multinomial.output.numbers import count_text

SAMPLED = "Errors allow for the sampling of the predictors."

_KEY = "multinomial"


@dataclass(frozen=True)
class Description:
    """`measure` is a key of `MEASURES`, which may say more than the frame's column does.

    `terms` has, for a coefficient's name, its variable and perhaps its level and reference level.
    """

    measure: str = "estimate"
    alpha: float | None = None
    outcome: str = ""
    notes: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    terms: dict[str, list[str]] = field(default_factory=dict)
    baseline: str | None = None
    shared_title: str = "All thresholds"

    @classmethod
    def read(cls, frame: pd.DataFrame) -> "Description":
        """Where the frame's own columns differ from its `attrs`, they hold."""
        said = cls(**json.loads(frame.attrs.get(_KEY, "{}")))
        names, levels = (
            frame.get(meaning_column(frame, name), pd.Series()).dropna().unique()
            for name in ("measure", "conf_level")
        )
        if len(levels) > 1:
            raise MultinomialError("The frame's intervals have different levels, in conf_level.")
        if len(names) > 1:
            raise MultinomialError(f"The frame has several measures: {quoted(names)}.")
        if len(levels):
            said = replace(said, alpha=round(1 - float(levels[0]), 12))
        if not len(names) or (said.measure in MEASURES and MEASURES[said.measure].name == names[0]):
            return said
        keys = (key for key, each in MEASURES.items() if each.name == names[0])
        key = next(keys, "estimate")
        is_marginal = key == "or" and "contrast" in frame and frame["contrast"].notna().any()
        return replace(said, measure="marginal or" if is_marginal else key)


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
    by_equation = measure in MEASURES and MEASURES[measure].by_equation
    parameters = analysis.fit.parameters
    baseline = parameters.compared_with if by_equation else None
    shown = {outcome_name(spec), *spec.design.columns, *frame.columns}
    shown |= {unsuffixed(str(name)) for name in frame.columns}
    shown |= set(frame["by"]) if "p_interaction" in frame else set()
    shown |= set(frame["term"]) if "term" in frame else set()
    description = Description(
        measure,
        float(alpha),
        outcome_name(spec),
        list(filter(None, said)),
        {name: text for name, text in spec.variable_labels.items() if name in shown},
        _terms(analysis) if by_equation else {},
        None if baseline is None else label_text(baseline),
        analysis.fit.parameters.shared_title,
    )
    frame = for_users(frame) if "status" in frame else frame
    if by_equation and list(frame.columns[:2]) != ["outcome", "baseline"]:
        baselines = parameters.baselines(frame.get("term", [None] * len(frame)))
        if any(each is not None for each in baselines):
            frame = with_meaning(frame, baseline=pd.Series(baselines, frame.index))
    if measure in MEASURES:
        frame = with_meaning(frame, measure=MEASURES[measure].name, conf_level=1 - alpha)
    frame.attrs[_KEY] = json.dumps(asdict(description))
    return frame


def margins_frame(
    found: Margins, analysis: Analysis, alpha: float, method: str, adjust: str | None
) -> pd.DataFrame:
    frame, name = found.frame(analysis, alpha, method, adjust), found.name
    if "comparison" in frame:
        name = {"effects": "second difference", "effect": "second difference", "rr": "ratio"}.get(
            name, name
        )
    notes = [SAMPLED] * found.request.sampled + found.request.notes + [NOT_RRR] * (name == "rr")
    return finished_frame(frame, analysis, name, alpha, notes, method=method, adjust=adjust)


def function_frame(
    frame: pd.DataFrame,
    scales: list[str],
    asked: list[Margins],
    analyses: Sequence[Analysis],
    alpha: float,
    method: str,
) -> pd.DataFrame:
    """Finish the frame of `mn.estimate`, each of whose rows has the measure of its scale."""
    notes = [SAMPLED] * any(each.request.sampled for each in asked)
    notes += dict.fromkeys(note for each in asked for note in each.request.outcomes.notes)
    measures = [{"log": "ratio", "logit": "probability"}.get(each, "estimate") for each in scales]
    frame = finished_frame(frame, analyses[0], measures[0], alpha, notes, method=method)
    frame[meaning_column(frame, "measure")] = measures
    if len(analyses) > 1:
        sizes = listing(count_text(each.spec.nobs) for each in analyses)
        said = [f"N = {sizes}.", "Errors allow for any observations that the models share.", *notes]
        described = json.loads(frame.attrs[_KEY]) | {"notes": said}
        frame.attrs[_KEY] = json.dumps(described)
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
