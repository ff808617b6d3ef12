import dask.dataframe as dd
import numpy as np
import pandas as pd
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
