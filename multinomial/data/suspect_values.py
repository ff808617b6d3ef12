"""Refusing to fit the values that `mn.read` warned of, which it lists in `attrs["suspect"]`."""

from collections.abc import Collection

from multinomial.data.sample import Sample
from multinomial.errors import MultinomialError
from multinomial.formula.tree import Call, names_in, parts_of

# These say how a column is meant.
_AS_LEVELS = ("factor", "as.factor", "ordered", "C")
_AS_MEANT = (*_AS_LEVELS, "as.numeric")


def check_suspect_values(sample: Sample, identifiers: Collection[str]) -> None:
    """Refuse a likely code for a missing answer, and shortened numbers as levels."""
    frame, formula = sample.source.frame, sample.formula
    suspect = frame.attrs.get("suspect", {}) if sample.is_local else {}
    for name in (name for name in suspect if name in frame):
        message, *codes = suspect[name]
        parts = [p for e in (formula.response, *formula.expressions.values()) for p in parts_of(e)]
        calls = [p for p in parts if isinstance(p, Call) and name in names_in(p)]
        if codes and name in sample.templates and not any(c.function in _AS_MEANT for c in calls):
            found = frame[name].isin(codes).to_numpy()
            if (found if sample.rows is None else found[sample.rows]).any():
                raise MultinomialError(message)
        as_levels = name in identifiers or any(c.function in _AS_LEVELS for c in calls)
        if not codes and as_levels and frame[name].dtype == float:
            raise MultinomialError(f"{message} If none has lost digits, use .astype(str).")
