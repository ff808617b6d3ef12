"""What a long frame carries, so that a table or a forest can be made from it alone.

Its columns say what the estimates are. Notes and labels are JSON text in its `attrs`, which pandas
keeps when rows are chosen or sorted.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import pairwise
from typing import Any

import pandas as pd

from multinomial.data.prediction_rows import threshold_names
from multinomial.effects.margins import Margins
from multinomial.effects.outcomes import MEAN
from multinomial.effects.request import RESERVED
from multinomial.errors import MultinomialError, listing, quoted
from multinomial.formula.labels import label_text
from multinomial.inference.analysis import Analysis
from multinomial.inference.intervals import for_users, meaning_column, with_meaning
from multinomial.inference.multiplicity import METHODS
from multinomial.inference.variance_components import component_parts
from multinomial.models.parameters import Parameters
from multinomial.output.measures import MEASURES, NOT_RRR
from multinomial.output.names import Names, outcome_name, variable_names
from multinomial.output.notes import table_notes
from multinomial.output.numbers import count_text
from multinomial.output.terms import term_group

SAMPLED = "Errors allow for the sampling of the predictors."

_KEY = "multinomial"
_WHOSE = {
    "probability": "the probabilities",
    "risk difference": "the differences",
    "second difference": "the differences",
    "rr": "the ratios",
}


@dataclass(frozen=True)
class Description:
    """`measure` is a key of `MEASURES`, which may say more than the frame's column does.

    A table says the `notes` or, on request, the `details` in their place. `terms` has, for a
    coefficient's name, its term's name and code, and perhaps its level and reference level.
    `predictors` are the model's columns. `baselines` is by term, where only some have one.
    `thresholds` has for each its heading, with a slot for the classes on either side, and those.
    `owners` has the heading of an outcome such as "class2:bus", and any class in it. `sections` has
    for a term such as "sd(time)" its section, and the class and column of what it is about.
    """

    measure: str = "estimate"
    alpha: float | None = None
    outcome: str = ""
    notes: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    terms: dict[str, list[str]] = field(default_factory=dict)
    baseline: str | None = None
    shared_title: str = "All thresholds"
    details: list[str] = field(default_factory=list)
    predictors: list[str] = field(default_factory=list)
    baselines: dict[str, str] = field(default_factory=dict)
    thresholds: dict[str, list[str]] = field(default_factory=dict)
    # The column that names a choice model's alternatives.
    alternatives: str = ""
    owners: dict[str, list[str]] = field(default_factory=dict)
    sections: dict[str, list[Any]] = field(default_factory=dict)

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
        if "contrast" in frame and frame["contrast"].notna().any() and "variable" not in frame:
            is_of_means = "outcome" in frame and (frame["outcome"] == MEAN).any()
            is_plain = not is_of_means and "comparison" not in frame
            key = {"or": "marginal or", "ratio": "rr" if is_plain else key}.get(key, key)
        return replace(said, measure=key)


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
    details: Iterable[str] = (),
    alternatives: str | None = None,
) -> pd.DataFrame:
    """Finish a long frame for the user."""
    spec, test, said = analysis.spec, frame.attrs.get("test"), list(notes)
    # A subgroup has degrees of freedom of its own.
    short, full = table_notes(analysis, bool(test) or "p_interaction" in frame)
    said = [f"Test: {test}."] * bool(test) + said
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
    columns = frame.columns.tolist()
    shown = {outcome_name(spec), *spec.design.columns, *spec.outside.values(), *columns}
    shown |= {unsuffixed(str(name)) for name in columns}
    shown |= {each for name in ("by", "term") if name in columns for each in frame[name].tolist()}
    size = f"N = {count_text(spec.nobs)}."
    description = Description(
        measure,
        float(alpha),
        outcome_name(spec) if spec.recipe.count_columns is None else "",
        list(filter(None, [size, *short, *said])),
        {name: text for name, text in spec.variable_labels.items() if name in shown},
        _terms(analysis) if by_equation else {},
        None if baseline is None else label_text(baseline),
        parameters.shared_title,
        list(filter(None, [size, *full, *said, *details])),
        list(spec.design.columns) * (measure != "wtp"),
        _baselines(parameters, frame) if by_equation and baseline is None else {},
        _thresholds(parameters) if by_equation else {},
        alternatives or spec.recipe.classes_column or "",
        {
            outcome: [heading, *[label_text(own)] * (own is not None)]
            for outcome, (heading, own) in parameters.owners.items()
        },
        component_parts(analysis.fit) if measure == "random effect" else _sections(parameters),
    )
    frame = for_users(frame) if "status" in frame else frame
    if by_equation and list(frame.columns[:2]) != ["outcome", "baseline"]:
        terms = frame.get("term", [None] * len(frame))
        baselines = (
            parameters.baselines(terms) if description.baselines else [baseline] * len(terms)
        )
        for at, outcome in enumerate(frame.get("outcome", ()) if parameters.owners else ()):
            baselines[at] = None if parameters.owners[outcome][1] is None else baselines[at]
        if any(each is not None for each in baselines):
            frame = with_meaning(frame, baseline=pd.Series(baselines, frame.index))
    if measure in MEASURES:
        frame = with_meaning(frame, measure=MEASURES[measure].name, conf_level=1 - alpha)
    frame.attrs[_KEY] = json.dumps(vars(description))
    return frame


def margins_frame(
    found: Margins, analysis: Analysis, alpha: float, method: str, adjust: str | None
) -> pd.DataFrame:
    frame, name = found.frame(analysis, alpha, method, adjust), found.name
    if "comparison" in frame:
        name = {"effects": "second difference", "effect": "second difference", "rr": "ratio"}.get(
            name, name
        )
    notes = found.notes + [NOT_RRR] * (name == "rr")
    details = [SAMPLED] * found.request.sampled
    options: dict[str, Any] = {"method": method, "adjust": adjust, "details": details}
    options["alternatives"] = found.request.market.spec.recipe.classes_column
    return finished_frame(frame, analysis, name, alpha, notes, **options)


def function_frame(
    frame: pd.DataFrame,
    scales: list[str],
    notes: list[str],
    samples_predictors: bool,
    analyses: Sequence[Analysis],
    alpha: float,
    method: str,
) -> pd.DataFrame:
    """Finish the frame of `mn.estimate`, each of whose rows has the measure of its scale."""
    details = [SAMPLED] * samples_predictors
    measures = [{"log": "ratio", "logit": "probability"}.get(each, "estimate") for each in scales]
    frame = finished_frame(
        frame, analyses[0], measures[0], alpha, notes, method=method, details=details
    )
    frame[meaning_column(frame, "measure")] = measures
    terms = {name: own for each in analyses for name, own in _terms(each).items()}
    said: dict[str, Any] = {"predictors": [], "terms": terms}
    if len(analyses) > 1:
        sizes = listing(dict.fromkeys(count_text(each.spec.nobs) for each in analyses))
        notes = [
            f"N = {sizes}.",
            "Errors allow for any observations that the models share.",
            *notes,
        ]
        said |= {"notes": notes, "details": notes + details}
        said |= {"outcome": ""} if len({outcome_name(e.spec) for e in analyses}) > 1 else {}
    frame.attrs[_KEY] = json.dumps(json.loads(frame.attrs[_KEY]) | said)
    return frame


def with_labels(frame: pd.DataFrame, analyses: Sequence[Analysis]) -> pd.DataFrame:
    """Give a frame about several models the labels of their columns."""
    specs = [each.spec for each in analyses]
    labels = {
        n: spec.variable_labels[n]
        for spec in specs
        for n in spec.templates
        if n in spec.variable_labels
    }
    frame.attrs[_KEY] = json.dumps(vars(Description(labels=labels)))
    return frame


def attrs_of_scores(analysis: Analysis, data: Any = None) -> dict[str, str]:
    """Return what frames of scores carry: the outcome's name, and the columns' labels."""
    spec, first = analysis.spec, data[0] if isinstance(data, list | tuple) else data
    given = first.attrs.get("labels") if isinstance(first, pd.DataFrame) else None
    given = given if isinstance(given, dict) else {}
    labels = {
        str(k): v for k, v in given.items() if isinstance(v, str) and v
    } | spec.variable_labels
    outcome = outcome_name(spec) if spec.recipe.count_columns is None else ""
    return {_KEY: json.dumps(asdict(Description(outcome=outcome, labels=labels)))}


def _baselines(parameters: Parameters, frame: pd.DataFrame) -> dict[str, str]:
    """A curve of a choice model has none, since its outcomes are whole comparisons."""
    rows = frame.reindex(columns=["outcome", "term"])
    owned = [outcome for outcome, (_, own) in parameters.owners.items() if own is not None]
    terms = rows["term"][rows["outcome"].isin([*parameters.classes, *owned])].unique()
    pairs = zip(terms, parameters.baselines(terms), strict=True)
    return {term: label_text(each) for term, each in pairs if each is not None}


def _sections(parameters: Parameters) -> dict[str, list[Any]]:
    return {
        each.term: [each.section, *([*map(label_text, parameters.parts(n))] for n in each.row)]
        for _, each in parameters.extras
        if not each.heading
    }


def _thresholds(parameters: Parameters) -> dict[str, list[str]]:
    if not parameters.is_ordered:
        return {}
    heading = parameters.beside([parameters]).headings(["{0}", "{1}"])[0]
    classes = [label_text(each) for each in parameters.classes]
    pairs = zip(threshold_names(classes), pairwise(classes), strict=True)
    return {name: [heading * ("{0}" in heading), *sides] for name, sides in pairs}


def _terms(analysis: Analysis) -> dict[str, list[str]]:
    spec, plain = analysis.spec, variable_names(analysis.spec)
    design, found = spec.design, {}
    for term in () if spec.from_arrays else design.terms:
        variable, coding = design.variables[term.variables[0]], term.codings[0]
        if len(term.variables) == 1 and variable.levels and coding.reference is not None:
            levels = [label_text(level) for level in variable.levels]
            reference = levels.pop(coding.reference)
            for name, level in zip(design.names[term.span], levels, strict=True):
                found[name] = [plain[variable.text], term.label, level, reference]
            continue
        group, columns = term_group(spec, term, plain, Names({}, {}))
        for row, column in columns.items():
            if column is not None:
                own = ":".join(plain[text] for text in term.variables)
                found[design.names[column]] = [own, term.label, *filter(None, [group.rows[row]])]
    return found


def _attributed(said: list[dict[str, Any]], kind: str) -> list[str]:
    """List the frames' notes. One that holds for only some of them says which."""
    found = []
    for note in dict.fromkeys(note for each in said for note in each.get(kind, ())):
        own = {each.get("measure", "") for each in said if note in each.get(kind, ())}
        others = {each.get("measure", "") for each in said if note not in each.get(kind, ())}
        whose = _WHOSE.get(own.pop()) if len(own) == 1 and not own & others else None
        is_general = not others or note == NOT_RRR
        found.append(note if is_general else f"For {whose or 'some estimates'}: {note}")
    return found


def merged_attrs(frames: Sequence[pd.DataFrame]) -> dict[Any, Any]:
    """Return `attrs` for several frames' rows together: their labels and their notes."""
    said = [json.loads(frame.attrs.get(_KEY, "{}")) for frame in frames]
    merged = {
        name: {key: value for each in said for key, value in each.get(name, {}).items()}
        for name in ("labels", "terms")
    }
    notes = {name: _attributed(said, name) for name in ("notes", "details")}
    predictors = {tuple(each["predictors"]) for each in said if each.get("predictors")}
    notes["predictors"] = [name for each in predictors for name in each]
    samples = {(each.get("outcome"), *each.get("notes", ())[:2]) for each in said}
    if len(samples) > 1 or len(predictors) > 1:
        raise MultinomialError(
            "Frames in a list must come from one fit. Name the others in a dict."
        )
    profiles = {k: v for frame in frames for k, v in frame.attrs.get("profiles", {}).items()}
    # Second differences go under the title of the effects that they compare.
    measures = {each.get("measure", "estimate") for each in said}
    measures = measures - {"second difference"} or measures
    measure = {"measure": measures.pop() if len(measures) == 1 else "estimate"}
    return {_KEY: json.dumps(said[0] | merged | notes | measure), "profiles": profiles}
