"""The table of what an imputation found missing."""

from typing import Any

import pandas as pd

from multinomial.output.language import say
from multinomial.output.names import Names
from multinomial.output.numbers import count_text
from multinomial.output.tables.characteristics import percent_text
from multinomial.output.tables.estimates import checked_grid
from multinomial.output.writers.grid import Row, Text
from multinomial.output.writers.table import Table


def missing_table(
    missing: pd.DataFrame, m: int, rounds: int, names: Names, caption: Any, notes: Any
) -> Table:
    rows = [
        Row(
            names.column(str(name)),
            (
                count_text(row["observed"]),
                f"{count_text(row['missing'])} ({percent_text(row['share'], 1)})",
                Text(say(row["method"].capitalize()) if row["missing"] else ""),
            ),
        )
        for name, row in missing.iterrows()
    ]
    columns: list[tuple[str, ...]] = [
        (say(e),) for e in ("Observed, n", "Missing, n (%)", "Imputed by")
    ]
    note = f"{m} imputations by chained equations that agree with the outcome's model."
    note += f" Rounds for each: {rounds}."
    said = say(note if rounds else "Nothing was imputed.")
    return Table(checked_grid(say("Variable"), columns, rows, caption, [said], notes))
