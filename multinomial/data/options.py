"""The keywords of the model step."""

import re
from dataclasses import dataclass
from typing import Any

import pandas as pd

from multinomial.errors import MultinomialError, quoted, unknown
from multinomial.formula.source import Source


@dataclass(frozen=True)
class DataOptions:
    """The keywords as the user gave them. `multinom` describes them."""

    baseline: Any = None
    weights: Any = None
    sampling_weights: Any = None
    cluster: Any = None
    strata: Any = None
    subset: Any = None
    missing: str = "drop"
    contrasts: Any = None
    fpc: Any = None
    lone_cluster: str | None = None
    replicate_weights: Any = None
    replicate_type: str | None = None
    replicate_rho: float | None = None
    replicate_scales: Any = None
    replicate_center: str | None = None
    imputations: Any = None

    def other_columns(self, source: Source) -> list[str]:
        """List the columns that `.` may stand for."""
        given = (
            self.weights,
            self.sampling_weights,
            self.cluster,
            self.strata,
            self.subset,
            self.fpc,
        )
        taken = {group_column(name) for name in given if isinstance(name, str | int)}
        taken.update(self.replicate_columns(source))
        return [name for name in source.places if name not in taken]

    def replicate_columns(self, source: Source) -> list[str]:
        """List the columns of replicate weights, given by name or by a regular expression."""
        given = self.replicate_weights
        if given is None:
            return []
        if isinstance(given, str):
            full = self.sampling_weights if isinstance(self.sampling_weights, str) else None
            try:
                names = [
                    name for name in source.places if re.fullmatch(given, name) and name != full
                ]
            except re.error as error:
                raise MultinomialError(
                    f"replicate_weights is not a valid pattern: {error}."
                ) from None
            for name in sorted(source.places.keys() - {*names, full}):
                if name[-1:].isdigit() and name[:-1] in names:
                    raise MultinomialError(
                        f"replicate_weights matches {name[:-1]!r} but not {name!r}. It must match "
                        'whole names, as "rw[0-9]+" does. To use only some, list them.'
                    )
        elif pd.api.types.is_list_like(given) and getattr(given, "ndim", 1) == 1:
            names = [str(name) for name in given]
        else:
            raise MultinomialError(
                'replicate_weights must list columns, or match them as in "rw[0-9]+".'
            )
        for name in names:
            if name not in source.places:
                raise unknown("column in replicate_weights", name, source.places)
        if len(set(names)) < max(len(names), 2):
            raise MultinomialError(
                "replicate_weights needs two or more different columns, not "
                f"{quoted(names) or 'none'}. A pattern must match the whole name."
            )
        return names


def group_column(given: str | int) -> str:
    """Return the column that `id` or `factor(id)` names."""
    return re.sub(r"^factor\(`?(.*?)`?\)$", r"\1", str(given))
