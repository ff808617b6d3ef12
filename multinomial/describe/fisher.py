"""Fisher's exact test, for a table of any shape."""

import numpy as np
from scipy import special

from multinomial.numerics import Array

SIMULATED_TABLES = 100_000
_BATCH = 5_000
_MOST_NUMBERS = 10**7
# Tables whose log-probabilities are this close are equally likely.
_TIE = 1e-7


def fisher_test(table: Array) -> tuple[str, float]:
    """Return the test's name, and the probability of the tables with these margins that are no
    likelier than this one. That of a table is proportional to 1 / prod(count!)."""
    table = table.round().astype(np.int64)
    rows, columns = np.sort(table.sum(axis=1)), np.sort(table.sum(axis=0))
    observed = _log_factorial(table).sum() - _TIE
    rarities = _all_tables(*sorted([rows, columns], key=len))
    if rarities is not None:
        chances = np.exp(rarities.min() - rarities)
        return "Fisher's exact test", float(chances[rarities >= observed].sum() / chances.sum())
    from scipy.stats import random_table  # slow to import

    tables = random_table(rows, columns, seed=np.random.default_rng(0))
    as_rare = sum(
        np.count_nonzero(_log_factorial(tables.rvs(_BATCH)).sum(axis=(1, 2)) >= observed)
        for _ in range(SIMULATED_TABLES // _BATCH)
    )
    name = f"Fisher's test on {SIMULATED_TABLES:,} simulated tables"
    return name, float((1 + as_rare) / (1 + SIMULATED_TABLES))


def _log_factorial(counts: Array) -> Array:
    return special.gammaln(counts + 1.0)


def _all_tables(rows: Array, columns: Array) -> Array | None:
    """Return sum(log count!) for every table with these margins, or None if there are too many.

    Cells are filled a column at a time. `left` has what each partial table's rows still lack,
    which at the end is its last column.
    """
    left, rarities = rows[None], np.zeros(1)
    for total in columns[:-1]:
        needed = np.full(len(left), total)
        for row in range(len(rows)):
            least = (needed - left[:, row + 1 :].sum(axis=1)).clip(0)
            choices = np.minimum(needed, left[:, row]) - least + 1
            if choices.sum() * len(rows) > _MOST_NUMBERS:
                return None
            parent = np.repeat(np.arange(len(left)), choices)
            cell = least[parent] + np.arange(len(parent)) - (np.cumsum(choices) - choices)[parent]
            left, needed = left[parent], needed[parent] - cell
            left[:, row] -= cell
            rarities = rarities[parent] + _log_factorial(cell)
    return rarities + _log_factorial(left).sum(axis=1)
