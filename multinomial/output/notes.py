"""What a reader must be told about a fit, in the words of a summary and of a table."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from multinomial import limits
from multinomial.data.sample import Specification
from multinomial.data.survey import CLUSTER
from multinomial.effects.predictions import CROSSING
from multinomial.errors import counted, listing
from multinomial.fitting.fit import Fit
from multinomial.formula.labels import label_text
from multinomial.formula.tree import text_of
from multinomial.inference.analysis import Analysis
from multinomial.inference.model_tests import null_test
from multinomial.inference.statistics import aliased_parameters, has_slow_df, separation
from multinomial.output.prose import written
from multinomial.text import Note, one_line


class Marks(NamedTuple):
    """How a status shows: in a summary's row, in a table's cell, and in that table's notes."""

    summary: str = ""
    cell: str = ""
    footnote: str = ""


_UNDETERMINED = "Not estimable‡", "‡ Collinear with other terms of the model."
MARKS = {
    "separated": Marks(
        "not estimable",
        "Not estimable†",
        "† No finite estimate exists, because the data are separated{why}.",
    ),
    "aliased": Marks("aliased", *_UNDETERMINED),
    "collinear": Marks("not estimable", *_UNDETERMINED),
    "undetermined": Marks(
        "not estimable",
        "Not estimable†",
        "† The data don't determine this effect: they are separated or collinear.",
    ),
    "undefined": Marks("", "Undefined"),
    "unbounded": Marks(footnote="An interval is unbounded where the price's slope may be 0."),
    "fixed": Marks("constrained", "°", "° Fixed by a constraint."),
    "not selected": Marks("not selected", "Not selected"),
    "curves cross": Marks("", "No estimate†", "† The thresholds' curves cross there."),
    "not fitted": Marks("", "No estimate"),
    "boundary": Marks(
        "", "§", "§ No standard error, because it or a fitted probability is at a boundary{why}."
    ),
    "few clusters": Marks(
        "#",
        "#",
        "# Too few clusters inform it (under 4 degrees of freedom) for its test to be trusted.",
    ),
    "unstable": Marks(
        "infinite in replicates",
        "‖",
        "‖ No standard error: it is infinite or unknown in some replicates.",
    ),
    "unsupported": Marks(
        "too few clusters¶", "¶", "¶ No standard error: too few clusters carry information on it."
    ),
}
_MODEL_BASED = {
    "nonrobust": "model-based",
    "between-within": "model-based",
    "quasi": "scaled for overdispersion",
}


def mean_size_notes(spec: Specification) -> list[str]:
    said = "The subset differs among the imputations, and N is their mean."
    return [said] * bool(spec.dropped.kept_by_copy)


def data_notes(spec: Specification) -> list[Note]:
    dropped, recipe = spec.dropped, spec.recipe
    notes = [Note(f"Dropped {reason}.") for reason in dropped.reasons()]
    notes += map(Note.everywhere, mean_size_notes(spec))
    if dropped.missing:
        notes.append(Note("", f"Left out for missing values: {counted(dropped.missing, 'row')}."))
    notes += [
        Note(f"Dropped from {text}, for want of rows: {listing(map(label_text, levels))}.")
        for text, levels in spec.empty_levels.items()
    ]
    if recipe.groups.sampling_weights:
        notes.append(Note("", "Sampling weights were applied."))
    elif recipe.selection.weights or recipe.count_columns is not None:
        rows = counted(dropped.kept, "row")
        full = f"The observations are the weighted counts of {rows}."
        notes.append(Note(full, f"N is the total count in {rows} of data."))
    return notes


def aliasing_note(analysis: Analysis) -> str:
    aliased = aliased_parameters(analysis)
    if not aliased.any():
        return ""
    fit, predictor = analysis.fit, analysis.fit.exact.model.predictor
    lost = np.any([copy.fit.unidentified for copy in analysis.copies], axis=0) & ~aliased
    start = predictor.why_aliased(aliased[: len(predictor.aliased)])
    if analysis.fit.approximate:
        return f"{start} R splits their effect arbitrarily among the collinear columns."
    if others := fit.parameters.naming(lost):
        return (
            f"{start} Without those the other columns change their meaning, so the data don't "
            f"determine {listing(others, 12)} either. Look for an empty cell, or a variable that "
            "is constant within a factor's levels."
        )
    return f"{start} An aliased column has no estimate and no degree of freedom."


def crossing_note(fit: Fit) -> str:
    return bool(fit.crossing) * (
        f"{CROSSING} That is so for {counted(fit.crossing, 'fitted observation')}, which get no "
        "predictions. Free fewer terms, or use another kind of model."
    )


def model_notes_of(analysis: Analysis) -> list[Note]:
    return analysis.fit.notes_on_model([copy.fit for copy in analysis.copies])


def fit_notes(analysis: Analysis) -> list[Note]:
    fit, variance, separated = analysis.fit, analysis.variance, separation(analysis)
    notes = [Note(separated.text if separated else ""), Note(aliasing_note(analysis))]
    notes += [Note.everywhere(crossing_note(fit)), *model_notes_of(analysis)]
    notes += map(Note.everywhere, variance.notes(fit.spec))
    notes.append(Note(variance.advice(fit.spec)))
    if fit.spec.formula.offsets:
        notes.append(Note("", f"With {listing(map(text_of, fit.spec.formula.offsets))}."))
    if fit.exact.model.predictor.constants is None:
        full = (
            "The model has no intercept. R² compares it with the model of intercepts alone, "
            "which is not nested in it, so there is no test against that null."
        )
        notes.append(Note(full, "No intercept."))
    elif fit.spec.intercept_at is None:
        notes.append(Note("", "No intercept."))
    if has_slow_df(analysis):
        text = (
            f"With over {limits.QUICK_EFFECTIVE_DF:,} coefficients, the effective df, AIC and BIC "
            "are slow, so they are left out. Ask for fit.effective_df, fit.aic or fit.bic."
        )
        notes.append(Note(text))
    if not variance.information_criteria:
        notes.append(Note("With these standard errors there is no AIC or likelihood-ratio test."))
    if analysis.has_errors and not variance.likelihood_ratios and not separated:
        test = null_test(analysis)
        if test.df > 0 and np.isnan(test.statistic):
            text = "There are too few clusters or replicates to test all the slopes at once."
            notes.append(Note(text, text))
    return notes


def in_full(notes: Iterable[Note]) -> list[str]:
    return [note.full for note in notes if note.full]


def in_brief(notes: Iterable[Note]) -> list[str]:
    return [one_line(note.brief) for note in notes if note.brief]


def likelihood_name(spec: Specification) -> str:
    return "pseudo-log-likelihood" if spec.recipe.groups.survey else "log-likelihood"


def _errors_in_plain_words(analysis: Analysis) -> str:
    groups, kind = analysis.spec.recipe.groups, analysis.copies[0].variance.cov_type
    if kind in _MODEL_BASED:
        return _MODEL_BASED[kind]
    name = analysis.spec.outside.get(CLUSTER, "cluster")
    by = "clustered" + f" by {one_line(name)}" * (name != "cluster")
    is_clustered = groups.clustered and analysis.spec.unit != "case"
    design = "design-based" if groups.survey else by if is_clustered else ""
    if kind in ("bootstrap", "jackknife"):
        return f"{kind}, {design}" if design else kind
    return design or "robust"


def table_notes(analysis: Analysis, of_tests: bool = False) -> tuple[list[str], list[str]]:
    """Return what any table of a fit must say besides its outcome and N, and all that one with
    `details` says in place of that. A table `of_tests` names its own test."""
    spec, variance = analysis.spec, analysis.variance
    model = in_brief([Note.everywhere(crossing_note(analysis.fit)), *model_notes_of(analysis)])
    offsets = (written(each, one_line) for each in spec.formula.offsets)
    model += [f"Offset: {listing(offsets)}."] * bool(spec.formula.offsets)
    if not analysis.has_errors:
        penalty = analysis.fit.model.penalty
        shrunk = (
            f"{penalty.name} {penalty.strength:.3g}: the estimates are shrunk, and have no "
            "standard errors."
            if penalty.strength
            else "The estimates have no standard errors."
        )
        said = [shrunk, *model, *variance.cautions(spec)]
        return [*said, *mean_size_notes(spec)], [*said, *in_brief(data_notes(spec))]
    short = [f"Standard errors: {_errors_in_plain_words(analysis)}."]
    short += [f"Pooled over {len(analysis.copies)} imputations."] * (len(analysis.copies) > 1)
    short += mean_size_notes(spec)
    full = [f"Standard errors: {variance.describe(spec)}.", *model]
    full += [n for n in variance.notes(spec) if not (of_tests and n.startswith("Tests use"))]
    return [*short, *model, *variance.cautions(spec)], [*full, *in_brief(data_notes(spec))]
