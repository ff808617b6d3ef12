"""ROC curves."""

from statistics import fmean
from typing import TYPE_CHECKING, Any

from multinomial.errors import MultinomialError
from multinomial.inference.analysis import HasAnalysis, analysis_of
from multinomial.output.language import Language, say
from multinomial.output.names import Labels, LevelLabels, Names
from multinomial.output.plots import words
from multinomial.output.plots.curves import draw_roc
from multinomial.output.plots.predictions import prediction_axis
from multinomial.validation.discrimination import Discrimination
from multinomial.validation.evaluation import scored_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@words.public_plot
def roc(
    fit: HasAnalysis,
    data: Any = None,
    *,
    labels: Labels = None,
    level_labels: LevelLabels = None,
    language: Language = "en",
    ax: Any = None,
) -> "Figure":
    """Plot the ROC curve of each observed class against the rest, with its AUC.

    Parameters
    ----------
    fit : results
    data : data frame, optional
        Test rows, as for `fit.evaluate`; the fitted rows by default.
    labels, level_labels, language
        As for `table`.
    ax : Axes or list of Axes, optional
        One to hold all the classes, or one for each.

    Returns
    -------
    Figure
    """
    analysis = analysis_of(fit, "roc")
    spec, rows = analysis.spec, scored_rows(analysis, data)
    names, ranks = Names.of([spec], labels, level_labels), Discrimination(rows.counts, rows.probs)
    if len(ranks.present) < 2:
        raise MultinomialError("An ROC curve needs test rows of two classes or more.")
    classes = names.classes(spec)
    # With imputed data the AUC is the copies' mean, as in the tables.
    copies = [Discrimination(e.counts, e.probs) for e in rows.parts] or [ranks]
    areas = {k: fmean(each.against_rest(k)[0] for each in copies) for k in ranks.present}
    curves = [(f"{classes[k]} (AUC {area:.2f})", *ranks.roc(k)) for k, area in areas.items()]
    x = prediction_axis("1 − specificity", spec, names, data)
    return draw_roc(curves, say("Against the rest"), x, ax)
