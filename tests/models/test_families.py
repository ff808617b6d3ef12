"""A family's derivatives, against numerical ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from multinomial.models.likelihood import row_information
from multinomial.models.links import LINKS
from multinomial.models.ordinal import Continuation, Cumulative, SeparateThresholds
from multinomial.models.softmax import SOFTMAX
from multinomial.numerics.rows import Block
from support import jacobian

FAMILIES = [
    SOFTMAX,
    *(
        kind(link)
        for kind in (Cumulative, Continuation, SeparateThresholds)
        for link in LINKS.values()
    ),
]


@pytest.mark.parametrize("family", FAMILIES)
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
