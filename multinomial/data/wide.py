"""Wide data on choices, with a row for each case, as the long rows that a choice model reads."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from multinomial.errors import MultinomialError, listing, quoted, unknown
from multinomial.formula.frames import as_frame, is_dask
from multinomial.formula.labels import in_r_order, label_text

_JOINS = (".", "_", " ")


def to_long(
    data: Any, choice: str, *, alternatives: Sequence[Any] | None = None, case: str = "case"
) -> pd.DataFrame:
    """Turn a row for each choice into a row for each of its alternatives, as `choice` needs.

    An attribute is a set of columns that are named after two alternatives or more, such as
    `price.bus`, `price_bus`, `bus_price` or, for numbered alternatives, `price1`. Letter case in an
    alternative's name is ignored. Every other column describes the case.

    Parameters
    ----------
    data : data frame
    choice : str
        The column that names the chosen alternative.
    alternatives : list, optional
        All of them, in order. By default, those that were chosen.
    case : str
        A column that identifies the rows. If the data have none of this name, it numbers them.

    Returns
    -------
    DataFrame
        `case`; the alternative, in the column `choice`; `chosen`; the attributes; and the rest.

    Examples
    --------
    >>> import multinomial as mn, pandas as pd
    >>> wide = pd.DataFrame({"mode": ["bus", "car"], "price.bus": [2, 3], "price.car": [5, 4]})
    >>> mn.to_long(wide, "mode")
       case mode  chosen  price
    0     1  bus    True      2
    1     1  car   False      5
    2     2  bus   False      3
    3     2  car    True      4
    """
    if is_dask(data):
        raise MultinomialError("to_long needs data in memory: pass data.compute() or a part of it.")
    frame = as_frame(data).reset_index(drop=True)
    if not frame.columns.is_unique:
        twice = frame.columns[frame.columns.duplicated()].unique()
        raise MultinomialError(f"The data have several columns named {quoted(twice)}.")
    if choice not in frame.columns:
        raise unknown("column", choice, frame.columns)
    if case not in frame.columns:
        frame.insert(0, case, np.arange(1, len(frame) + 1))
    elif case == choice or not frame[case].is_unique:
        raise MultinomialError(
            f"{case} repeats, but each row of wide data is a case of its own. Give case= a new "
            "name, such as 'task', to number the rows."
        )
    labels, picks = _alternatives(frame[choice], alternatives)
    others = [name for name in frame.columns if name not in (choice, case)]
    attributes = _attributes(others, labels, choice)
    rest = [name for name in others if not any(name in own for own in attributes.values())]
    if alternatives is None:
        _check_none_unchosen(rest, attributes, labels)
    names = pd.Index([case, choice, "chosen", *attributes, *rest])
    if not names.is_unique:
        raise MultinomialError(
            f"The long data would have two columns named {quoted(names[names.duplicated()])}. "
            "Rename or drop the one in the wide data."
        )
    rows, codes = np.divmod(np.arange(len(frame) * len(labels)), len(labels))
    found = frame[[case, *rest]].take(rows).reset_index(drop=True)
    chosen = pd.Series(picks[rows] == codes)
    new = {
        choice: pd.Categorical.from_codes(codes, labels),
        "chosen": chosen.astype("boolean").mask(picks[rows] < 0) if (picks < 0).any() else chosen,
    }
    for name, columns in attributes.items():
        stacked = pd.concat([frame[each] for each in columns], ignore_index=True)
        new[name] = stacked.array.take(codes * len(frame) + rows)
    found = pd.concat([found, pd.DataFrame(new)], axis=1)[list(names)]
    found.attrs = dict(frame.attrs)
    return found


def _text(label: Any) -> str:
    return label_text(label).casefold()


def _alternatives(column: pd.Series, given: Sequence[Any] | None) -> tuple[list[Any], Any]:
    """Return the alternatives, and each row's place among them, which is -1 if it is missing."""
    values = column.convert_dtypes() if column.dtype.kind == "f" else column
    codes, present = pd.factorize(values, sort=isinstance(values.dtype, pd.CategoricalDtype))
    seen = list(present)
    if given is not None:
        labels = [given] if isinstance(given, str) else list(given)
    else:
        labels = seen if isinstance(values.dtype, pd.CategoricalDtype) else list(in_r_order(seen))
    places = {_text(label): at for at, label in enumerate(labels)}
    if len(places) < max(len(labels), 2):
        raise MultinomialError(
            f"A choice needs two alternatives or more, each spelt in one way, not "
            f"{quoted(labels, 12)}."
        )
    if strange := [label for label in seen if _text(label) not in places]:
        raise MultinomialError(
            f"{column.name} has {quoted(strange, 12)}, which alternatives= lacks."
        )
    return labels, np.array([*(places[_text(label)] for label in seen), -1])[codes]


def _attribute_of(name: str, label: str) -> str:
    """Return what is left of a column's name without an alternative's, or "" if it lacks that."""
    size = len(label)
    if _text(name[-size:]) == label:
        rest = name[:-size]
        if rest.endswith(_JOINS):
            return rest[:-1]
        if label.isdigit() and rest[-1:].isalpha():
            return rest
    return (
        name[size + 1 :] if _text(name[:size]) == label and name[size:].startswith(_JOINS) else ""
    )


def _attributes(names: list[Any], labels: list[Any], choice: str) -> dict[str, list[Any]]:
    """Return each attribute's columns, in the order of the alternatives."""
    texts, found = list(map(_text, labels)), dict[str, dict[str, list[Any]]]()
    longest_first = sorted(texts, key=len, reverse=True)  # car_pool_time is not the car's
    for name in names:
        for text in longest_first:
            if attribute := _attribute_of(str(name), text):
                found.setdefault(attribute, {}).setdefault(text, []).append(name)
                break
    if not (found := {attribute: own for attribute, own in found.items() if len(own) > 1}):
        raise MultinomialError(
            f"No columns are named after the alternatives, {quoted(labels, 12)}, as "
            f"price.{labels[0]} and price.{labels[1]} would be. Recode {choice}, or rename the "
            "columns."
        )
    for attribute, own in found.items():
        for columns in own.values():
            if len(columns) > 1:
                raise MultinomialError(f"{quoted(columns)} name the same thing. Keep one.")
        if lacking := [label_text(each) for each in labels if _text(each) not in own]:
            raise MultinomialError(
                f"{attribute} has no column for {listing(lacking, 12)}. Add one, such as "
                f"{attribute}.{lacking[0]} with 0s if it doesn't apply there. If these columns "
                "describe the case, rename them."
            )
    return {attribute: [own[text][0] for text in texts] for attribute, own in found.items()}


def _check_none_unchosen(
    rest: list[Any], attributes: dict[str, list[Any]], labels: list[Any]
) -> None:
    """Refuse columns that are named like an attribute's, but for something that nobody chose."""
    first = _text(labels[0])
    for attribute, (column, *_) in attributes.items():
        own = str(column)
        ends_with_it = _text(own[-len(first) :]) == first and own.startswith(attribute)
        before, after = (own[: -len(first)], "") if ends_with_it else ("", own[len(first) :])
        alike = [n for n in map(str, rest) if n.startswith(before) and n.endswith(after)]
        if before == attribute:  # as in price1
            alike = [name for name in alike if name[len(before) :].isdigit()]
        if alike:
            raise MultinomialError(
                f"{quoted(alike, 12)} may belong to an alternative that nobody chose. List all the "
                f"alternatives, as in alternatives={list(map(label_text, labels))}."
            )
