"""Wide data on choices."""

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import multinomial as mn
from support import load, refused

TRIPS = load("travel")
MODES = list(TRIPS["mode"].cat.categories)


def wide(pattern="{}.{}", names=MODES):
    found = TRIPS[TRIPS.chosen == 1].set_index("trip")[["mode", "income"]]
    found["mode"] = found["mode"].cat.rename_categories(names)
    for attribute in ("cost", "wait"):
        for mode, name in zip(MODES, names, strict=True):
            own = TRIPS[TRIPS["mode"] == mode].set_index("trip")[attribute]
            found[pattern.format(attribute, str(name).lower())] = own
    return found


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("{}.{}", MODES),
        ("{}_{}", ["Car", "Air", "pool", "car_pool"]),
        ("{1}_{0}", ["car", "air", "car_pool", "bus"]),
        ("{}{}", [1, 2, 11, 12]),
    ],
)
def test_it_gives_the_long_data_back(pattern, names):
    found = mn.to_long(wide(pattern, names).assign(bus_pass=1), "mode", case="trip")
    expected = TRIPS.sort_values(["trip", "mode"], ignore_index=True).astype({"chosen": bool})
    expected["mode"] = expected["mode"].cat.rename_categories(names)
    assert list(found) == ["trip", "mode", "chosen", "cost", "wait", "income", "bus_pass"]
    assert_frame_equal(found.iloc[:, :-1], expected[list(found)[:-1]], check_dtype=False)


def test_a_missing_choice_loses_its_case_and_a_missing_attribute_its_row():
    data = wide("{}{}", [1, 2, 3, 4]).astype({"mode": float, "cost2": float})
    data.loc[1, "mode"] = data.loc[2, "cost2"] = None
    fit = mn.choice("chosen ~ cost", mn.to_long(data, "mode"), case="case", alternative="mode")
    rest = TRIPS.query("trip > 1 and not (trip == 2 and mode == @MODES[1])")
    expected = mn.choice("chosen ~ cost", rest, case="trip", alternative="mode")
    assert_series_equal(fit.params, expected.params, check_index=False)
    assert fit.classes == [1, 2, 3, 4]


@pytest.mark.parametrize(("pattern", "names"), [("{1}_{0}", MODES), ("{}{}", [1, 2, 3, 4])])
def test_an_alternative_that_nobody_chose_must_be_listed(pattern, names):
    data = wide(pattern, names)[lambda d: d["mode"] != names[3]]
    with refused("nobody chose"):
        mn.to_long(data, "mode")
    assert len(mn.to_long(data, "mode", alternatives=names)) == 4 * len(data)


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (wide().drop(columns="wait.car"), {}, "wait has no column for car"),
        (wide().assign(mode=lambda d: d["mode"].cat.codes), {}, "No columns are named after"),
        (wide().assign(cost_bus=1), {}, "name the same thing"),
        (wide().assign(cost=1), {}, "two columns named 'cost'"),
        (wide(), {"case": "income"}, "income repeats"),
        (wide(), {"alternatives": ["car", "bus"]}, "alternatives= lacks"),
        (wide().rename(columns={"mode": "way"}), {}, "Unknown column"),
        (pd.concat([wide(), wide().income], axis=1), {}, "several columns"),
    ],
)
def test_refusals(data, options, words):
    with refused(words):
        mn.to_long(data, "mode", **options)
