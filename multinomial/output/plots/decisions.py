"""Decision curves."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from multinomial.effects.doses import weighted_quantiles
from multinomial.effects.outcomes import Outcomes
from multinomial.errors import MultinomialError
from multinomial.inference.analysis import HasAnalysis, analysis_of
from multinomial.numerics import Array
from multinomial.output.entries import outcome_text
from multinomial.output.language import Language, say
from multinomial.output.names import Labels, LevelLabels, Names, outcome_name
from multinomial.output.plots import words
from multinomial.output.plots.curves import Benefits, draw_benefits
from multinomial.output.plots.predictions import prediction_axis
from multinomial.text import one_line
from multinomial.validation.evaluation import scored_rows
from multinomial.validation.scored import Scored
from multinomial.validation.thresholds import (
    checked_outcomes,
    checked_thresholds,
    net_benefits,
    risks_of,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POINTS = 100


@words.public_plot
def decision_curve(
    fit: HasAnalysis | Mapping[str, HasAnalysis],
    data: Any = None,
    *,
    outcomes: Any = None,
    thresholds: Any = None,
    labels: Labels = None,
    level_labels: LevelLabels = None,
    language: Language = "en",
    ax: Any = None,
) -> "Figure":
    """Plot the net benefit of treating those whose risk reaches each threshold.

    A model is of use where its curve lies above those of treating all and treating none.
    `fit.evaluate(data).decision_curve()` has the figures, with intervals.

    Parameters
    ----------
    fit : results or dict
        A fit, or fits by name to compare on the same rows.
    data : data frame, optional
        Test rows, as for `fit.evaluate`; the fitted rows by default.
    outcomes : list, dict or "cumulative", optional
        Some classes, or groups of classes to add up, by name. Each gets a panel. By default,
        every class.
    thresholds : list of float, optional
        By default they run from 0 to just past the highest risks.
    labels, level_labels, language
        As for `table`.
    ax : Axes or list of Axes, optional
        One for each outcome.

    Returns
    -------
    Figure

    References
    ----------
    Vickers and Elkin (2006), *Medical Decision Making* 26, 565-574.
    """
    fits = fit if isinstance(fit, Mapping) and fit else {say("Model"): fit}
    analyses = {one_line(str(n)): analysis_of(each, "decision_curve") for n, each in fits.items()}
    first = next(iter(analyses.values()))
    scored = {name: scored_rows(each, data) for name, each in analyses.items()}
    rows, spec = next(iter(scored.values())), first.spec
    for name, each in analyses.items():
        if each.spec.classes != spec.classes or not np.allclose(
            scored[name].counts.sum(axis=1), rows.counts.sum(axis=1)
        ):
            raise MultinomialError(
                f"{name!r} has other classes, rows or weights than the first fit, so their net "
                "benefits can't be compared. Give data in which no fit lacks a value."
            )
    chosen = checked_outcomes(Outcomes.of(first, outcomes))
    if thresholds is not None and len(thresholds := checked_thresholds(thresholds)) < 2:
        raise MultinomialError("A curve needs two thresholds or more.")
    names, panels = Names.of([each.spec for each in analyses.values()], labels, level_labels), []
    for label, members in zip(chosen.labels, chosen.weights, strict=True):
        cuts = _grid(list(scored.values()), members) if thresholds is None else thresholds
        models = {name: net_benefits(own, members, cuts)[0] for name, own in scored.items()}
        title = outcome_text(names, outcome_name(spec), label)
        panels.append(Benefits(title, cuts, models, net_benefits(rows, members, cuts)[1]))
    return draw_benefits(panels, prediction_axis("Threshold probability", spec, names, data), ax)


def _grid(models: list[Scored], members: Array) -> Array:
    """Reach past 99% of the risks. Beyond them next to nobody is treated."""
    high = max(
        weighted_quantiles(risks_of(rows, members)[0], rows.counts.sum(axis=0), [0.99])[0]
        for rows in models
    )
    return np.linspace(0, np.clip(1.1 * high, 1e-6, 0.99), _POINTS)
