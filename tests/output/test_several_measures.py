"""Tables of several measures at once, and of frames that have lost their `attrs`."""

import io

import pandas as pd
import pytest

import multinomial as mn
from support import load

VOTERS = load("election").assign(news=lambda d: 1 * (d.tv_news > 3))
FIT = mn.multinom("party ~ age * education + vote + news", VOTERS)
ORDINAL = mn.ordinal("identity ~ age + education", VOTERS)
EDUCATION = {"education": ["high school", "some college", "degree"]}
TITLES = ["Probability (95% CI)", "Difference (95% CI)", "RR (95% CI)"]


def measures(fit, at, **options):
    asked = [{}, {"compare": "reference"}, {"compare": "reference", "measure": "ratio"}]
    return [fit.margins(at, **each, **options) for each in asked]


def text(row):
    return f"{row.estimate:z.4f} ({row.conf_low:z.4f}, {row.conf_high:z.4f})"


def cells(given, **options):
    return mn.table(given, digits=4, p_values=False, **options).to_frame()


def through_csv(frame):
    return pd.read_csv(io.StringIO(frame.to_csv(index=False)))


FORMS = {
    "list": lambda frames: cells(frames),
    "dict": lambda frames: cells(dict(zip("ABC", frames, strict=True))).droplevel(1, axis=1),
    "concat": lambda frames: cells(pd.concat(frames)),
    "csv": lambda frames: cells(through_csv(pd.concat(frames))),
}
CASES = {
    "a factor": (FIT, EDUCATION, {}),
    "a 0/1 number": (FIT, {"news": [0, 1]}, {}),
    "a number": (FIT, {"age": [30, 50.5, 70]}, {}),
    "by groups": (FIT, EDUCATION, {"by": "vote"}),
    "ordinal": (ORDINAL, EDUCATION, {}),
    "cumulative": (ORDINAL, EDUCATION, {"outcomes": "cumulative"}),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("case", CASES)
def test_risks_differences_and_ratios_share_their_rows(case, form):
    fit, at, options = CASES[case]
    [(name, levels)] = at.items()
    frames = measures(fit, at, **options)
    found = FORMS[form](frames)
    groups = 1 + ("by" in options)
    assert len(found) == groups * (1 + len(levels))
    for frame, title in zip(frames, TITLES, strict=True):
        for row in frame.itertuples():
            group = f"{name} (vote = {row.vote})" if "by" in options else name
            level = row.level if "contrast" in frame else getattr(row, name)
            level = level if isinstance(level, str) else f"{level:g}"
            assert found.loc[(group, level), (row.outcome, title)] == text(row)
            if "contrast" in frame:
                assert found.loc[(group, str(levels[0])), (row.outcome, title)] == "Reference"


def test_a_note_of_some_frames_says_which():
    frames = [FIT.margins(EDUCATION), FIT.margins(EDUCATION, compare="reference", adjust="holm")]
    assert "For the differences: p-values are adjusted" in " ".join(str(mn.table(frames)).split())
    assert "对于差值：P值经Holm法校正" in "".join(str(mn.table(frames, language="zh")).split())


def test_several_variables():
    one, other = measures(FIT, EDUCATION), measures(FIT, {"news": [0, 1]})
    assert cells(one + other).equals(pd.concat([cells(one), cells(other)]))


def test_the_risks_of_a_saturated_model_are_those_of_the_counts():
    table = mn.table(measures(mn.multinom("party ~ education", VOTERS), EDUCATION), percent=True)
    share = 100 * pd.crosstab(VOTERS.education, VOTERS.party, normalize="index").Republican
    low, high = share["high school"], share["degree"]
    row = table.to_frame().loc[("education", "degree"), "Republican"]
    found = [cell.split()[0] for title, cell in row.items() if title != "p"]
    assert found == [f"{high:.1f}", f"{high - low:.1f}", f"{high / low:.2f}"]


def test_effects_over_their_second_differences():
    effects, second = (
        FIT.marginal_effects("age", by="education", change=10, compare=each)
        for each in (None, "reference")
    )
    found = cells([effects, second])["Democrat", "AME (95% CI)"]["age (+10)"]
    rows = pd.concat([effects, second]).query("outcome == 'Democrat'")
    assert found.tolist()[1:] == list(map(text, rows.itertuples()))
    assert list(found.index[3:5]) == [
        "education = degree",
        "education: some college vs high school",
    ]
    assert "difference of their effects" in " ".join(str(mn.table([effects, second])).split())


@pytest.mark.parametrize(
    "frame",
    [
        FIT.margins(by="education", alpha=0.1),
        FIT.margins(EDUCATION, compare="pairwise", measure="ratio"),
        mn.multinom("party ~ age", VOTERS, baseline="Republican").tidy(exponentiate=True),
    ],
)
def test_a_table_survives_a_csv_and_a_merge(frame):
    merged = frame.merge(frame[["outcome"]].drop_duplicates())
    for other in (through_csv(frame), merged):
        assert cells(other).equals(cells(frame))


def test_functions_of_estimates():
    def functions(m):
        return {"Effect": m.marginal_effects("news"), "Twice": 2 * m.marginal_effects("news")}

    frame = mn.estimate(functions, FIT)
    found = cells(frame)
    for row in frame.itertuples():
        assert found[row.outcome, "Estimate (95% CI)"][row.term, "news, 1 vs 0"] == text(row)
    ratio = mn.estimate(lambda m: m.margins({"news": 1}) / m.margins({"news": 0}), FIT, scale="log")
    assert cells(ratio)["Democrat", "Ratio (95% CI)"].tolist() == [text(ratio.iloc[0])]


def test_an_ordinal_frame_is_headed_as_its_fit():
    fit = mn.ordinal("education ~ age + vote", VOTERS, nominal="~ vote")
    named = {"level_labels": {"education": {"degree": "BA"}}}
    found, whole = cells(fit.tidy(), **named), cells(fit, kind="coef", uncertainty="ci", **named)
    heading = "≥ BA vs ≤ some college"
    assert found[heading].loc["vote"].iloc[-1].item() == whole[heading].loc["vote"].iloc[-1].item()
    assert found[heading].loc["Thresholds"].equals(whole[heading].loc["Thresholds"])
    assert "Thresholds" not in cells(fit.odds_ratios()).index
    assert list(cells(ORDINAL.tidy()).columns.unique(0)) == ["All thresholds"]


def test_a_choice_frame_names_its_baseline_once():
    fit = mn.choice("chosen ~ cost | income", load("travel"), case="trip", alternative="mode")
    wanted = [f"{each} vs {fit.baseline}" for each in fit.classes if each != fit.baseline]
    for frame in (fit.tidy(), fit.odds_ratios(), fit.odds_ratio_curve("income", values=[10, 50])):
        assert list(cells(frame).columns.unique(0))[-3:] == wanted


def test_functions_of_coefficients_are_labelled_by_level():
    for function in (lambda m: m["education"], lambda m: {"Twice": 2 * m["education"]}):
        shown = mn.table(mn.estimate(function, FIT)).to_text(200)
        assert "degree vs high school" in shown and "educationdegree" not in shown


def test_a_change_of_one_sd_is_in_the_reader_s_language():
    effects = FIT.marginal_effects("age", by="education", change="sd")
    assert "age, +1 SD (16.4)" in str(mn.table(effects))
    assert "+1 个标准差（16.4）" in str(mn.table(effects, language="zh"))


def test_subgroups_are_not_said_to_be_adjusted_for_what_defines_them():
    fit = mn.multinom("party ~ age + education + income", VOTERS)
    assert "Adjusted for income." in mn.table(mn.subgroups(fit, "age", "education")).to_text(500)
