"""Linear hypotheses about the parameters: from text, matrices and frames, and for submodels."""

import re
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from multinomial.errors import MultinomialError, unknown
from multinomial.models.reporting import Reporter
from multinomial.numerics import Array
from multinomial.numerics.covariance import lengths_of, times


def parse_hypotheses(hypotheses: Any, names: list[str]) -> tuple[Array, Array]:
    """Return the matrix and the right side of R b = q."""
    import patsy

    hypotheses = _in_our_order(hypotheses, names)
    try:
        parsed = patsy.DesignInfo(names).linear_constraint(_spelt_safely(hypotheses, names))
    except MultinomialError:
        raise
    except (patsy.PatsyError, ValueError, TypeError, AssertionError, RecursionError) as error:
        raise MultinomialError(
            f"Can't read the hypothesis: {error}\nGive a matrix with {len(names)} columns, or "
            f'text such as "{names[-1]} = 0".'
        ) from None
    matrix, values = parsed.coefs, parsed.constants[:, 0]
    if (
        not np.isfinite(matrix).all()
        or not np.isfinite(values).all()
        or not matrix.any(axis=1).all()
    ):
        raise MultinomialError("Each hypothesis needs finite numbers and at least one coefficient.")
    return matrix, values


def _in_our_order(hypotheses: Any, names: list[str]) -> Any:
    """Match a labelled matrix to the coefficients by label. One that it leaves out has 0."""
    if isinstance(hypotheses, tuple) and len(hypotheses) == 2:
        matrix, values = hypotheses
        if isinstance(matrix, pd.DataFrame) and isinstance(values, pd.Series):
            same_labels = set(values.index) == set(matrix.index) and values.index.is_unique
            values = values.loc[matrix.index] if same_labels else values
        return _in_our_order(matrix, names), values
    if not isinstance(hypotheses, pd.DataFrame | pd.Series):
        return hypotheses
    frame = hypotheses.to_frame().T if isinstance(hypotheses, pd.Series) else hypotheses
    if list(frame.columns) == list(range(frame.shape[1])):
        return frame.to_numpy()
    labels = [":".join(map(str, c)) if isinstance(c, tuple) else str(c) for c in frame.columns]
    for label in labels:
        if label not in names:
            raise unknown("coefficient", label, names)
    if len(set(labels)) < len(labels):
        raise MultinomialError("The hypothesis has two columns for one coefficient.")
    return frame.set_axis(labels, axis=1).reindex(columns=names, fill_value=0).to_numpy()


def _spelt_safely(hypotheses: Any, names: list[str]) -> Any:
    """Check the names in a hypothesis, and hand patsy the longest match for each."""
    texts = [hypotheses] if isinstance(hypotheses, str) else hypotheses
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        return hypotheses
    import patsy

    # patsy would take the class "1" in "1:x" for a number, and "a:x" out of "a:x:z".
    known = "|".join(re.escape(name) for name in sorted(names, key=len, reverse=True))
    token = re.compile(rf"(?<![\w.])(?:{known})(?![\w.:])")
    standing_in = {name: f"b{place}_" for place, name in enumerate(names)}
    for text in texts:
        rest = token.sub(" ", text)
        for word in re.findall(r"[^\s+*/=,-]+", re.sub(r"\d[eE][-+]?\d", "0", rest)):
            if not re.fullmatch(r"[\d.()]+", word):
                raise unknown("coefficient", word, names)
    plain = [token.sub(lambda found: standing_in[found[0]], text) for text in texts]
    parsed = patsy.DesignInfo(list(standing_in.values())).linear_constraint(plain)
    return parsed.coefs, parsed.constants


def written_out(row: Array, value: float, names: list[str]) -> str:
    parts = []
    for j in np.flatnonzero(row):
        factor = "" if abs(row[j]) == 1 else f"{abs(row[j]):g} * "
        parts.append(f"{'-' if row[j] < 0 else '+'} {factor}{names[j]}")
    return f"{' '.join(parts).removeprefix('+ ')} = {value + 0.0:g}"


def zero_unless(predictor: Reporter, free: Array, also_free: Array | None = None) -> Array:
    """Return the combinations of parameters that are 0 in the submodel of those that are `free`.

    The submodel may also move along the P x d directions `also_free`. An aliased column may return
    in it, so a combination that a collinearity moves says nothing, and is left out.
    """
    moves = predictor.collinearities
    moves = (moves if also_free is None else np.hstack([moves, also_free])) * ~free[:, None]
    moved = moves.any(axis=1)
    alone = np.flatnonzero(~free & ~moved)
    rows = np.zeros((len(alone), len(free)))
    rows[np.arange(len(alone)), alone] = 1
    if not moved.any():
        return rows
    moves = moves[moved][:, moves.any(axis=0)]
    scales = np.abs(moves).max(axis=1)
    moves /= scales[:, None]
    unmoved = linalg.null_space((moves / np.linalg.norm(moves, axis=0)).T, rcond=1e-9).T
    others = np.zeros((len(unmoved), len(free)))
    others[:, moved] = unmoved * (np.abs(unmoved) > 1e-12) / scales
    return np.vstack([rows, others])


def equal_within(predictor: Reporter, columns: Array) -> Array:
    """Return the differences between each marked column's first parameter and its others."""
    column_of = np.where(predictor.aliased, -1, predictor.parameters.column_of)
    rows = [np.zeros((0, len(column_of)))]
    for column in np.flatnonzero(columns):
        own = np.flatnonzero(column_of == column)[:, None] == np.arange(len(column_of))
        rows.append(1.0 * own[1:] - own[:1])
    return np.vstack(rows)


def zero_slopes(predictor: Reporter, among: Array | None = None) -> Array:
    """Return the combinations that are 0 when the linear predictors are constant.

    `among` marks the parameters of the equations in question; all of them by default.
    """
    parameters = predictor.parameters
    free = (parameters.column_of == parameters.intercept_at) | (parameters.column_of < 0)
    free = free if among is None else free | ~among
    if parameters.intercept_at is not None or (constants := predictor.constants) is None:
        return zero_unless(predictor, free)
    # With no intercept, a factor's dummies may add up to one.
    gradient = predictor.reported_gradient
    moves = times(gradient, constants)
    return zero_unless(
        predictor, free, moves * (np.abs(moves) > 1e-9 * lengths_of(gradient)[:, None])
    )
