import pytest
from wcwidth import width

from multinomial.output.tables.cells import CellStyle, Entry
from multinomial.output.writers.latex import escaped
from multinomial.output.writers.layout import fold, pieces


@pytest.mark.parametrize(
    ("ratios", "numbers", "text"),
    [
        (True, (1.234, 0.987, 1.543), "1.23 (0.99, 1.54)"),
        (True, (0.1204, 0.0631, 0.229), "0.12 (0.06, 0.23)"),
        (True, (0.998, 0.992, 1.004), "1.00 (0.99, 1.00)"),
        (True, (0.02, 0.002, 0.2), "0.02 (<0.01, 0.20)"),
        (True, (1.000031, 1.000012, 1.00005), "1.00003 (1.00001, 1.00005)"),
        (True, (1.0001, 0.9997, 1.0005), "1.0001 (0.9997, 1.0005)"),
        (True, (0.9961, 0.9932, 0.999), "0.996 (0.993, 0.999)"),
        (True, (0.00031, 0.0000012, 0.081), "0.0003 (<0.0001, 0.0810)"),
        (True, (3e-9, 1e-12, 9e-6), "3.0e-09 (1.0e-12, 9.0e-06)"),
        (True, (3.14e9, 2500.0, float("inf")), "3.1e+09 (2500.00, inf)"),
        (False, (-0.00041, -0.25, 0.25), "0.00 (-0.25, 0.25)"),
        (False, (0.004, 0.001, 0.007), "0.004 (0.001, 0.007)"),
        (False, (4e-9, 1e-9, 7e-9), "4.0e-09 (1.0e-09, 7.0e-09)"),
        (False, (-1e-17, -0.25, 0.25), "0.00 (-0.25, 0.25)"),
    ],
)
def test_an_effect_keeps_its_digits(ratios, numbers, text):
    estimate, low, high = numbers
    assert CellStyle(ratios, True, 2, ()).estimate(Entry(estimate, 0.1, low, high, 0.5)) == text


def test_a_standard_error_or_a_lone_estimate_never_reads_as_nothing():
    style = CellStyle(False, False, 3, ())
    assert style.estimate(Entry(0.00031, 0.00012)) == "0.0003\n(0.0001)"
    assert style.estimate(Entry(0.00031, 0.12)) == "0.000\n(0.120)"
    assert style.estimate(Entry(0.00031)) == "0.0003"
    assert CellStyle(True, True, 2, ()).estimate(Entry(1.0004)) == "1.0004"


@pytest.mark.parametrize(("p", "stars"), [(0.1, ""), (0.05, "*"), (0.049, "**"), (0.0, "***")])
def test_a_star_needs_a_p_value_under_its_level(p, stars):
    style = CellStyle(False, False, 3, (0.1, 0.05, 0.01))
    assert style.estimate(Entry(-0.5, 0.25, p_value=p)) == f"-0.500{stars}\n(0.250)"


@pytest.mark.parametrize(
    "text", ["two  words here", "a_b" * 20, "x" * 50, "年龄（岁），GDP 增长" * 4]
)
def test_folding_keeps_to_the_width_and_loses_nothing(text):
    assert "".join(pieces(text)) == text
    assert max(map(width, fold(text, 18))) <= 18
    assert "".join(fold(text, 18)).replace(" ", "") == text.replace(" ", "")


def test_latex_sets_lone_symbols_as_mathematics():
    assert escaped("TNF-α ≥ 2") == r"TNF-{\ensuremath{\alpha}} {\ensuremath{\geq}} 2"
    assert escaped("ΔΔCt") == r"{\ensuremath{\Delta}}" * 2 + "Ct"


@pytest.mark.parametrize("text", ["η ηλικία", "Возраст", "年龄", "Hương", "Ħamrun"])
def test_latex_leaves_to_xelatex_what_pdflatex_would_get_wrong(text):
    assert escaped(text) == text
