"""Subsamples, blocks, merged rows and sparse columns may change the speed and nothing else."""

import _thread
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info

import multinomial as mn
from multinomial import progress
from multinomial.data import recipe
from multinomial.families import likelihood
from multinomial.families.softmax import Softmax
from multinomial.formula import design
from multinomial.numerics import columns
from support import assert_same_fit, flat_params, plain_information, quiet_fit, simulate


@pytest.fixture
def plain_fit(monkeypatch):
    def fit(*arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr(likelihood.Likelihood, "thinned", lambda self: self)
            patch.setattr(likelihood.Likelihood, "patience", 0)
            patch.setattr(recipe, "_COLLAPSE_FROM_ROWS", np.inf)
            patch.setattr(design, "_SPARSE_FROM", np.inf)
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


def test_an_interrupt_stops_the_threads_and_restores_blas(monkeypatch):
    data, before, threads = tall("clean"), threadpool_info(), threading.active_count()
    original, once = Softmax.log_likelihoods, threading.Lock()

    def interrupting(*arguments):
        if once.acquire(blocking=False):
            _thread.interrupt_main()
        return original(*arguments)

    monkeypatch.setattr(Softmax, "log_likelihoods", interrupting)
    with pytest.raises(KeyboardInterrupt):
        mn.multinom("y ~ x + z + g", data)
    assert threadpool_info() == before and threading.active_count() == threads


@pytest.mark.parametrize(("show", "shown"), [(True, True), (None, False), (False, False)])
def test_the_bar_shows_only_to_someone_watching(show, shown, monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    mn.multinom("y ~ x + g", simulate(), progress=show).step()
    captured = capsys.readouterr()
    assert ("Fitting" in captured.err, "Searching" in captured.err, captured.out) == (
        shown,
        shown,
        "",
    )


@pytest.mark.parametrize("formula", ["y ~ town * t", "y ~ 0 + town + t"])
def test_a_large_factor_keeps_its_digits_beside_a_far_origin(formula):
    data = simulate(4000, 2).assign(town=lambda d: "t" + (d.index % 45).astype(str))
    near, far = (
        mn.multinom(formula, data.assign(t=data.site + origin)) for origin in (0, 20200115)
    )
    assert_allclose(far.bse.iloc[-1], near.bse.iloc[-1], rtol=1e-6)
