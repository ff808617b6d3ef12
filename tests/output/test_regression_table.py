import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import multinomial as mn

INDEPENDENT, REPUBLICAN = "Independent vs Democrat", "Republican vs Democrat"
OR, COEF = "OR (95% CI)", "Coef. (SE)"


def cells(fit, *arguments, **options):
    frame = mn.table(fit, *arguments, **options).to_frame()
    return {path: column.to_dict() for path, column in frame.items()}


def notes(fit, *arguments, **options):
    return " ".join(str(mn.table(fit, *arguments, **options)).split())


def interval(row, decimals=2):
    return "{:.{d}f} ({:.{d}f}, {:.{d}f})".format(
        *row[["estimate", "conf_low", "conf_high"]], d=decimals
    )


def ratio(fit, outcome, term, decimals=2, **options):
    return interval(fit.odds_ratios(**options).loc[outcome, term], decimals)


def test_levels_are_grouped_under_their_variable(party):
    column = cells(party, "rrr", drop=["age", "ideology"])[REPUBLICAN, "RRR (95% CI)"]
    assert list(column.items()) == [
        (("income", ""), ratio(party, "Republican", "income")),
        (("education", ""), ""),
        (("education", "high school"), "Reference"),
        (("education", "some college"), ratio(party, "Republican", "educationsome college")),
        (("education", "degree"), ratio(party, "Republican", "educationdegree")),
    ]


@pytest.mark.parametrize(
    "term", ['relevel(education, "some college")', 'C(education, Treatment("some college"))']
)
def test_the_reference_row_follows_the_coding(voters, term):
    fit = mn.multinom(f"party ~ {term}", voters)
    column = cells(fit)[REPUBLICAN, OR]
    counts = pd.crosstab(voters.education, voters.party)
    odds = counts["Republican"] / counts["Democrat"]
    assert column["education", "some college"] == "Reference"
    for level in ("high school", "degree"):
        assert column["education", level].startswith(f"{odds[level] / odds['some college']:.2f} (")


def test_each_row_of_an_interaction_has_its_own_coefficient(voters):
    fit = mn.multinom("party ~ education * ideology + age * ideology", voters)
    column = cells(fit, digits=6)[INDEPENDENT, OR]
    for a in ("some college", "degree"):
        for b in ("liberal", "conservative"):
            expected = ratio(fit, "Independent", f"education{a}:ideology{b}", 6)
            assert column["education × ideology", f"{a} × {b}"] == expected
    assert column["ideology × age", "moderate"] == "Reference"
    assert column["ideology × age", "liberal"] == ratio(
        fit, "Independent", "ideologyliberal:age", 6
    )
    assert "at zero or their reference level" in notes(fit)


@pytest.mark.parametrize(
    ("term", "row", "suffix"),
    [
        ("C(education, sum)", ("education (vs mean of levels)", "some college"), "2"),
        ('C(education, Sum("high school"))', ("education (vs mean of levels)", "degree"), "2"),
        ("ordered(education)", ("education", "Quadratic trend"), ".Q"),
        ("C(education, helmert)", ("education", "Contrast 2"), "2"),
        ("ns(age, 3)", ("age (spline)", "Term 2"), "2"),
    ],
)
def test_other_codings_have_no_reference_row(voters, term, row, suffix):
    fit = mn.multinom(f"party ~ {term}", voters)
    column = cells(fit, digits=4)[REPUBLICAN, OR]
    assert column[row] == ratio(fit, "Republican", term + suffix, 4)
    assert "Reference" not in column.values()


def test_without_an_intercept_a_factor_is_said_to_show_odds(voters):
    fit = mn.multinom("party ~ 0 + education", voters)
    row = ("education (no reference level)", "high school")
    assert cells(fit)[REPUBLICAN, OR][row] == ratio(fit, "Republican", "educationhigh school")
    assert "has odds in its rows" in notes(fit)


def test_a_label_never_hides_a_transform(voters):
    fit = mn.multinom("party ~ log(income) + age + I(age^2) + factor(tv_news > 3)", voters)
    labels = {"income": "Income ($)", "age": "Age", "I(age^2)": "Age squared", "vote": "Unused"}
    shown = mn.table(fit, labels=labels).to_frame().index.unique("variable")
    assert list(shown) == ["log(Income ($))", "Age", "Age squared", "tv_news > 3"]


def test_order_keep_and_the_note_of_what_is_hidden(party):
    table = mn.table(party, "coef", keep=["age", "ideology"], order="ideology")
    assert list(table.to_frame().index.unique("variable")) == ["ideology", "age", "Intercept"]
    assert "Also adjusted for income and education." in notes(party, keep=["age", "ideology"])


def test_separated_and_aliased_cells_say_so(empty_cell):
    with pytest.warns(mn.MultinomialWarning):
        fit = empty_cell.update(". ~ . + I(2 * age)")
    found = cells(fit)
    assert found[INDEPENDENT, OR]["education", "degree"] == "Not estimable†"
    assert found[INDEPENDENT, "p"]["education", "degree"] == ""
    assert found[REPUBLICAN, OR]["education", "degree"] == ratio(
        fit, "Republican", "educationdegree"
    )
    assert found[REPUBLICAN, OR]["2 × age", ""] == "Not estimable‡"
    assert "Independent never occurs with education = degree" in notes(fit)
    assert "‡ Collinear" in notes(fit)
    assert "†" not in notes(fit, keep="age")


def test_nnet_does_not_print_where_its_optimiser_stopped(empty_cell):
    with pytest.warns(mn.SeparationWarning):
        fit = empty_cell.update(method="nnet")
    assert cells(fit, "coef")[INDEPENDENT, COEF]["education", "degree"] == "Not estimable†"


def test_profile_intervals_bound_a_separated_cell_on_one_side(empty_cell):
    column = cells(empty_cell, uncertainty="profile", digits=4)[INDEPENDENT, OR]
    high = empty_cell.odds_ratios(method="profile").conf_high["Independent", "educationdegree"]
    assert column["education", "degree"] == f"Not estimable† (0.0000, {high:.4f})"
    assert column["age", ""] == ratio(empty_cell, "Independent", "age", 4, method="profile")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "firth"}, "Firth's penalised likelihood"),
        ({"method": "nnet"}, "R's nnet"),
        ({"cov_type": "HC1"}, "Standard errors: robust (HC1)"),
        ({"cluster": "age"}, "Standard errors: clustered (BRL, 71 clusters)"),
        ({"cluster": "age", "cov_type": "CR2"}, "Standard errors: clustered (CR2, 71 clusters)"),
        ({"sampling_weights": "age"}, "Pseudo-log-likelihood"),
        ({"weights": "age"}, "N = 44,409"),
        ({"baseline": "Independent"}, "Baseline: Independent"),
        ({"subset": "party != 'Independent'"}, "N = 705"),
    ],
)
def test_every_kind_of_fit_shows_its_own_numbers(voters, options, words):
    fit = mn.multinom("party ~ income + education", voters, **options)
    found = cells(fit, alpha=0.1, overall_p=True)
    expected = ratio(fit, "Republican", "educationdegree", alpha=0.1)
    assert found[f"Republican vs {fit.baseline}", "OR (90% CI)"]["education", "degree"] == expected
    p = fit.anova().p_value["education"]
    assert found["Overall p", ""]["education", ""] == ("<0.001" if p < 0.001 else f"{p:.3f}")
    assert words in notes(fit, details=True)
    assert ("AIC" in notes(fit, details=True)) == (not np.isnan(fit.aic))


def test_ridge_has_estimates_only(voters):
    fit = mn.multinom("party ~ education", voters, ridge=5)
    found = cells(fit)
    assert list(found) == [(INDEPENDENT, "OR"), (REPUBLICAN, "OR")]
    expected = np.exp(fit.params.loc["educationdegree", "Republican"])
    assert found[REPUBLICAN, "OR"]["education", "degree"] == f"{expected:.2f}"
    assert "Ridge penalty 5" in notes(fit)
    for option in ({"p_values": True}, {"stars": True}, {"overall_p": True}, {"alpha": 0.1}):
        with pytest.raises(mn.MultinomialError, match="penalised"):
            mn.table(fit, **option)


def test_counts_agree_for_rows_weights_a_count_matrix_and_dask(voters):
    wide = pd.crosstab(voters.education, voters.party)
    long = wide.stack().rename("n").reset_index()
    fits = [
        mn.multinom("party ~ education", voters),
        mn.multinom("party ~ education", long, weights="n"),
        mn.multinom("cbind(Democrat, Independent, Republican) ~ education", wide.reset_index()),
        mn.multinom("party ~ education", dd.from_pandas(voters, npartitions=2)),
    ]
    first, *others = (cells(fit, counts=True, overall_p=True) for fit in fits)
    assert others == [first] * 3
    for label, counts in wide.items():
        column = first["Observations", f"{label} (n = {counts.sum()})"]
        assert [column["education", level] for level in wide.index] == list(map(str, counts))


def test_a_contrast_gets_no_count_of_a_level_with_its_number(voters):
    fit = mn.multinom("vote ~ C(tv_news, helmert)", voters)
    assert set(cells(fit, counts=True)["Observations", "Dole (n = 393)"].values()) == {""}


def test_a_model_from_arrays(voters):
    fit = mn.MultinomialLogit(voters.party, voters[["income"]].assign(one=1.0).iloc[:, ::-1]).fit()
    column = cells(fit, intercept=True, overall_p=True, labels={"income": "Pay"})[REPUBLICAN, OR]
    assert column == {
        ("Pay", ""): ratio(fit, "Republican", "income"),
        ("Intercept", ""): ratio(fit, "Republican", "one"),
    }
    with pytest.raises(mn.MultinomialError, match="formula"):
        mn.crude_models(fit)


def test_marginal_effects_cover_every_class(voters):
    fit = mn.multinom('party ~ log(income) + relevel(ideology, "liberal") + I(age > 50)', voters)
    found = cells(fit, "effects", digits=8)
    for _, row in fit.marginal_effects().iterrows():
        level = "" if row.contrast == "slope" else row.contrast.split(" vs ")[0]
        level = {"TRUE": "Yes"}.get(level, level)
        name = "age > 50" if row.term == "age" else row.term
        assert found[row.outcome, "AME (95% CI)"][name, level] == interval(row, 8)
    assert found["Democrat", "AME (95% CI)"]["ideology", "liberal"] == "Reference"


def test_an_effect_at_the_boundary_has_no_interval(empty_cell):
    cell = cells(empty_cell, "effects")["Independent", "AME (95% CI)"]["education", "degree"]
    effects = empty_cell.marginal_effects("education").set_index(["outcome", "contrast"])
    assert cell == f"{effects.estimate['Independent', 'degree vs high school']:.3f}§"
    assert "§ No standard error" in notes(empty_cell, "effects")


def test_models_with_other_baselines_or_classes_get_their_own_headings(party, voters):
    other, binary = party.relevel("Republican"), mn.multinom("vote ~ income", voters)
    fits = {"A": party, "B": other, "C": binary}
    found = cells(fits, p_values=False, digits=4)
    assert {path[:2]: column["income", ""] for path, column in found.items()} == {
        (f"{outcome} vs {fit.baseline}", name): ratio(fit, outcome, "income", 4)
        for name, fit in fits.items()
        for outcome in fit.params
    }
    said = notes(fits, details=True)
    assert "A and B: Outcome: party." in said and " B: Baseline: Republican." in said


def test_rows_are_shared_only_where_they_mean_the_same(voters):
    terms = {"A": "education", "B": 'relevel(education, "degree")', "C": "C(education, sum)"}
    found = cells({name: mn.multinom(f"party ~ {term}", voters) for name, term in terms.items()})
    a, b, c = (found[REPUBLICAN, name, OR] for name in terms)
    assert a["education", "high school"] == b["education", "degree"] == "Reference"
    assert c["education", "high school"] == a["education (vs mean of levels)", "high school"] == ""


def test_models_on_other_rows_get_their_own_counts(voters):
    everyone = mn.multinom("party ~ education", voters)
    old = mn.multinom("party ~ education", voters, subset="age > 50")
    found = cells({"All": everyone, "Old": old}, counts=True)
    rows = voters[(voters.age > 50) & (voters.party == "Democrat")]
    column = found["Observations", "Old", f"Democrat (n = {len(rows)})"]
    assert column["education", "degree"] == str((rows.education == "degree").sum())


def test_crude_models_keep_the_rows_and_the_options(voters):
    data = voters.assign(income=voters.income.mask(voters.index % 5 == 0))
    options = {"baseline": "Republican", "cluster": "tv_news"}
    fit = mn.multinom("party ~ age + I(age^2) + income * education", data, **options)
    crude = mn.crude_models(fit)
    assert {name: each.model.formula for name, each in crude.items()} == {
        "age": "party ~ age + I(age^2)",
        "income": "party ~ income",
        "education": "party ~ education",
    }
    alone = mn.multinom("party ~ education", data.dropna(), **options)
    pd.testing.assert_frame_equal(crude["education"].tidy(), alone.tidy())
    column = cells({"Crude": crude, "Adjusted": fit})["Democrat vs Republican", "Crude", OR]
    assert column["education", "degree"] == ratio(alone, "Democrat", "educationdegree")
    assert column["income × education", "degree"] == ""
    assert "Left out for missing values: 189 rows." in notes(crude, details=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "odds"}, "Unknown kind"),
        ({"uncertainty": "se"}, "log scale"),
        ({"kind": "coef", "alpha": 0.1}, "level of intervals"),
        ({"kind": "effects", "overall_p": True}, "about coefficients"),
        ({"labels": {"agee": "Age"}}, "Did you mean 'age'"),
        ({"labels": {"education": {"degree": "BA"}}}, "level_labels"),
        ({"level_labels": {"education": {"PhD": "x"}}}, "Unknown level of education"),
        ({"level_labels": {"party": {"Independent": "Democrat"}}}, "same label"),
        ({"keep": "sex"}, "Unknown variable in keep"),
        ({"keep": "age", "drop": "age"}, "no variable left"),
        ({"digits": 0}, "digits"),
        ({"stars": [5]}, "stars"),
        ({"counts": "yes"}, "True or False"),
        ({"caption": 3}, "caption"),
    ],
)
def test_bad_options_are_refused(party, options, message):
    with pytest.raises(mn.MultinomialError, match=message):
        mn.table(party, **options)


def test_only_fits_are_accepted(party):
    for given in ([party], {}, {"A": party.params}, party.model, {1: party, "1": party}):
        with pytest.raises(mn.MultinomialError):
            mn.table(given)


def test_a_survey_table_says_that_its_counts_are_unweighted(voters):
    fit = mn.multinom("party ~ education", voters, sampling_weights="income")
    assert "are unweighted" in notes(fit, counts=True)
    assert "are unweighted" not in notes(fit)
