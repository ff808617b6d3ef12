import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import multinomial as mn

FORMULA = "party ~ age + log(income) + education"


def described(fit, *arguments, **options):
    frame = mn.table_one(fit, *arguments, **options).to_frame()
    return {(path[-1] or path[0]): column.to_dict() for path, column in frame.items()}


def test_it_describes_the_fitted_rows_as_pandas_does(voters):
    data = voters.assign(age=voters.age.mask(voters.index % 7 == 0))
    found = described(mn.multinom(FORMULA, data), median="income", digits=3)
    rows = data.dropna()
    groups = {
        f"{label} (n = {len(own)})": own for label, own in rows.groupby("party", observed=True)
    }
    groups = {f"Overall (N = {len(rows)})": rows, **groups}
    assert list(found) == list(groups)
    for heading, own in groups.items():
        column = found[heading]
        assert column["age, mean (SD)", ""] == f"{own.age.mean():.3f} ({own.age.std():.3f})"
        quartiles = "{:.3f} ({:.3f}, {:.3f})".format(*own.income.quantile([0.5, 0.25, 0.75]))
        assert column["income, median (Q1, Q3)", ""] == quartiles
        for level, count in own.education.value_counts().items():
            assert column["education, n (%)", level] == f"{count} ({100 * count / len(own):.1f})"


def test_the_overall_column_is_not_left_alone_in_a_panel(party):
    first, second = mn.table_one(party, median="income").to_text(90).split("\n\n")
    assert "Overall" in first and "Democrat" in first and "Republican" in second


def test_frequency_weights_count_as_repeated_rows(voters):
    data = voters.head(60).assign(noise=np.random.default_rng(0).normal(size=60))
    weighted = mn.multinom("party ~ noise", data, weights="tv_news")
    repeated = mn.multinom("party ~ noise", data.loc[data.index.repeat(data.tv_news)])
    options = {"variables": ["age", "noise", "vote"], "median": "noise", "digits": 6}
    assert described(weighted, **options) == described(repeated, **options)


def test_sampling_weights_leave_the_counts_alone(voters):
    fit = mn.multinom(FORMULA, voters, sampling_weights="age")
    own = voters[voters.party == "Republican"]
    column = described(fit, median="age", digits=4)[f"Republican (n = {len(own)})"]
    degree = own.education == "degree"
    share = 100 * np.average(degree, weights=own.age)
    assert column["education, n (%)", "degree"] == f"{degree.sum()} ({share:.1f})"
    mean = np.average(own.income, weights=own.age)
    variance = np.average((own.income - mean) ** 2, weights=own.age) * len(own) / (len(own) - 1)
    assert column["income, mean (SD)", ""] == f"{mean:.4f} ({variance**0.5:.4f})"
    quartiles = np.quantile(own.age.repeat(own.age), [0.5, 0.25, 0.75], method="inverted_cdf")
    assert column["age, median (Q1, Q3)", ""] == "{:.4f} ({:.4f}, {:.4f})".format(*quartiles)


def test_other_columns_may_have_missing_values(voters):
    gaps = voters.index < 100
    data = voters.assign(vote=voters.vote.mask(gaps), income=voters.income.mask(gaps))
    fit = mn.multinom("party ~ age", data)
    column = described(fit, ["vote", "income", "tv_news"], categorical="tv_news")[
        "Overall (N = 944)"
    ]
    dole = (data.vote == "Dole").sum()
    assert column["vote, n (%)", "Dole"] == f"{dole} ({100 * dole / 844:.1f})"
    assert column["vote, n (%)", "Missing, n"] == column["income, mean (SD)", "Missing, n"] == "100"
    assert column["income, mean (SD)", ""] == f"{data.income.mean():.1f} ({data.income.std():.1f})"
    assert column["tv_news, n (%)", "7"].startswith(f"{(data.tv_news == 7).sum()} (")


def test_a_number_that_the_model_takes_as_a_factor_is_counted(voters):
    fit = mn.multinom("party ~ factor(tv_news)", voters)
    column = described(fit, level_labels={"tv_news": {0: "Never"}})["Overall (N = 944)"]
    assert column["tv_news, n (%)", "Never"].startswith(f"{(voters.tv_news == 0).sum()} (")


def test_a_count_matrix_is_described_by_its_counts(voters):
    wide = pd.crosstab(voters.age, voters.vote).reset_index()
    expected = described(mn.multinom("vote ~ age", voters))
    assert described(mn.multinom("cbind(Clinton, Dole) ~ age", wide)) == expected


def test_dask_gives_the_same_table_but_no_median(voters):
    fit = mn.multinom(FORMULA, dd.from_pandas(voters, npartitions=2))
    assert described(fit) == described(mn.multinom(FORMULA, voters))
    with pytest.raises(mn.MultinomialError, match="median is not available for a Dask"):
        mn.table_one(fit, median="age")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variables": "agee"}, "Unknown column"),
        ({"median": "education"}, "no median"),
        ({"categorical": "tv_news"}, "Unknown variable of the table"),
        ({"variables": []}, "no variable"),
        ({"cluster": "age"}, "its own rows and design"),
        ({"by": "(fitted)"}, "left out no rows"),
    ],
)
def test_bad_options_are_refused(party, options, message):
    with pytest.raises(mn.MultinomialError, match=message):
        mn.table_one(party, **options)


def test_a_survey_has_the_same_quartiles_whether_or_not_its_weights_are_whole():
    data = pd.DataFrame({"y": list("abbaabba"), "x": range(1, 9), "w": 50})
    fit = mn.multinom("y ~ x", data, sampling_weights="w")
    # R's quantile(1:8, type = 1), which inverts the distribution function.
    assert mn.table_one(fit, median="x").to_frame().iloc[0, 0] == "4.0 (2.0, 6.0)"


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, lambda d: dd.from_pandas(d, 2)])
def test_a_frame_is_described_as_its_fit_is(voters, convert):
    options = {"sampling_weights": "income", "subset": "age > 30"}
    found = described(convert(voters), ["age", "education"], by="party", **options)
    assert found == described(mn.multinom("party ~ age + education", voters, **options))


def test_the_first_argument_may_be_named_fit(party):
    assert mn.table_one(fit=party).to_text() == mn.table_one(party).to_text()


def test_a_frame_shows_all_but_its_design_and_uses_its_labels(voters):
    data = voters[["age", "vote", "tv_news", "income"]]
    data.attrs["labels"] = {"age": "Age", "vote": "Vote"}
    frame = mn.table_one(data, by="vote", weights="tv_news").to_frame()
    assert [label for label, _ in frame.index] == ["Age, mean (SD)", "income, mean (SD)"]
    assert frame.columns[-1][0] == "Vote"


def test_a_subset_may_use_the_callers_names(voters):
    least = 60
    found = mn.table_one(voters, "age", subset="age > least").to_text()
    assert f"(N = {(voters.age > least).sum()})" in found


def test_the_groups_or_the_overall_column_can_be_left_out(party):
    whole = mn.table_one(party).to_frame().to_numpy()
    assert (mn.table_one(party, by=False).to_frame().to_numpy() == whole[:, :1]).all()
    assert (mn.table_one(party, overall=False).to_frame().to_numpy() == whole[:, 1:]).all()


def test_rows_with_no_group_are_counted_in_a_note(voters):
    data = voters.assign(vote=voters.vote.mask(voters.index < 44))
    for given in (data, mn.multinom("party ~ age", data)):
        assert described(given, "age", by="vote") == described(data.dropna(), "age", by="vote")
        text = " ".join(mn.table_one(given, "age", by="vote").to_text().split())
        assert "Not shown, because vote is missing: 44 observations." in text


def test_a_zero_one_number_is_counted_unless_it_is_continuous(voters):
    data = voters.assign(old=1 * (voters.age > 64))
    count, heading = data.old.sum(), "Overall (N = 944)"
    cell = f"{count} ({100 * count / 944:.1f})"
    assert described(data, "old")[heading] == {("old, n (%)", ""): cell}
    labelled = described(data, "old", level_labels={"old": {1: "Yes"}})
    assert labelled[heading] == {("old: Yes, n (%)", ""): cell}
    averaged = described(data, "old", continuous="old")[heading]
    assert averaged == {("old, mean (SD)", ""): f"{data.old.mean():.2f} ({data.old.std():.2f})"}


def test_imputed_quartiles_are_the_means_of_each_copys(voters):
    copies = [voters.head(10).assign(age=voters.age + shift) for shift in (0, 30)]
    assert described(copies, "age", median="age") == described(
        voters.head(10).assign(age=voters.age + 15), "age", median="age"
    )


def test_rows_left_out_without_a_weight_are_counted_in_a_note(voters):
    data = voters.assign(age=voters.age.mask(voters.index < 50), w=np.r_[np.nan, 0, np.ones(942)])
    fit = mn.multinom("party ~ age", data, sampling_weights="w")
    assert list(described(fit, by="(fitted)"))[1:] == ["Included (n = 894)", "Left out (n = 48)"]
    assert "stratum: 2 rows." in " ".join(mn.table_one(fit, by="(fitted)").to_text().split())


def test_a_fit_without_its_other_rows_cannot_show_them(voters, tmp_path):
    data = voters.assign(age=voters.age.mask(voters.index < 50))
    fit = mn.multinom("party ~ age + income", data)
    fit.save(tmp_path / "fit.json")
    loaded = mn.load(tmp_path / "fit.json", data=data)
    for other in (fit.update(". ~ . - age"), pickle.loads(pickle.dumps(fit)), loaded):
        with pytest.raises(mn.MultinomialError, match="no longer has"):
            mn.table_one(other, by="(fitted)")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "votes"}, "Unknown column in by"),
        ({"by": ["vote", "party"]}, "one column"),
        ({"by": "age"}, "too many for by="),
        ({"by": "(fitted)"}, "needs a fit"),
        ({"p_values": True}, "name a column in by="),
        ({"smd": True, "by": "vote", "subset": 'vote == "Dole"'}, "vote has only 'Dole'"),
        ({"p_values": "yes"}, "True or False"),
        ({"weights": np.full(944, 0.5)}, "sampling_weights"),
        ({"baseline": "Dole"}, "takes no baseline"),
        ({"stratum": "vote"}, "strata"),
        ({"continuous": "vote"}, "vote is a factor"),
    ],
)
def test_bad_options_for_a_frame_are_refused(voters, options, message):
    with pytest.raises(mn.MultinomialError, match=message):
        mn.table_one(voters, **options)
