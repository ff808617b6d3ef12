import re
from html.parser import HTMLParser

import lxml.html
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from wcwidth import wcswidth

import multinomial as mn
from multinomial.output.numbers import decimal_text, p_text
from multinomial.output.r_summary import r_format, r_summary
from support import quiet_fit, reference, simulate, with_empty_cell


def test_the_text_has_each_equation_with_its_numbers():
    fit = mn.multinom("y ~ x + g", simulate(), baseline="B")
    text = str(fit.summary())
    assert re.findall(r"^(\w vs \w) ", text, re.MULTILINE) == ["A vs B", "C vs B"]
    rows = [line.split() for line in text.splitlines() if line.startswith("  ")]
    expected = fit.tidy()[["estimate", "std_error", "conf_low", "conf_high"]]
    assert_allclose([[float(row[i]) for i in (1, 2, 5, 6)] for row in rows], expected, atol=5e-5)


@pytest.mark.parametrize("alpha", [0.05, 0.2])
def test_the_odds_ratio_has_its_own_interval_under_its_own_heading(alpha):
    fit = mn.multinom("party ~ age + education + income", mn.datasets.load("election"))
    lines = str(fit.summary(alpha=alpha)).splitlines()
    start = re.search(r"-+ odds ratio", next(x for x in lines if "odds ratio" in x)).start()
    shown = [list(map(float, line[start:].split())) for line in lines if line.startswith("  ")]
    reach = stats.norm.isf(alpha / 2) * fit.bse.to_numpy().T.reshape(-1, 1) * [0, -1, 1]
    assert_allclose(shown, np.exp(fit.params.to_numpy().T.reshape(-1, 1) + reach), atol=5e-4)
    assert max(map(len, str(fit.summary()).splitlines())) <= 100


def test_html_groups_the_columns_as_the_text_does():
    page = lxml.html.fromstring(mn.multinom("y ~ x", simulate()).summary().as_html())
    groups, headers, row = page.findall(".//table")[1][:3]
    over = [cell.text_content() for cell in groups for _ in range(int(cell.get("colspan", 1)))]
    assert over == ["", *["coefficient"] * 6, *["odds ratio"] * 3]
    assert [cell.text for cell in headers[-3:]] == ["OR", "[0.025", "0.975]"]
    assert len(row) == len(over) and all("nowrap" in cell.get("style") for cell in row)


def test_thresholds_and_probits_have_no_odds_ratios():
    logit, probit = (
        str(mn.ordinal("y ~ x", simulate(), order=list("ABC"), link=link).summary())
        for link in ("logit", "probit")
    )
    sizes = [len(line.split()) for line in logit.splitlines() if line.startswith("  ")]
    assert sizes == [10, 7, 7] and "odds ratio" not in probit


def test_chinese_labels_line_up():
    data = simulate().replace({"A": "山鸢尾", "B": "变色鸢尾", "a": "低", "b": "中等"})
    fit = mn.multinom(
        "品种 ~ 花萼长度 + g",
        data.rename(columns={"y": "品种", "x": "花萼长度"}),
        baseline="山鸢尾",
    )
    assert len({wcswidth(line) for line in str(fit.summary()).splitlines()[1:]}) == 1


@pytest.mark.parametrize("style", ["default", "r"])
def test_labels_stay_text_in_html(style):
    tags, words = [], []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), words.append
    data = with_empty_cell().replace({"C": "<script>", "c": "<img>&amp;"})
    parser.feed(quiet_fit("y ~ g", data).summary(style=style)._repr_html_())
    assert not {"script", "img"} & set(tags)
    assert "<script>" in "".join(words) and "<img>&amp;" in "".join(words)


def test_no_style_prints_a_number_for_a_separated_coefficient():
    fit = quiet_fit("y ~ x + g", with_empty_cell())
    assert re.search(r"^  gc +not estimable$", str(fit.summary()), re.MULTILINE)
    assert re.search(r"^C .* NA\n(?s:.*)^C .* Inf$", str(fit.summary(style="r")), re.MULTILINE)


def test_small_and_large_numbers_keep_their_digits():
    texts = [decimal_text(value, 4, 3) for value in (1.5, -0.00001234, 0.001234, 123456789.0, 0.0)]
    assert texts == ["1.5000", "-1.23e-05", "0.00123", "1.23e+08", "0.0000"]
    assert [p_text(p) for p in (0.0, 0.0009, 0.05)] == ["<0.001", "<0.001", "0.050"]


def test_columns_are_formatted_as_in_r():
    for case in reference("number_formats"):
        assert r_format(case["values"]) == case["text"]


def test_matrices_wrap_as_in_r():
    for case in reference("matrix_layouts"):
        frame = pd.DataFrame(case["values"], case["rows"], case["columns"])
        lines = str(r_summary("", frame, frame, False, 0, 0, [])).splitlines()
        assert lines[4 : lines.index("Std. Errors:") - 1] == case["printed"]
