"""What a reader must be told about a fit, in the words of a summary and of a table."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from multinomial.data.sample import Specification
from multinomial.effects.predictions import CROSSING
from multinomial.errors import counted, listing
from multinomial.estimators.fit import Fit
from multinomial.formula.labels import label_text
from multinomial.formula.tree import text_of
from multinomial.inference.analysis import Analysis
from multinomial.inference.joint import CAPPED, CAPPED_NOTE
from multinomial.inference.model_tests import null_test
from multinomial.inference.statistics import MOST_FOR_QUICK_DF, has_slow_df, separation
from multinomial.output.random_notes import setting_note
from multinomial.text import one_line


class Note(NamedTuple):
    """One fact. A summary prints it in `full`, and a table in `brief`. Either may be empty."""

    full: str
    brief: str = ""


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


def data_notes(spec: Specification) -> list[Note]:
    dropped, recipe = spec.dropped, spec.recipe
    notes = [Note(f"Dropped {reason}.") for reason in dropped.reasons()]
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
    fits, names = [copy.fit for copy in analysis.copies], np.array(analysis.spec.design.names)
    aliased = np.any([~fit.solution.basis.kept for fit in fits], axis=0)
    if not aliased.any():
        return ""
    start = f"Aliased, being determined by earlier columns: {listing(names[aliased], 12)}."
    if analysis.fit.approximate:
        return f"{start} R splits their effect arbitrarily among the collinear columns."
    if len(others := names[np.any([fit.unidentified_columns for fit in fits], axis=0) & ~aliased]):
        return (
            f"{start} Without those the other columns change their meaning, so the data don't "
            f"determine {listing(others, 12)} either. Look for an empty cell, or a variable that "
            "is constant within a factor's levels."
        )
    return f"{start} An aliased column has no estimate and no degree of freedom."


def crossing_note(fit: Fit) -> str:
    if not fit.crossing:
        return ""
    return (
        f"{CROSSING} That is so for {counted(fit.crossing, 'fitted observation')}, which get no "
        "predictions. Free fewer terms, or use another kind of model."
    )


def fit_notes(analysis: Analysis) -> list[Note]:
    fit, variance, separated = analysis.fit, analysis.variance, separation(analysis)
    notes = [Note(separated.text if separated else ""), Note(aliasing_note(analysis))]
    notes += [Note(text, text) for text in (fit.parameters.note, crossing_note(fit))]
    notes.append(
        Note("", f"{fit.parameters.title}." if fit.parameters.is_ordered else fit.method.note)
    )
    notes += [Note(text, text) for text in (*fit.notes, *variance.notes(fit.spec))]
    notes.append(Note(setting_note(analysis), setting_note(analysis)))
    if fit.spec.formula.offsets:
        notes.append(Note("", f"With {listing(map(text_of, fit.spec.formula.offsets))}."))
    if not fit.has_constant:
        full = (
            "The model has no intercept. R² compares it with the model of intercepts alone, "
            "which is not nested in it, so there is no test against that null."
        )
        notes.append(Note(full, "No intercept."))
    elif fit.spec.intercept_at is None:
        notes.append(Note("", "No intercept."))
    if fit.ridge:
        chosen = " Cross-validation chose the penalty." if fit.ridge_search is not None else ""
        notes.append(
            Note(f"Ridge shrinks the coefficients, so they have no ordinary p-values.{chosen}")
        )
    if has_slow_df(analysis):
        text = (
            f"With over {MOST_FOR_QUICK_DF:,} coefficients, the effective df, AIC and BIC are "
            "slow, so they are left out. Ask for fit.effective_df, fit.aic or fit.bic."
        )
        notes.append(Note(text))
    if fit.penalty:
        notes += lasso_notes(fit)
    if not variance.information_criteria:
        notes.append(Note("With these standard errors there is no AIC or likelihood-ratio test."))
    if analysis.has_errors and not variance.likelihood_ratios and not separated:
        test = null_test(analysis)
        if test.df > 0 and np.isnan(test.statistic):
            text = "There are too few clusters or replicates to test all the slopes at once."
            notes.append(Note(text, text))
        elif test.name == CAPPED:
            notes.append(Note(CAPPED_NOTE))
    return notes


def lasso_notes(fit: Fit) -> list[Note]:
    lasso = fit.options.lasso
    assert lasso is not None
    texts = [f"The L1 ratio is {lasso.l1_ratio:g}."] * (lasso.l1_ratio < 1)
    if isinstance(lasso.penalty, str):
        rule = "least log-loss" if lasso.penalty == "min" else "one-standard-error rule"
        texts.append(f"The penalty was chosen by {lasso.cv}-fold cross-validation ({rule}).")
    present = [set(term) for term in fit.spec.formula.terms]
    if free := [":".join(term) for term in lasso.unpenalised if set(term) in present]:
        texts.append(f"Not penalised: {listing(free)}.")
    shrunk = f"The {lasso.title} selects and shrinks, so there are no p-values and no AIC."
    return [Note(shrunk), *(Note(text, text) for text in texts)]


def in_full(notes: Iterable[Note]) -> list[str]:
    return [note.full for note in notes if note.full]


def in_brief(notes: Iterable[Note]) -> list[str]:
    return [one_line(note.brief) for note in notes if note.brief]


def method_text(fit: Fit) -> str:
    if fit.options.lasso:
        return f"{fit.options.lasso.title}, penalty {fit.penalty:.4g}"
    return fit.method.title + (f", ridge {fit.ridge:.4g}" if fit.ridge else "")


def likelihood_name(spec: Specification) -> str:
    return "pseudo-log-likelihood" if spec.recipe.groups.survey else "log-likelihood"
