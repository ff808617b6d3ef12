"""A frame for a formula that came with no data: its vectors, from the user's own names."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from multinomial.data.sources.memory import LocalSource
from multinomial.errors import MultinomialError
from multinomial.formula.compiler import Compiler, naming
from multinomial.formula.parser import parse_formula
from multinomial.formula.tree import DOT, PICKS, Call, Name, parts_of, text_of


def loose_frame(formula: str, scope: Mapping[str, Any]) -> pd.DataFrame:
    """Gather the columns that `d$x` picks, on the rows of the outcome.

    Other vectors join the frame when the formula is compiled, as they do beside any data.
    """
    left, right = parse_formula(formula)
    outcome = [] if left is None else list(parts_of(left))
    parts = [*outcome, *parts_of(right)]
    if DOT in parts:
        raise MultinomialError("A formula with . needs data, whose columns the . stands for.")
    compiler = Compiler(LocalSource(pd.DataFrame()), scope)
    found: dict[Any, Any] = {}
    for part in parts:
        if isinstance(part, Call) and part.function in PICKS:
            with naming(text_of(part)):
                found[part] = compiler.picked_values(part)
        elif isinstance(part, Name) and not part.quoted:
            found[part] = scope.get(part.name)
    vectors = (found.get(part) for part in outcome)
    first = next((each for each in vectors if pd.api.types.is_list_like(each)), None)
    if first is None:
        raise MultinomialError(
            "There are no data, and the outcome is not a variable of yours. Pass the data frame."
        )
    plain = isinstance(first, pd.Series | pd.DataFrame)
    frame = pd.DataFrame(index=first.index if plain else range(len(first)))
    for part, values in reversed(found.items()):
        name = getattr(values, "name", None)
        free = name is not None and found.get(Name(str(name))) is None
        if isinstance(part, Call) and free and values.index.equals(frame.index):
            frame[name] = values.array
    return frame
