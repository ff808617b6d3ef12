"""Which test compares the groups, given the kind of variable and the design."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from multinomial.data.survey import FEW_DF, Groups
from multinomial.data.tallies import Reading, Tallies
from multinomial.describe import dependent, independent
from multinomial.describe.observations import NoComparisonError, Observations
from multinomial.errors import MultinomialError, check_choice
from multinomial.inference.joint import JointEstimate, Style, joint_test_of
from multinomial.inference.variances.rubin import Rubin
from multinomial.inference.variances.sandwich import LINEARISED
from multinomial.numerics import Array

_POOLED = ", pooled over the imputations"
_FEW_CLUSTERS, _FEW_ROWS = 10, 30


def compare_numbers(
    tallies: Tallies, read: Reading, by_rank: bool, cov_type: str
) -> tuple[str, float]:
    """Test that the groups' means, or mean ranks, are equal. Return the test's name and p."""
    _check_weights(tallies)
    if _is_dependent(tallies):
        copies = _observations(tallies, read, False, cov_type)
        copies = [rows.ranked() for rows in copies] if by_rank else copies
        estimates = [dependent.design_estimate(rows, rows.values[None]) for rows in copies]
        return _design_test(copies[0], estimates, "ranks" if by_rank else "means")
    if by_rank:
        copies = _observations(tallies, read, False, cov_type)
        if len(copies) == 1:
            return independent.rank_test(copies[0])
        return _d1("the Kruskal–Wallis test", list(map(independent.rank_estimate, copies)))
    moments = [_moments(copy, read) for copy in tallies.imputations()]
    if _all_same(moments):
        return _checked(*independent.welch_test(*moments[0]))
    return _d1("the Wald test", [independent.welch_estimate(*each) for each in moments])


def compare_levels(
    tallies: Tallies, read: Reading, n_levels: int, cov_type: str
) -> tuple[str, float]:
    """Test that a factor is independent of the groups. Return the test's name and p."""
    _check_weights(tallies)
    tables = [copy.by_level(read, n_levels)[0, :-1, :-1] for copy in tallies.imputations()]
    present = np.any(tables, axis=(0, 1))
    tables = [table[:, present] for table in tables]
    for table in tables:
        _check_comparable(table.sum(axis=1), bool(table.any(axis=0).sum() > 1))
    if _is_dependent(tallies):
        copies = [
            replace(rows, values=(np.cumsum(present) - 1)[rows.values.astype(int)])
            for rows in _observations(tallies, read, True, cov_type)
        ]
        if len(copies) == 1 and cov_type in LINEARISED:
            p_value = dependent.rao_scott_table_test(copies[0]).p_value
            return _checked("the Rao–Scott second-order χ² test" + _caution(copies[0]), p_value)
        levels = np.arange(1, present.sum())[:, None]
        estimates = [dependent.design_estimate(rows, rows.values == levels) for rows in copies]
        return _design_test(copies[0], estimates, "shares")
    if _all_same(tables):
        return independent.table_test(tables[0])
    if independent.is_sparse(np.mean(tables, axis=0)):
        raise NoComparisonError("an expected count is below 5, and exact tests can't be pooled")
    return _d1("Pearson's χ² test", list(map(independent.pearson_estimate, tables)))


def _is_dependent(tallies: Tallies) -> bool:
    design = tallies.sample.recipe.groups
    return design.survey or design.clustered


def _check_weights(tallies: Tallies) -> None:
    sample = tallies.sample
    fractional = sample.fractional_weights
    if sample.recipe.count_columns is not None:
        fractional = bool(sample.chunks().sum(lambda chunk: np.count_nonzero(chunk.counts % 1)))
    if fractional:
        raise MultinomialError(
            "p-values need whole counts and weights, but some are fractions. If they are survey or "
            "propensity weights, pass them as sampling_weights=."
        )


def _check_comparable(sizes: Array, varies: bool) -> None:
    if not sizes.all():
        raise NoComparisonError("a group has no values" if sizes.any() else "all missing")
    if not varies:
        raise NoComparisonError("constant")


def _all_same(copies: Sequence[Array]) -> bool:
    """Say whether nothing was imputed here, so that the test for complete data holds."""
    return all(np.array_equal(each, copies[0], equal_nan=True) for each in copies[1:])


def _moments(tallies: Tallies, read: Reading) -> Array:
    """Return each group's size, mean and SD."""
    sizes, (means, spreads) = tallies.known(read)[:, 0], tallies.moments(read)
    _check_comparable(sizes[:-1], spreads[-1] > 1e-12 * abs(means[-1]))
    return np.array([sizes, means, spreads])[:, :-1]


def _observations(
    tallies: Tallies, read: Reading, is_factor: bool, cov_type: str
) -> list[Observations]:
    """Collect the rows of each imputed copy, or of just one if they are all the same."""
    tallies.sample.require_local("A p-value for ranks, a survey or clusters")
    copies = [Observations.of(copy, read, is_factor, cov_type) for copy in tallies.imputations()]
    n_groups = len(tallies.sample.classes if tallies.by is None else tallies.by.levels or ())
    for rows in copies:
        sizes = np.bincount(rows.groups, minlength=n_groups)
        _check_comparable(sizes, bool((rows.values != rows.values[:1]).any()))
        if _is_dependent(tallies):
            dependent.check_units(rows)
    same = _all_same([np.array([rows.values, rows.groups, rows.weights]) for rows in copies])
    return copies[:1] if same else copies


def _design_test(rows: Observations, estimates: list[JointEstimate], of: str) -> tuple[str, float]:
    """Use the package's joint test for the design. With one contrast, each is a t test."""
    survey, first = rows.cov_type in LINEARISED, estimates[0]
    # HTZ's degrees of freedom are those of one mean a group, so a factor gets Rao and Scott's.
    style = Style.RAO_SCOTT if survey or of == "shares" else Style.HOTELLING
    style = Style.CORRECTED_RAO_SCOTT if rows.cov_type == "BRL" else style
    if len(estimates) == 1:
        test = joint_test_of(first, style, False)
    else:
        test = Rubin.pooled_test(estimates, style, False, first.df)
    name = "the design-based" if rows.design.survey else "the cluster-robust"
    name += f" ({rows.cov_type})" * (not survey)
    name += " t test" if len(first.values) == 1 else f" {test.name} F test"
    name += " of ranks" * (of == "ranks") + _POOLED * (len(estimates) > 1)
    return _checked(name + _caution(rows), test.p_value)


def _caution(rows: Observations) -> str:
    """A design's degrees of freedom don't reflect a small group. BRL's and CR2's do, down to a
    point."""
    units, least = ("clusters", _FEW_CLUSTERS) if rows.design.clustered else ("rows", _FEW_ROWS)
    least = least if rows.cov_type in LINEARISED else FEW_DF
    if dependent.effective_units(rows).min() >= least:
        return ""
    return f" (p may be too small: a group has under {least} effective {units})"


def _d1(name: str, estimates: list[JointEstimate]) -> tuple[str, float]:
    df = float(np.mean([each.df for each in estimates]))
    test = Rubin.pooled_test(estimates, Style.CHI_SQUARED, True, df)
    return _checked(f"{name}{_POOLED} (D1)", test.p_value)


def _checked(name: str, p_value: float) -> tuple[str, float]:
    if np.isnan(p_value):
        raise NoComparisonError("too few independent units vary in it")
    return name, p_value


def errors_for(groups: Groups, asked: str | None, of_fit: str | None) -> str:
    """Choose a design's standard errors: as asked, or the nearest to a fit's, or else BRL."""
    offered = (
        ["linearized"]
        if groups.replicates
        else ["BRL", "linearized", *["CR2"] * (not groups.survey)]
    )
    if asked is not None and not (groups.survey or groups.clustered):
        raise MultinomialError("cov_type is for the p-values of clusters, or of a survey.")
    check_choice("cov_type", asked, [None, *offered])
    nearest = {"survey": "linearized", "CR1": "CR2", "CR3": "CR2"}.get(str(of_fit), of_fit)
    return asked or (str(nearest) if nearest in offered else offered[0])
