"""Functions of several fits, against one fit to their stacked rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import multinomial as mn
from support import jacobian, load, load_dependent, quiet_fit, reference, refused, simulate

R = reference("stacked")
ROWS = load_dependent("rows")
PLAIN = {"cov_type": "linearized"}
SURVEY = PLAIN | {"sampling_weights": "w", "cluster": "psu", "strata": "stratum"}


def gap(small, large, term="x"):
    return mn.estimate(lambda a, b: b[term] - a[term], small, large)


def nested(data=ROWS, subsets=(None, None), outcome="two", **options):
    return [
        mn.multinom(f"{outcome} ~ {terms}", data, subset=subset, **options)
        for terms, subset in zip(("x", "x + z"), subsets, strict=True)
    ]


def assert_matches(found, case, rtol=1e-6):
    assert_allclose(found.estimate, R[case]["estimate"], rtol=1e-6)
    assert_allclose(found.std_error, R[case]["std_error"], rtol=rtol)


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("rows", {}),
        ("clusters", {"cluster": "psu", "cov_type": "CR1"}),
        ("weights", PLAIN | {"sampling_weights": "w"}),
        ("survey", SURVEY),
        ("finite", SURVEY | {"fpc": 10}),
        ("domains", SURVEY | {"subsets": ("z > -0.5", "z < 0.5")}),
        ("frequencies", {"weights": "w"}),
        ("overlapping", {"subsets": (ROWS.index < 90, ROWS.index >= 30)}),
        (
            "shared_clusters",
            PLAIN | {"cluster": "psu", "subsets": (ROWS.index < 50, ROWS.index >= 50)},
        ),
    ],
)
def test_against_a_stacked_fit(case, options):
    assert_matches(gap(*nested(**options)), case)


def test_overlapping_frames_are_paired_by_their_index():
    small = mn.multinom("two ~ x", ROWS[:90])
    large = mn.multinom("two ~ x + z", ROWS[30:].sample(frac=1, random_state=0).assign(more=1))
    assert_matches(gap(small, large), "overlapping")


def test_counts_are_as_many_observations():
    data = ROWS.assign(no=ROWS.w * (ROWS.two == "no"), yes=ROWS.w * (ROWS.two == "yes"))
    fits = nested(data, outcome="cbind(no, yes)", cov_type="nonrobust")
    assert_matches(gap(*fits), "frequencies")


def test_replicate_weights():
    weights = {f"r{psu}": ROWS.w * (ROWS.psu != psu) * 12 / 11 for psu in range(1, 13)}
    design = {"sampling_weights": "w", "replicate_weights": list(weights), "replicate_type": "JK1"}
    found = gap(*nested(ROWS.assign(**weights), **design))
    assert_matches(found, "replicates")
    assert found.df.item() == 11


def test_imputations():
    copies = [ROWS.assign(z=ROWS.z + np.sin(m * (ROWS.index + 1)) / 2) for m in (1, 2, 3)]
    small, large = nested(copies, cluster="psu", **PLAIN)
    assert_matches(gap(small, large), "imputations")
    with refused("imputed fit with one that isn't"):
        gap(mn.multinom("two ~ x", ROWS, cluster="psu", **PLAIN), large)


@pytest.mark.parametrize(
    ("case", "options"), [("choice", {}), ("choice_clusters", PLAIN | {"cluster": "site"})]
)
def test_choices(case, options):
    trips = load("travel").assign(site=lambda d: d.trip % 30)
    fits = (
        mn.choice(f"chosen ~ {terms}", trips, case="trip", **options)
        for terms in ("cost", "cost + wait")
    )
    assert_matches(gap(*fits, "cost"), case)


def test_random_intercepts_against_each_groups_own_likelihood():
    generator, site = np.random.default_rng(1), np.arange(30).repeat(10)
    x, z = generator.normal(size=(2, 300))
    y = x + z + generator.normal(size=30)[site] + generator.logistic(size=300) > 0
    data = pd.DataFrame({"y": y, "x": x, "z": z, "site": site})
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    fits, influences = [], []
    for terms in (["x"], ["x", "z"]):
        formula = f"y ~ {' + '.join(terms)} + (1 | site)"
        fits.append(fit := mn.multinom(formula, data, points=25, cov_type="nonrobust"))

        def by_group(theta, terms=terms):
            linear = (theta[0] + data[terms].to_numpy() @ theta[1:-1])[:, None] + theta[-1] * nodes
            own = special.expit(np.where(y, 1, -1)[:, None] * linear)
            return np.log(own.reshape(30, 10, -1).prod(axis=1) @ weights)

        top = np.append(fit.params, np.sqrt(fit.cov_re))
        bending = jacobian(lambda t, own=by_group: jacobian(own, t).sum(axis=0), top, 1e-3)
        influences.append(np.linalg.solve(-bending, jacobian(by_group, top).T)[1])
    expected = np.sqrt(((influences[1] - influences[0]) ** 2).sum() * 30 / 29)
    assert_allclose(gap(*fits).std_error, expected, rtol=1e-4)


@pytest.mark.parametrize("options", [{}, {"sampling_weights": "w"}], ids=str)
def test_separate_samples_add_their_variances(options):
    fits = [mn.multinom("y ~ x", simulate(n, seed=n), **options) for n in (100, 200)]
    one, other = (fit.tidy().query("term == 'x'") for fit in fits)
    found, variances = gap(*fits), one.std_error**2 + other.std_error**2
    assert_allclose(found.std_error**2, variances)
    parts = one.std_error**4 / one.df + other.std_error**4 / other.df
    assert_allclose(1 / found.df, parts / variances**2)  # Welch (1947)


def test_each_fit_keeps_its_own_correction_for_few_clusters():
    small, large = nested(cluster="psu")
    found, own = mn.estimate(lambda a, b: b["x"], small, large), large.tidy().iloc[1]
    assert_allclose([found.std_error.item(), found.df.item()], [own.std_error, own.df])


def test_a_fit_is_no_different_from_itself():
    fit = mn.multinom("y ~ x", ROWS)
    found = gap(fit, fit)
    assert (found[["estimate", "std_error"]] == 0).all(axis=None) and found.p_value.isna().all()


def test_stored_fits_need_their_data(tmp_path):
    subsets = ROWS.index < 50, ROWS.index >= 50
    small, large = nested(subsets=subsets, cluster="psu", **PLAIN)
    small.save(path := tmp_path / "fit.json")
    pickled = pickle.loads(pickle.dumps(small))
    for stored in (mn.load(path, ROWS), pickled.with_data(ROWS)):
        assert_matches(gap(stored, large), "shared_clusters")
    for stored in (mn.load(path), pickled):
        with refused("stored fit"):
            gap(stored, large)


def test_clusters_that_lost_their_labels_in_a_pickle_are_refused():
    subsets = ROWS.index < 60, ROWS.index >= 55
    small, large = nested(subsets=subsets, cluster=100 * ROWS.psu.to_numpy())
    with refused("lost their labels"):
        gap(pickle.loads(pickle.dumps(small)).with_data(ROWS), large)


@pytest.mark.parametrize(
    "other", [{}, {"cluster": "stratum"}, {"cluster": "psu", "weights": "w"}], ids=str
)
def test_fits_to_the_same_rows_need_the_same_design(other):
    with refused("same cases, clusters"):
        gap(mn.multinom("two ~ x", ROWS, cluster="psu"), quiet_fit("two ~ x", ROWS, **other))


def test_other_rows_of_the_same_clusters_need_them_too():
    clustered = mn.multinom("two ~ x", ROWS[:60], cluster="psu")
    with refused("same cases, clusters"):
        gap(clustered, mn.multinom("two ~ x", ROWS[60:]))


def test_choices_are_matched_by_their_rows_as_well_as_their_cases():
    def fit(data):
        return mn.choice("chosen ~ cost", data, case="trip")

    trips = load("travel")
    with refused("same cases"):
        gap(fit(trips), fit(trips.assign(trip=trips.trip + 1000)), "cost")
    first, last = fit(trips[:400]), fit(trips[400:])
    assert_allclose(gap(first, last, "cost").std_error, np.hypot(first.bse, last.bse))
