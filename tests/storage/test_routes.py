"""A fit is the same by every route: live, updated, given its data again, pooled or stored."""

import inspect
import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from storage.common import pickled, saved

import multinomial as mn
from support import quietly, refused, simulate

SURVEY = {"sampling_weights": "w", "cluster": "psu", "strata": "stratum"}
DESIGNS = {
    "independent": {},
    "weights": {"weights": "w"},
    "clusters": {"cluster": "psu"},
    "sampling weights": {"sampling_weights": "w"},
    "strata": {"sampling_weights": "w", "strata": "stratum", "fpc": "rows"},
    "survey": SURVEY,
    "fpc": SURVEY | {"fpc": "clusters"},
    "jackknife": SURVEY | {"cov_type": "jackknife"},
    "bootstrap": {"strata": "stratum", "cov_type": "bootstrap", "replications": 20},
    "replicates": {"sampling_weights": "w", "replicate_weights": r"r\d", "replicate_type": "JK1"},
}
FORMULA, SUBSET = "y ~ x + h", "inside == 1"


def sample(seed):
    """The subset leaves out a whole stratum and some whole clusters, and so does a subgroup."""
    data = simulate(700, seed=seed)
    gone = np.random.default_rng(seed).choice(25, 4, replace=False)
    data = data.assign(
        psu="psu " + data.site.astype(str),
        stratum="stratum " + (data.site // 5).astype(str),
        inside=1 * ((data.site // 5 != seed % 5) & ~data.site.isin(gone) & (data.z > 1.5)),
        x=data.x.mask(data.index % 23 == 0),
        g=data.g.mask(data.site % 4 == 0, "a").replace("c", "b"),
        clusters=20 + data.site // 5,
        rows=1000 + data.site // 5,
    )
    return data.assign(**{f"r{at}": data.w * (data.site % 9 != at) * 9 / 8 for at in range(9)})


def refits(fit, learns):
    """The figures of the analyses that fit again."""
    frames = [
        fit.update(". ~ . - h").tidy(),
        fit.update(". ~ . + z + scale(z):h" if learns else ". ~ . + z").tidy(),
        mn.subgroups(fit, "x", ["h", "g"]),
        mn.crude_models(fit)["x"].tidy(),
        fit.margins(),
    ]
    return pd.concat(frames)[["estimate", "std_error", "df"]].to_numpy()


@pytest.mark.parametrize(("seed", "design"), list(enumerate(DESIGNS)))
@pytest.mark.parametrize("imputed", [False, True])
def test_every_route_gives_the_same_refits(seed, design, imputed, tmp_path):
    frame, options = sample(seed), DESIGNS[design] | {"subset": SUBSET}
    copies = [frame, frame.assign(x=frame.x + 0.3 * (frame.index % 7 == 0))]
    data = copies if imputed else frame
    fitted = [each[(each.inside == 1) & each.x.notna()] for each in copies]
    with quietly():
        live = mn.multinom(FORMULA, data, **options)
        routes = {
            "updated": live.update(),
            "updated with data": live.update(data=data),
            "with_data": live.with_data(data),
            "saved": saved(live, tmp_path, data=data),
            "pickled": pickled(live).with_data(data),
            "stored twice": saved(pickled(live.update(data=data)), tmp_path, data=data),
            "its model": live.model.fit(cov_type=live.cov_type, **replications(options)),
        }
        if imputed:
            routes["pooled"] = mn.pool([mn.multinom(FORMULA, each, **options) for each in copies])
            routes["pooled and saved"] = saved(routes["pooled"], tmp_path, data=data)
        expected = refits(live, learns=True)
        for route, fit in routes.items():
            assert_allclose(refits(fit, learns=True), expected, 1e-7, err_msg=route)
        alone = saved(live, tmp_path, data=fitted if imputed else fitted[0])
        assert_allclose(refits(alone, learns=False), refits(live, learns=False), 1e-7)
        found, wanted = (mn.subgroups(each, "x", "h") for each in (pickled(live), live))
        assert_allclose(found[["std_error", "df"]], wanted[["std_error", "df"]], 1e-7)


def replications(options):
    return {name: options[name] for name in options.keys() & {"replications"}}


def test_a_subgroup_of_a_survey_is_the_fit_to_that_subpopulation():
    people = mn.datasets.load("nhanes")
    design = {"sampling_weights": "wt", "cluster": "SDMVPSU", "strata": "SDMVSTRA"}
    subset = "Age >= 60 & Race1 == 'Mexican'"
    fit = mn.multinom("Depressed ~ Poverty + Gender", people, subset=subset, **design)
    found = mn.subgroups(fit.update(data=people), "Poverty", "Gender")
    for level, rows in found.groupby("level"):
        within = f"{subset} & Gender == '{level}'"
        alone = mn.multinom("Depressed ~ Poverty", people, subset=within, **design).tidy()
        assert_allclose(rows[["std_error", "df"]], alone[["std_error", "df"]][1::2])


def test_a_stored_imputation_cannot_learn_from_its_fitted_rows_alone():
    frame = sample(0)
    fit = pickled(mn.multinom(FORMULA, [frame, frame], subset=SUBSET))
    with refused("all the rows"):
        fit.imputations[0].update(". ~ . + scale(x):h")


def test_a_stored_survey_does_not_count_new_clusters_in_its_fitted_rows():
    frame = sample(0)
    model = pickled(mn.multinom(FORMULA, frame, subset=SUBSET, sampling_weights="w")).model
    with refused("all its rows"):
        model.fit(cov_kwds={"groups": "h"})


def test_groups_keep_their_labels_when_only_the_fitted_rows_are_given(tmp_path):
    frame = sample(1).dropna().assign(two=lambda d: d.y == "A")
    fit = mn.multinom("two ~ x + (1 | psu)", frame, subset=SUBSET)
    found = saved(fit, tmp_path, data=frame[frame.inside == 1]).random_effects
    pd.testing.assert_frame_equal(found, fit.random_effects)


def test_single_precision_survives_a_text_file(tmp_path):
    data = simulate().astype({"x": "float32"})
    fit, again = mn.multinom("y ~ x + z", data), pd.read_csv(io.StringIO(data.to_csv()))
    assert_allclose(saved(fit, tmp_path, data=again).margins().estimate, fit.margins().estimate)
    with refused("'x' differ"):
        saved(fit, tmp_path, data=again.assign(x=again.x.round(4)))


@pytest.mark.parametrize(
    "fit",
    [
        lambda d: mn.ordinal("y ~ x + g", d, order=["B", "A", "C"], nominal="x", kind="adjacent"),
        lambda d: mn.multinom("y ~ x + g", d, constraints="B:x = C:x"),
        lambda d: mn.multinom("y ~ x + (1 | site)", d, re_covariance="shared"),
    ],
)
def test_a_fits_model_is_that_model(fit, tmp_path):
    first = fit(simulate())
    for model in (first.model, pickled(first.model), saved(first.model, tmp_path, data=simulate())):
        pd.testing.assert_frame_equal(model.fit().tidy(), first.tidy())


def test_what_a_fit_lacks_is_no_attribute(tmp_path):
    fit = mn.multinom("y ~ x", simulate())
    assert not hasattr(fit, "cov_re")
    for each in (fit, saved(fit, tmp_path), saved(fit, tmp_path).model):
        assert dict(inspect.getmembers(each))["save"]
    with refused("no random intercept"):
        _ = fit.cov_re


def test_a_single_precision_function_may_differ_in_its_last_digit(tmp_path):
    def squashed(z):
        return np.tanh(np.asarray(z, np.float32) / 9)

    fit = mn.multinom("y ~ squashed(z)", data := simulate())
    elsewhere = {"squashed": lambda z: np.nextafter(squashed(z), np.float32(9))}
    assert_allclose(saved(fit, tmp_path, functions=elsewhere).predict(data), fit.predict(), 1e-5)
    with refused("doesn't return"):
        saved(fit, tmp_path, functions={"squashed": lambda z: squashed(z) * np.float32(1.001)})
