"""Telling rows of one table from separate samples."""

import numpy as np
import pytest

import multinomial as mn
from multinomial.data.overlap import are_one_table
from support import refused, simulate

ONE, OTHER, SMALL = simulate(400), simulate(400, seed=1), simulate(250, seed=2)
LABELS = ["y", "g", "h"]


def renumbered(frame):
    return frame.reset_index(drop=True)


def numbered(frame):
    return frame.assign(id=np.arange(len(frame)) + 1)


def one_table(*frames):
    return are_one_table(*(mn.multinom("y ~ 1", each)._analysis.sample for each in frames))


ONE_TABLE = {
    "a copy": (ONE, ONE.copy()),
    "slices": (ONE[:200], ONE[200:]),
    "overlapping slices": (ONE[:201], ONE[199:]),
    "groups of labels": (ONE[LABELS][ONE.h == "u"], ONE[LABELS][ONE.h == "v"]),
    "shuffled": (ONE, ONE.sample(frac=1, random_state=0)),
    "added and recoded": (ONE, ONE.assign(k=1, x=2 * ONE.x, z=ONE.z + 1, g=ONE.g.str.upper())),
    "mostly recoded": (ONE[["y", "x", "z"]], ONE.assign(x=2 * ONE.x, z=np.log(ONE.z))),
    "other types": (ONE, ONE.astype({"y": "category", "x": "float32", "w": "Int64"})),
    "more missing": (ONE, ONE.assign(x=ONE.x.mask(ONE.index % 9 == 0))),
    "repeated labels": (ONE.set_axis(ONE.index // 2), ONE.set_axis(ONE.index // 2).assign(k=1)),
}
SEPARATE = {
    "equal sizes": (ONE, OTHER),
    "unequal sizes": (ONE, SMALL),
    "renumbered halves": (renumbered(ONE[:200]), renumbered(ONE[200:])),
    "renumbered groups": tuple(renumbered(own[LABELS]) for _, own in ONE.groupby("h")),
    "row numbers": (numbered(ONE), numbered(SMALL)),
    "constants": (ONE.assign(year=2000, k=np.nan), OTHER.assign(year=2000, k=OTHER.x)),
    "rounded": (ONE.round(), OTHER.round()),
    "sorted alike": tuple(renumbered(each.sort_values("x")) for each in (ONE, OTHER)),
    "one plan": tuple(
        e[["y", "x"]].assign(arm=e.index // 200, dose=e.index % 4, day=e.index % 7)
        for e in (ONE, OTHER)
    ),
}
UNCLEAR = {
    "shuffled": (ONE, renumbered(ONE.sample(frac=1, random_state=0))),
    "filtered": (ONE, renumbered(ONE[ONE.h == "u"])),
    "filtered and numbered": (numbered(ONE), numbered(renumbered(ONE[ONE.h == "u"]))),
    "filtered and recoded": (ONE, renumbered(ONE[ONE.h == "u"].assign(x=np.exp(ONE.x), z=0.5))),
    "a few shared": (ONE[:210], renumbered(ONE[190:])),
    "resampled": (ONE, ONE.sample(frac=1, replace=True, random_state=0)),
    "relabelled": (ONE, ONE.set_axis(ONE.index + 1000)),
    "relabelled labels": (ONE[LABELS], ONE[LABELS].set_axis(ONE.index + 1000)),
    "another kind of index": (ONE[LABELS], ONE[LABELS].set_axis(ONE.index.astype(str))[::2]),
    "two levels": (ONE.set_index(["site", ONE.index]), ONE),
    "all recoded": (ONE[["y", "x"]], ONE.assign(x=2 * ONE.x, y=ONE.y.replace("C", "A"))),
    "sliced and recoded": (ONE[["y", "x"]], renumbered(ONE.assign(x=2 * ONE.x)[50:])),
    "single precision": (ONE[["y", "x"]], renumbered(ONE.astype({"x": "float32"})[::3])),
    # With only labels, these look just like two separate samples.
    "subsamples": tuple(renumbered(ONE[LABELS].sample(200, random_state=s)) for s in (0, 1)),
    "only the outcome": (ONE[["y"]], ONE[["y"]].assign(x=1).set_axis(ONE.index[::-1])),
}


@pytest.mark.parametrize("case", ONE_TABLE)
def test_rows_of_one_table(case):
    assert one_table(*ONE_TABLE[case]) and one_table(*ONE_TABLE[case][::-1])


@pytest.mark.parametrize("case", SEPARATE)
def test_separate_samples(case):
    assert not one_table(*SEPARATE[case]) and not one_table(*SEPARATE[case][::-1])


@pytest.mark.parametrize("case", UNCLEAR)
@pytest.mark.parametrize("order", [1, -1])
def test_rows_that_may_recur_under_other_labels_are_refused(case, order):
    with refused("Can't tell", "subset="):
        one_table(*UNCLEAR[case][::order])


def test_chance_seldom_makes_separate_samples_look_alike():
    for seed in range(0, 60, 2):
        frames = (numbered(simulate(60 + 9 * seed, 2, seed + at).round(2)) for at in (0, 1))
        assert not one_table(*frames)
