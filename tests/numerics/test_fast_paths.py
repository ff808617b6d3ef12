"""Subsamples, blocks, merged rows and sparse columns may change the speed and nothing else."""

import _thread
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info

import multinomial as mn
from multinomial.data import recipe
from multinomial.formula import design
from multinomial.models import likelihood
from multinomial.models.by_class import ByClass
from multinomial.numerics import columns, threads
from support import assert_same_fit, flat_params, plain_information, quiet_fit, simulate


@pytest.fixture
def plain_fit(monkeypatch):
    def fit(*arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr(likelihood.Likelihood, "thinned", lambda self: self)
            patch.setattr(likelihood.Likelihood, "patience", 0)
            patch.setattr(recipe, "_COLLAPSE_FROM_ROWS", np.inf)
            patch.setattr(design, "SPARSE_FROM", np.inf)
            return quiet_fit(*arguments, **options)

    return fit


def tall(kind):
    data = simulate(70_000, 4)
    rare = [11, 20_000, 33_333, 50_001, 69_999]
    if kind == "rare level":
        data.loc[rare, "g"], data.loc[rare, "y"] = "d", list("ABCDA")
    elif kind == "rare class":
        data.loc[rare, "y"], data.loc[rare, "g"] = "E", list("abcab")
        data.loc[rare, "h"] = list("uvuvu")
    elif kind == "empty cell":
        data = data[(data.g != "c") | (data.y != "C")]
    elif kind in ("separated class", "one row overlaps"):
        data.loc[data.x + data.z > 5, "y"] = "E"
        if kind == "one row overlaps":
            data.loc[(data.x + data.z - 4.9).abs().idxmin(), "y"] = "E"
    return data.sort_values("y") if kind == "sorted" else data


@pytest.mark.parametrize(
    "kind",
    [
        "clean",
        "sorted",
        "rare level",
        "rare class",
        "empty cell",
        "separated class",
        "one row overlaps",
    ],
)
def test_tall_data(kind, plain_fit):
    data = tall(kind)
    fit = quiet_fit("y ~ x + z + g + h", data)
    assert_same_fit(fit, plain_fit("y ~ x + z + g + h", data), rtol=1e-6)
    assert (fit.separation is not None) == (kind in ("empty cell", "separated class"))


@pytest.mark.parametrize(
    "options", [{}, {"weights": "w"}, {"cov_type": "HC0"}, {"cluster": "site"}], ids=str
)
def test_merged_rows(options, plain_fit):
    data = simulate(20_000)
    data.loc[::7, "g"] = None
    fit, plain = (run("y ~ g * h + site", data, **options) for run in (quiet_fit, plain_fit))
    assert fit._analysis.sample.chunks().sum(lambda chunk: chunk.table.n_rows) == 150
    assert_same_fit(fit, plain)
    assert len(fit.predict()) == data.g.notna().sum()


@pytest.mark.parametrize(
    "formula",
    ["y ~ x + town + z", "y ~ 0 + town + x", "y ~ h + town:x", "y ~ town + I(town == 't3') + x"],
)
@pytest.mark.parametrize("options", [{}, {"cluster": "site"}, {"ridge": 1.0}], ids=str)
def test_sparse_columns(formula, options, plain_fit):
    data = simulate(1500)
    data["town"] = "t" + (data.index % 60).astype(str)
    data = data[(data.town != "t7") | (data.y != "B")]
    fit, plain = quiet_fit(formula, data, **options), plain_fit(formula, data, **options)
    assert any(term.is_sparse for term in fit._analysis.sample.design.terms)
    assert_same_fit(fit, plain, rtol=1e-6)
    pd.testing.assert_frame_equal(fit.marginal_effects("x"), plain.marginal_effects("x"))


@pytest.mark.parametrize(("width", "n_weights"), [(1, 30), (6, 30), (7, 30), (7, 2)])
def test_both_gram_kernels(width, n_weights):
    generator = np.random.default_rng(0)
    x, weights = generator.normal(size=(width, 20_001)), generator.uniform(size=(n_weights, 20_001))
    expected = np.einsum("en,pn,qn->epq", weights, x, x)
    assert_allclose(columns.Columns(x).grams(weights), expected, rtol=1e-9)


def test_many_classes_against_the_textbook_information():
    fit = mn.multinom("y ~ x + z + h", simulate(1500, 9))
    expected = np.linalg.inv(plain_information(fit.model.exog, flat_params(fit)))
    assert_allclose(fit.cov_params(), expected, rtol=1e-6, atol=1e-10)


def test_fits_on_several_threads_repeat_exactly_and_restore_blas():
    data, before = tall("clean"), threadpool_info()
    alone = mn.multinom("y ~ x + z + g", data)
    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(lambda _: mn.multinom("y ~ x + z + g", data), range(4)))
    assert all(fit.params.equals(alone.params) and fit.bse.equals(alone.bse) for fit in fits)
    assert threadpool_info() == before


def test_an_interrupt_stops_the_threads_and_restores_blas(monkeypatch, request):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    data, before, threads = tall("clean"), threadpool_info(), threading.active_count()
    original, once = ByClass.sums, threading.Lock()

    def interrupting(*arguments):
        if once.acquire(blocking=False):
            _thread.interrupt_main()
        return original(*arguments)

    monkeypatch.setattr(ByClass, "sums", interrupting)
    with pytest.raises(KeyboardInterrupt):
        mn.multinom("y ~ x + z + g", data)
    assert threadpool_info() == before and threading.active_count() == threads


@pytest.mark.parametrize("formula", ["y ~ town * t", "y ~ 0 + town + t"])
def test_a_large_factor_keeps_its_digits_beside_a_far_origin(formula):
    data = simulate(4000, 2).assign(town=lambda d: "t" + (d.index % 45).astype(str))
    near, far = (
        mn.multinom(formula, data.assign(t=data.site + origin)) for origin in (0, 20200115)
    )
    assert_allclose(far.bse.iloc[-1], near.bse.iloc[-1], rtol=1e-6)


def test_a_limit_that_is_each_threads_own_reaches_every_thread(monkeypatch):
    """MKL's limit is of that kind."""
    own = threading.local()

    class Limit:
        def __init__(self, limits):
            self.before, own.threads = getattr(own, "threads", 3), limits

        def restore_original_limits(self, *_):
            own.threads = self.before

        __enter__, __exit__ = lambda self: self, restore_original_limits

    blas = SimpleNamespace(limit=Limit, lib_controllers=[SimpleNamespace(num_threads=3)])
    monkeypatch.setattr(threads, "_blas", lambda: blas)
    assert set(threads.in_order(lambda _: own.threads, range(50))) == {1}
    with threads.one_blas_thread():
        assert own.threads == 1
    assert own.threads == 3


def test_work_past_a_limit_is_refused_at_once():
    data = simulate(2000).assign(k=lambda d: d.index % 400, many=lambda d: d.index % 51)
    with pytest.raises(mn.MultinomialError, match="400,000 cells, and the limit is 100,000"):
        mn.multinom("y ~ x", data).margins(at={"x": np.arange(1000)}, by="k")
    with pytest.raises(mn.MultinomialError, match="up to 50 classes, and the outcome has 51"):
        mn.multinom("factor(many) ~ x", data).iia_test()


def test_a_large_ridge_fit_gives_its_effective_df_only_on_request():
    generator = np.random.default_rng(0)
    data = pd.DataFrame(generator.normal(size=(200, 60))).add_prefix("x")
    fit = mn.multinom("factor(y) ~ .", data.assign(y=np.arange(200) % 20), ridge=1)
    shown = str(fit.summary()) + str(mn.table(fit))
    assert "n_parameters" not in fit._analysis.statistics
    assert "AIC =" not in shown and "fit.effective_df" in shown
    information = plain_information(fit.model.exog, flat_params(fit))
    penalty = np.kron(np.eye(19) - 1 / 20, np.diag(1.0 * (np.arange(61) > 0)))
    assert_allclose(fit.effective_df, np.linalg.solve(information + penalty, information).trace())
