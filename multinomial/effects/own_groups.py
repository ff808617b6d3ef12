"""Predictions with each row's own group's random intercepts."""

from typing import Any

import numpy as np

from multinomial.data.layout import labelled, layout_of
from multinomial.errors import MultinomialError, check_choice
from multinomial.fitting.random_intercepts import group_codes
from multinomial.formula.frames import as_frame, column_labels, only_place
from multinomial.formula.reading import read_identifiers
from multinomial.inference.analysis import Analysis
from multinomial.inference.random_intercepts import group_effects, group_numbers
from multinomial.numerics import Array


def predict_in_groups(analysis: Analysis, data: Any, which: str) -> Any:
    check_choice("value of which", which, ["probs", "class", "linear"])
    analysis.fit.require("own_group")
    name = str(analysis.spec.formula.group)
    if data is None:
        numbers = group_codes(analysis.copies[0].sample)[1]
    else:
        data = as_frame(data)
        if name not in (places := column_labels(data)):
            raise MultinomialError(f"own_group=True needs the column {name!r} in the new data.")
        groups = read_identifiers(data.iloc[:, only_place(places, name)], name)
        present = np.unique(groups.codes[groups.codes >= 0])
        found = np.full(len(groups.levels) + 1, -1)
        found[present] = group_numbers(analysis, [groups.levels[code] for code in present])
        numbers = found[groups.codes]

    def of_copy(copy: Analysis) -> Array:
        fit, layout = copy.fit, layout_of(copy.rows, data, "predict")
        linear = layout.apply(lambda x, offset: fit.at(x, offset).fixed_part)
        linear = linear + np.where(numbers < 0, np.nan, group_effects(copy)[0][numbers].T)
        if which == "linear":
            return fit.parameters.linear_predictors(linear)
        return fit.model.family(linear).predicted

    index = analysis.copies[0].sample.index if data is None else data.index
    return labelled(analysis.mean(of_copy), index, analysis.spec, which)
