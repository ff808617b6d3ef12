"""Why an estimate lacks some of its figures."""

from enum import IntEnum

import numpy as np


class Status(IntEnum):
    """Why a quantity lacks some of its figures. Where several apply, the last one is given."""

    OK = 0
    FEW_CLUSTERS = 1  # it has every figure, but so few degrees of freedom that they are rough
    UNSUPPORTED = 2  # the clusters or strata can't estimate its standard error
    UNSTABLE = 3  # it has no finite estimate in some replicates
    FIXED = 4  # the constraints give its value
    NOT_SELECTED = 5  # the lasso set it to 0
    BOUNDARY = 6  # a probability is 0 or 1, where the limiting model has no sampling error
    SEPARATED = 7
    UNDETERMINED = 8  # it depends on where a separating boundary lies, or on a collinearity
    CURVES_CROSS = 9  # an ordinal model would give a negative probability
    COLLINEAR = 10  # another column is aliased, and that takes away this one's meaning
    ALIASED = 11
    UNDEFINED = 12  # such as a ratio to 0, or the logarithm of a negative number


STATUS_NAMES = np.array([each.name.lower().replace("_", " ") for each in Status], object)
