"""The C kernel against the NumPy code, in each instruction set that this machine has.

`.ci/run` also runs this file with the kernel built under sanitizers.
"""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from multinomial.models.by_class import ByClass, kernel_sums
from multinomial.models.predictor import Predictor
from multinomial.models.softmax import SOFTMAX
from multinomial.numerics.columns import Columns
from multinomial.numerics.rows import REMOVED, Block

kernel = pytest.importorskip("_multinomial_kernel")
pytestmark = pytest.mark.parametrize("lanes", [n for n in (2, 4, 8) if n <= kernel.LANES])


def problem(n_rows, width, n_classes, n_sets=1, extras=False):
    generator = np.random.default_rng([n_rows, width, n_classes])
    counts = generator.poisson(0.5, (n_classes, n_rows)) * 1.5
    counts[0] += counts.sum(axis=0) == 0
    offset = np.where((counts == 0) & (generator.random(counts.shape) < 0.2), REMOVED, 0.3 * counts)
    factors = generator.poisson(1, (n_sets, n_rows)) * 0.7
    x = Columns(generator.normal(size=(width, n_rows)))
    block = Block(x, counts, counts.sum(axis=0), *([offset, factors] if extras else []))
    return block, generator.normal(size=(n_sets, (n_classes - 1) * width))


def assert_same_sums(block, coefs, lanes, curvature=True):
    found = kernel_sums(block, coefs, curvature, lanes)
    predictor = ByClass.unlabelled(len(block.counts), block.x.width)
    reference = Predictor.sums(predictor, block, SOFTMAX, coefs, curvature)
    for ours, expected in zip(found, reference, strict=True):
        assert_allclose(ours, expected, 1e-12, 1e-13 * (np.abs(expected).max() + 1))


@pytest.mark.parametrize("n_rows", [0, 1, 7, 127, 128, 129, 255, 256, 257, 1001])
def test_odd_sizes(lanes, n_rows):
    for width, n_classes, extras in itertools.product(
        [1, 2, 3, 4, 5, 13], [2, 3, 4, 5, 6, 11], [0, 1]
    ):
        block, coefs = problem(n_rows, width, n_classes, 1 + 2 * (width % 2), extras)
        assert_same_sums(block, coefs, lanes, curvature=True)
        assert_same_sums(block, coefs, lanes, curvature=False)


@pytest.mark.parametrize("scale", [0, 1e-300, 30, 700, 1e6, 1e290])
def test_extreme_coefficients(lanes, scale):
    block, coefs = problem(300, 4, 4, 2)
    assert_same_sums(block, coefs * scale, lanes)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1.7e308])
def test_an_overflow_is_not_hidden_and_spoils_no_other_set(lanes, bad):
    block, coefs = problem(130, 3, 3, 2)
    alone = kernel_sums(block, coefs[1:], True, lanes)
    coefs[0, 1] = bad
    found = kernel_sums(block, coefs, True, lanes)
    assert np.isnan(found.value[0]) and np.isnan(found.worst[0])
    for ours, expected in zip(found, alone, strict=True):
        assert_array_equal(ours[1:], expected)


def test_exp_and_log_are_right_to_the_last_digits(lanes):
    """One row of class 0 has the gradient -p and the value -log(1 + exp(eta))."""
    etas = np.concatenate([-np.geomspace(1e-12, 707, 3000), np.linspace(-3, 0, 1001)])
    block = Block(Columns(np.ones((1, 1))), np.array([[1.0], [0.0]]), np.ones(1))
    found, powers = (
        kernel_sums(block, etas[:, None], False, lanes),
        np.array([*map(math.exp, etas)]),
    )
    assert_allclose(-found.gradient[:, 0], powers / (1 + powers), rtol=1e-15)
    assert_allclose(-found.value, np.log1p(powers), rtol=0, atol=4e-16)
    for n_classes in (3, 7, 64, 1000):
        block = Block(block.x, np.eye(n_classes, 1), np.ones(1))
        value = kernel_sums(block, np.zeros((1, n_classes - 1)), False, lanes).value
        assert_allclose(value, -math.log(n_classes), rtol=4e-16)


def test_sums_repeat_exactly_wherever_the_rows_lie(lanes):
    block, coefs = problem(1001, 5, 3)
    moved = np.empty(block.x.dense.size + 1)[1:].reshape(block.x.dense.shape)
    moved[:] = block.x.dense
    other = Block(Columns(moved), np.asfortranarray(block.counts), block.totals)
    for a, b in zip(
        *(kernel_sums(each, coefs, True, lanes) for each in (block, other)), strict=True
    ):
        assert_array_equal(a, b)


def test_calls_at_the_same_time_share_nothing(lanes):
    problems = [problem(3000, width, 4) for width in range(1, 9)] * 8
    with ThreadPoolExecutor(4) as pool:
        together = pool.map(lambda each: kernel_sums(*each, True, lanes).information, problems)
        for found, each in zip(together, problems, strict=True):
            assert_array_equal(found, kernel_sums(*each, True, lanes).information)


def test_wrong_arrays_are_refused(lanes):
    block, coefs = problem(10, 2, 3, extras=True)
    outputs = [np.empty((1, 3)), np.empty((1, 4)), np.empty((1, 3, 2, 2))]
    good = [block.x.dense, block.counts, block.totals, block.offset, block.factors, coefs, *outputs]
    kernel.sums(*good, lanes)
    for at, array in enumerate(good):
        for bad in (array[..., :-1].copy(), array.astype("f4"), array.repeat(2, -1)[..., ::2], 1):
            with pytest.raises((ValueError, TypeError)):
                kernel.sums(*good[:at], bad, *good[at + 1 :], lanes)
    with pytest.raises(ValueError, match="lanes"):
        kernel.sums(*good, 16)
