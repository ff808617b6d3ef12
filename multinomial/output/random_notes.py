"""What summaries and tables say of random intercepts."""

from multinomial.formula.labels import label_text
from multinomial.inference import random_intercepts
from multinomial.inference.analysis import Analysis
from multinomial.output.numbers import p_text


def detail_notes(analysis: Analysis, alpha: float) -> list[str]:
    """Give a summary's lines: each variance component, the test, and the quadrature."""
    fit, lines = analysis.fit, []
    if not fit.supports("random_effects"):
        return []
    shown = fit.parameters.on([])
    headings = dict(
        zip(shown.outcomes, shown.headings(list(map(label_text, fit.spec.classes))), strict=True)
    )
    components = random_intercepts.variance_components(analysis, alpha)
    for row in components.dropna(subset="estimate").itertuples():
        ends = f"({row.conf_low:.4f}, {row.conf_high:.4f})" * analysis.has_errors
        ends = ends if row.status == "ok" else "(boundary)"
        lines.append(f"  {headings[row.outcome]}, {row.term}: {row.estimate:.4f} {ends}")
    if analysis.has_likelihood_ratios:
        test = random_intercepts.random_effects_test(analysis)
        p = p_text(test.p_value)
        p = f"< {p[1:]}" if p.startswith("<") else f"= {p}"
        lines.append(
            f"Against no random intercepts: likelihood ratio {test.row['statistic']:.2f}, p {p}, "
            "allowing for the boundary."
        )
    return [
        *lines,
        f"Adaptive quadrature with {random_intercepts.random_of(fit).n_points} points a dimension.",
    ]
