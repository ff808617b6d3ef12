"""Wald tests of linear hypotheses, with the fit's chosen covariance."""

import re
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, special

from multinomial.errors import MultinomialError, unknown
from multinomial.estimators.fit import VANISHING_SHARE, Fit
from multinomial.formula.design import told_apart
from multinomial.inference.coefficients import wald_columns
from multinomial.numerics import Array

_UNDETERMINED = (np.nan, np.nan)


def coefficient_names(fitted: Fit) -> list[str]:
    """Name the coefficients "outcome:term", as R's vcov does."""
    classes, terms = fitted.sample.classes, fitted.sample.design.names
    return list(told_apart([f"{classes[k]}:{term}" for k in fitted.others for term in terms]))


def parse_hypotheses(fitted: Fit, hypotheses: Any) -> tuple[Array, Array]:
    """Return the matrix and the right side of R b = q."""
    import patsy

    names = coefficient_names(fitted)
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


def as_contrasts(fitted: Fit, matrix: Array) -> Array:
    """Turn rows over the reported coefficients into q x K x p contrasts."""
    contrasts = np.zeros((len(matrix), *fitted.estimate.coef.shape))
    contrasts[:, fitted.others] = matrix.reshape(len(matrix), len(fitted.others), -1)
    contrasts[:, fitted.baseline] = -contrasts.sum(axis=1)
    return contrasts


def _aliased(fitted: Fit, contrasts: Array) -> Array:
    """Mark contrasts that use an aliased coefficient in a way the data can't tell."""
    uses = contrasts[:, :, fitted.unidentified_columns()].any(axis=(1, 2))
    outside = fitted.estimate.outside_span(contrasts.reshape(-1, contrasts.shape[2]).T)
    return np.logical_and(uses, outside.reshape(len(contrasts), -1).any(axis=1))


def _values(fitted: Fit, contrasts: Array) -> Array:
    return np.einsum("qkp,kp->q", contrasts, fitted.estimate.coef)


def t_test(fitted: Fit, hypotheses: Any, alpha: float) -> pd.DataFrame:
    fitted.require_inference("t_test")
    matrix, null = parse_hypotheses(fitted, hypotheses)
    contrasts = as_contrasts(fitted, matrix)
    errors = fitted.std_errors(lambda each: each.variances(contrasts))
    errors[fitted.estimate.contrast_diverges(contrasts)] = np.inf
    aliased = _aliased(fitted, contrasts)
    estimate, errors = (np.where(aliased, np.nan, v) for v in (_values(fitted, contrasts), errors))
    names = coefficient_names(fitted)
    terms = [_written(row, value, names) for row, value in zip(matrix, null, strict=True)]
    return pd.DataFrame({"term": terms, **wald_columns(estimate, errors, alpha, null)})


def _written(row: Array, value: float, names: list[str]) -> str:
    parts = []
    for j in np.flatnonzero(row):
        factor = "" if abs(row[j]) == 1 else f"{abs(row[j]):g} * "
        parts.append(f"{'-' if row[j] < 0 else '+'} {factor}{names[j]}")
    return f"{' '.join(parts).removeprefix('+ ')} = {value + 0.0:g}"


def joint_statistic(fitted: Fit, contrasts: Array, null: Any = 0.0) -> tuple[float, float]:
    """Return the Wald chi-squared and its degrees of freedom.

    The statistic is NaN if the data don't determine every contrast, or if there are
    too few clusters to estimate all their covariances.
    """
    covariance = fitted.require_inference("A Wald test")
    if not len(contrasts):
        return 0.0, 0
    if _aliased(fitted, contrasts).any():
        return _UNDETERMINED
    # On orthonormal contrasts of working columns, the columns' units can't hide a rank.
    working = (contrasts[:, 1:] @ fitted.estimate.basis.transform).reshape(len(contrasts), -1)
    lengths = np.linalg.norm(working, axis=1)
    left, sizes, _ = linalg.svd(working / lengths[:, None], full_matrices=False)
    independent = sizes > 1e-11 * sizes[0]
    wanted = np.broadcast_to(null, len(contrasts)) / lengths
    kept = left[:, independent]
    if np.linalg.norm(wanted - kept @ (kept.T @ wanted)) > 1e-8 * np.linalg.norm(wanted):
        raise MultinomialError("The hypotheses contradict each other.")
    mixing = (kept / sizes[independent]).T / lengths
    mixed = np.tensordot(mixing, contrasts, 1)
    df = len(mixed)
    if fitted.estimate.contrast_diverges(mixed).any():
        return np.nan, df
    variances, axes = linalg.eigh(covariance.of(mixed))
    assert fitted.estimate.covariance is not None
    least = VANISHING_SHARE * fitted.estimate.covariance.variances(np.tensordot(axes.T, mixed, 1))
    if variances[0] <= 1e-15 * variances[-1] or (variances <= least).any():
        return np.nan, df
    distance = axes.T @ mixing @ (_values(fitted, contrasts) - null)
    return float(distance**2 @ (1 / variances)), df


def chi2_row(statistic: float, df: float) -> dict[str, float]:
    if statistic < -1e-3:  # the larger model's optimiser fell short, as nnet's can
        return {"statistic": statistic, "df": df, "p_value": np.nan}
    p_value = float(special.chdtrc(df, max(statistic, 0))) if df > 0 else np.nan
    return {"statistic": max(statistic, 0) if df else np.nan, "df": df, "p_value": p_value}


def wald_test(fitted: Fit, hypotheses: Any) -> pd.DataFrame:
    matrix, null = parse_hypotheses(fitted, hypotheses)
    return pd.DataFrame([chi2_row(*joint_statistic(fitted, as_contrasts(fitted, matrix), null))])


def columns_statistic(fitted: Fit, columns: Array) -> tuple[float, float]:
    """Test that the marked columns add nothing to the others, in any equation."""
    basis, equations = fitted.estimate.basis, np.eye(fitted.n_classes)[1:]
    equations[:, 0] = -1
    rows = np.eye(len(columns))[columns]
    if not basis.kept.all():
        # Aliased columns of other terms may stand in for some of the marked ones.
        rows = basis.raw_contrasts(basis.outside(np.eye(len(columns))[:, ~columns]))
    contrasts = equations[:, None, :, None] * rows[:, None, :]
    return joint_statistic(fitted, contrasts.reshape(-1, *fitted.estimate.coef.shape))


def slope_contrasts(fitted: Fit, pairs: list[tuple[int, int]]) -> Array:
    """Return contrasts that are all 0 when the log-odds of each pair are constant."""
    basis, classes = fitted.estimate.basis, np.eye(fitted.n_classes)
    varying = np.eye(basis.width)
    if basis.constant is not None:
        varying = linalg.null_space(basis.constant[None]).T
    differences = np.array([classes[first] - classes[second] for first, second in pairs])
    contrasts = differences[:, None, :, None] * basis.raw_contrasts(varying)[:, None, :]
    return contrasts.reshape(-1, *fitted.estimate.coef.shape)
