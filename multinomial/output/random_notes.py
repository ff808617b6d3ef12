"""What summaries and tables say of random intercepts."""

import numpy as np

from multinomial.formula.labels import label_text
from multinomial.inference import random_intercepts
from multinomial.inference.analysis import Analysis
from multinomial.output.numbers import p_text


def n_groups(analysis: Analysis) -> int:
    return len(np.asarray(analysis.spec.recipe.groups.keys))


def setting_note(analysis: Analysis) -> str:
    """Say what the coefficients and the probabilities mean, and whether the fit is at a
    boundary."""
    random = analysis.fit.solution.random
    if random is None:
        return ""
    several = len(random_intercepts.equations_of(analysis.fit)) > 1
    probabilities = (
        "averaged over groups"
        if random.shift is None
        else "for a group whose intercepts are 0"
        if random.shift_root is None
        else "for one group"
    )
    text = (
        f"Random intercepts{f' ({random.structure})' * several} for {n_groups(analysis):,} "
        "groups of "
        f"{analysis.spec.formula.group}. Odds ratios are within-group; probabilities are "
        f"{probabilities}."
    )
    if any(random_intercepts.is_singular(copy.fit) for copy in analysis.copies):
        text += (
            " Their covariance is at a boundary: a variance is 0, or they are perfectly "
            "correlated. The other estimates hold."
        )
    return text


def detail_notes(analysis: Analysis, alpha: float) -> list[str]:
    """Give a summary's lines: each variance component, the test, and the quadrature."""
    fit, lines = analysis.fit, []
    if fit.solution.random is None:
        return []
    shown = fit.parameters.on([])
    headings = dict(
        zip(shown.outcomes, shown.headings(list(map(label_text, fit.spec.classes))), strict=True)
    )
    components = random_intercepts.variance_components(analysis, alpha)
    for row in components.dropna(subset="estimate").itertuples():
        ends = f"({row.conf_low:.4f}, {row.conf_high:.4f})" if row.status == "ok" else "(boundary)"
        lines.append(f"  {headings[row.outcome]}, {row.term}: {row.estimate:.4f} {ends}")
    if analysis.has_likelihood_ratios:
        test = random_intercepts.random_effects_test(analysis)
        p = p_text(test.p_value)
        p = f"< {p[1:]}" if p.startswith("<") else f"= {p}"
        lines.append(
            f"Against no random intercepts: likelihood ratio {test.row['statistic']:.2f}, p {p}, "
            "allowing for the boundary."
        )
    return [*lines, f"Adaptive quadrature with {fit.solution.random.n_points} points a dimension."]
