"""The frame of `validate`, as a table."""

from typing import Any

import pandas as pd

from multinomial.errors import check_whole
from multinomial.output.numbers import statistic_text
from multinomial.output.tables.estimates import checked_grid
from multinomial.output.writers.grid import Row
from multinomial.output.writers.table import Table

_TITLES = {
    "auc": "AUC (Hand and Till)",
    "pdi": "Polytomous discrimination index",
    "brier": "Brier score",
    "log_loss": "Log-loss",
    "accuracy": "Accuracy",
    "calibration_slope": "Calibration slope",
}


def is_validation(given: Any) -> bool:
    return isinstance(given, pd.DataFrame) and list(given) == ["apparent", "optimism", "corrected"]


def validation_table(frame: pd.DataFrame, digits: int | None, caption: Any, notes: Any) -> Table:
    digits = 3 if digits is None else digits
    check_whole("digits", digits, 0)

    def cell(value: float) -> str:
        return statistic_text(value, digits) or "–"

    rows = [
        Row(_TITLES.get(str(name), str(name)), tuple(map(cell, values)))
        for name, values in frame.iterrows()
    ]
    columns: list[tuple[str, ...]] = [(name.capitalize(),) for name in frame]
    said = [" ".join(frame.attrs.get("notes", ()))]
    return Table(checked_grid("Measure", columns, rows, caption, said, notes))
