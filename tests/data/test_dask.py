"""Dask frames give the in-memory fit, on the local scheduler and on a cluster."""

import os
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import multinomial as mn
from multinomial.data.sources.dask import DaskBlocks
from support import assert_same_fit, load, quiet_fit, refused, simulate, with_empty_cell

# Sorted, so that no partition has all the classes or levels.
DATA = (
    simulate(900)
    .assign(z=lambda d: d.z.mask(d.index % 13 == 0))
    .sort_values(["y", "g"], ignore_index=True)
)
FORMULA = "y ~ scale(x) * h + poly(z, 2) + g + factor(w)"


@pytest.fixture(scope="module")
def frame(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    for number, (start, stop) in enumerate([(0, 0), (0, 60), (60, 500), (500, 500), (500, 900)]):
        DATA[start:stop].to_parquet(folder / f"part.{number}.parquet", index=False)
    return dd.read_parquet(folder)


@pytest.mark.parametrize(
    "options",
    [
        {"weights": "w", "baseline": "C"},
        {"cov_type": "HC1", "subset": "y != 'A'"},
        {"sampling_weights": "w", "cluster": "site", "strata": "h"},
        {"method": "firth"},
        {"ridge": 2.0},
    ],
    ids=str,
)
def test_options(frame, options):
    assert_same_fit(
        *(mn.multinom("y ~ x + z + g", data, **options) for data in (frame, DATA)), rtol=1e-8
    )


@pytest.fixture
def passes(monkeypatch):
    """The number of partitions that each pass has read."""
    sizes, original = [], DaskBlocks.sum
    monkeypatch.setattr(
        DaskBlocks, "sum", lambda b, *f: sizes.append(len(b.partitions)) or original(b, *f)
    )
    return sizes


@pytest.mark.parametrize("kind", ["shuffled", "sorted", "first have no rows", "separated"])
def test_a_start_from_a_few_partitions(kind, passes):
    data = simulate(1600).assign(wanted=lambda d: d.index // 200 % 4 != 2)
    data = {"sorted": data.sort_values("y"), "separated": with_empty_cell(1600)}.get(kind, data)
    options = {"subset": "wanted"} if kind == "first have no rows" else {}
    frame = dd.from_pandas(data.reset_index(drop=True), npartitions=8)
    fits = (quiet_fit("y ~ x + g", each, **options) for each in (frame, data))
    assert_same_fit(*fits, rtol=1e-7)
    assert 2 in passes


@pytest.mark.parametrize(
    ("formula", "elsewhere"),
    [
        ("y ~ x + u", lambda d: 1e7 * d.z),
        ("y ~ x + I(u * (abs(u) > 9))", lambda d: 10 + d.z**2),
        ("y ~ 0 + x + I(1 + u * (abs(u) > 9))", lambda d: 10 + d.z**2),
    ],
    ids=["far wider", "no longer aliased", "no longer constant"],
)
def test_a_column_that_differs_outside_the_few_partitions(formula, elsewhere):
    data = simulate(1600)
    data["u"] = data.z.where(data.index // 200 % 4 == 2, elsewhere(data))
    ours, expected = (quiet_fit(formula, each) for each in (dd.from_pandas(data, 8), data))
    assert_same_fit(ours, expected, rtol=1e-7)
    assert ours.df_model == expected.df_model


@pytest.mark.parametrize("model", [mn.multinom, mn.ordinal])
def test_a_large_fit_takes_few_passes(model, passes):
    data = simulate(80_000).assign(y=lambda d: d.y.factorize()[0])
    ours, expected = (model("y ~ x + z", each) for each in (dd.from_pandas(data, 8), data))
    assert passes.count(8) <= 5  # the outcome alone, the counts, and three to fit
    np.testing.assert_allclose(ours.params, expected.params, rtol=1e-9)
    np.testing.assert_allclose(ours.bse, expected.bse, rtol=1e-7)
    assert ours.llf == pytest.approx(expected.llf, rel=1e-12)


def test_leverages_come_from_all_the_partitions():
    generator = np.random.default_rng(0)
    data = pd.DataFrame({"y": generator.integers(3, size=8000), "g": "common"})
    data = data.assign(s=np.sort(generator.normal(size=8000)), w=generator.uniform(1, 3, 8000))
    data.loc[2000:2059, ["g", "y"]] = [[f"rare{at // 6}", at % 3] for at in range(60)]
    frames = dd.from_pandas(data, 8), data
    ours, expected = (mn.multinom("y ~ g", each).anova() for each in frames)
    assert ours.attrs["test"] == expected.attrs["test"] == "Rao's score"
    ours, expected = (mn.multinom("y ~ s", each, sampling_weights="w").tidy() for each in frames)
    np.testing.assert_allclose(ours.df, expected.df, rtol=1e-6)


def test_partitions_whose_information_matches_by_design():
    def part(values, successes):
        cells = zip(values, successes, strict=True)
        return [(x, int(at < count)) for x, count in cells for at in range(100)]

    even, uneven = part([-1, 1] * 4, [50] * 8), part([-2, *[0] * 6, 2], [36, *[50] * 6, 64])
    data = pd.DataFrame((uneven * 2 + even + uneven) * 2, columns=["x", "y"])
    assert_same_fit(*(mn.multinom("y ~ x", d) for d in (dd.from_pandas(data, 8), data)), rtol=1e-7)


def test_a_start_from_a_narrow_slice_of_sorted_data_is_dropped():
    generator = np.random.default_rng(0)
    incomes = np.sort(generator.lognormal(10, 2, 4000))
    data = pd.DataFrame({"x": incomes, "y": pd.Categorical(generator.choice(list("abc"), 4000))})
    frames = dd.from_pandas(data, npartitions=8), data
    assert_same_fit(
        *(mn.multinom("y ~ x + I(x^2)", each, maxiter=10) for each in frames), rtol=1e-7
    )


def test_results(frame):
    fit, expected = (mn.multinom("y ~ x * g + cut(z, 2)", data) for data in (frame, DATA))
    fit = pickle.loads(pickle.dumps(fit))
    assert str(fit.summary()) == str(expected.summary())
    for result in ("anova", "marginal_effects", "pred_table", "vif"):
        pd.testing.assert_frame_equal(
            getattr(fit, result)(), getattr(expected, result)(), rtol=1e-8
        )
    pd.testing.assert_frame_equal(fit.margins(by="h"), expected.margins(by="h"))
    assert isinstance(fit.predict(), dd.DataFrame)
    assert_allclose(fit.predict().compute(), expected.predict())
    assert_allclose(expected.predict(frame).compute(), expected.predict(DATA))
    assert (
        fit.predict(frame, "class").compute().tolist() == expected.predict(DATA, "class").tolist()
    )


@pytest.mark.parametrize(
    ("formula", "data"), [("Species ~ .", load("iris")), ("y ~ x + g", with_empty_cell())]
)
def test_separation(formula, data):
    fit, expected = (
        quiet_fit(formula, dd.from_pandas(data, npartitions=3)),
        quiet_fit(formula, data),
    )
    assert fit.separation == expected.separation
    assert_same_fit(fit.relevel(fit.classes[-1]), expected.relevel(fit.classes[-1]), rtol=1e-8)


def test_a_categorized_frame(frame):
    fit = mn.multinom("y ~ x + g", frame.categorize())
    assert_allclose(fit.llf, mn.multinom("y ~ x + g", DATA).llf)


def test_refusals_name_what_would_collect_the_data(frame):
    def ranked(values):
        return values.rank()

    for formula, options, words in [
        ("y ~ ns(x, 3)", {}, r"ns\(x, 3\).*quantiles"),
        ("y ~ ranked(x)", {}, r"ranked\(x\).*other rows"),
        ("y ~ x", {"weights": np.ones(900)}, "name of one of its columns"),
        ("y ~ x", {"ridge": "cv"}, "not available for a Dask frame"),
        ("y ~ x", {"weights": "x"}, "negative values"),
    ]:
        with refused(words):
            mn.multinom(formula, frame, **options)
    fit = mn.multinom("y ~ ns(x, knots = 0)", frame)
    for collecting in (fit.residuals, fit.influence, fit.goodness_of_fit, lambda: fit.model.exog):
        with refused("not available for a Dask frame"):
            collecting()


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        Client(cluster) as connected,
    ):
        yield connected


def test_on_a_cluster(frame, client):
    fit, expected = (mn.multinom(FORMULA, data, cluster="site") for data in (frame, DATA))
    assert_same_fit(fit, expected, rtol=1e-8)
    assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > 50


@pytest.mark.parametrize(
    "design", [{"cov_type": "HC1"}, {"cluster": "site"}, {"sampling_weights": "w"}], ids=str
)
def test_averages_count_their_rows_on_a_cluster(frame, client, design):
    fits = [mn.multinom("y ~ x + g", data, **design) for data in (frame, DATA)]
    pd.testing.assert_frame_equal(*(fit.margins(by="g") for fit in fits), rtol=1e-6)
    pd.testing.assert_frame_equal(*(fit.marginal_effects("x") for fit in fits), rtol=1e-6)


def test_a_worker_is_lost_during_the_fit(frame, client, tmp_path):
    armed = tmp_path / "armed"

    def dies_once(partition):
        try:
            armed.unlink()
        except FileNotFoundError:
            return partition
        os._exit(1)

    model = mn.MultinomialLogit.from_formula(
        FORMULA, frame.map_partitions(dies_once, meta=frame._meta)
    )
    before = set(client.run(os.getpid).values())
    armed.touch()
    assert_same_fit(model.fit(), mn.multinom(FORMULA, DATA), rtol=1e-8)
    assert not armed.exists() and before - set(client.run(os.getpid).values())
