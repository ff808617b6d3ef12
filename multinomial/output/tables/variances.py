"""The foot of a table of models with random intercepts."""

from itertools import combinations

from multinomial.inference.random_intercepts import covariance_of, random_of
from multinomial.output.entries import ShownModel
from multinomial.output.names import Names
from multinomial.output.numbers import count_text
from multinomial.output.tables.estimates import FootRow


def variance_rows(models: list[ShownModel], names: Names, digits: int) -> list[FootRow]:
    cells: dict[str, dict[str, str]] = {}
    groups = {}
    for model in models:
        analysis = model.fits[0]
        if not analysis.fit.supports("random_effects"):
            continue
        groups[model.name] = count_text(random_of(analysis.fit).n_groups)
        matrix = analysis.mean(lambda copy: covariance_of(copy.fit))
        headings = analysis.fit.parameters.on([]).headings(names.classes(analysis.spec))
        several = len(headings) > 1
        figures = {
            "Variance" + f", {each}" * several: matrix[at, at] for at, each in enumerate(headings)
        }
        if random_of(analysis.fit).structure != "independent":
            for a, b in combinations(range(len(headings)), 2):
                which = f", {headings[a]} and {headings[b]}" * (len(headings) > 2)
                figures[f"Covariance{which}"] = matrix[a, b]
        for label, value in figures.items() if not model.crude else ():
            cells.setdefault(label, {})[model.name] = f"{value:z.{digits}f}"
    if not groups:
        return []
    rows = [FootRow(label, by_model, True) for label, by_model in cells.items()]
    return [FootRow("Random intercepts", {}), *rows, FootRow("Groups", groups, True)]
