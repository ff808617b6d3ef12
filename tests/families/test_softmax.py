"""A family's derivatives, against numerical ones, and a fit with some directions held."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import multinomial as mn
from multinomial.estimators.methods import MaximumLikelihood
from multinomial.families.likelihood import row_information
from multinomial.numerics.rows import Block
from multinomial.storage.records import FAMILIES
from support import jacobian, load


@pytest.mark.parametrize("family", FAMILIES.values())
def test_derivatives(family):
    eta, direction = np.array([0, 0.3, -0.8, -1.5]), np.array([0, 0.5, 0.2, -1.0])
    counts, totals = np.array([[1.0], [0], [2], [1]]), np.array([4.0])

    def at(values):
        return family(values[:, None])

    def slopes(values):
        return at(values).slopes(direction[:, None])[:, 0]

    def same(by_row):
        return by_row

    point = at(eta)
    expected = jacobian(lambda values: at(values).probabilities[:, 0], eta)
    assert_allclose(point.jacobian(same)[..., 0], expected, atol=1e-9)
    assert_allclose(slopes(eta), expected @ direction, atol=1e-9)
    assert_allclose(
        point.jacobian(same, direction[:, None])[..., 0], jacobian(slopes, eta), atol=1e-9
    )
    expected = jacobian(lambda values: at(values).log_likelihoods(counts, totals), eta)
    assert_allclose(point.scores(counts, totals).T, expected[:, 1:], atol=1e-9)
    expected = jacobian(lambda values: at(values).scores(counts, totals)[:, 0], eta)
    assert_allclose(
        row_information(Block(None, counts, totals), point)[0], -expected[:, 1:], atol=1e-9
    )


def test_a_held_direction_reaches_the_covariance():
    """VGAM, with one slope of x for both equations."""
    analysis = mn.multinom("y ~ x + z", load("rows"))._analysis
    parameters, basis = analysis.fit.parameters, analysis.fit.solution.basis
    held = basis.working_contrasts(parameters.contrasts(np.array([[0, 1, 0, 0, -1, 0]]))).T
    found = MaximumLikelihood().fit(analysis.likelihood(), basis, fixed=held / np.linalg.norm(held))
    error = np.sqrt(found.covariance.variances(parameters.gradient)[1])
    assert_allclose(
        [found.coef[1, 1], error, -2 * found.llf], [0.3602774, 0.1170813, 199.8679], 2e-6
    )
