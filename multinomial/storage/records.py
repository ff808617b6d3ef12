"""The classes that a saved fit is made of, under names that never change.

A class may move or be renamed freely. Its fields are part of the format: to change one, raise
`VERSION` and add a step to `UPGRADES`. A new field with a default needs neither.
"""

from collections.abc import Callable
from typing import Any

from multinomial.data.recipe import Offset, Recipe
from multinomial.data.replicate_weights import ReplicateWeights
from multinomial.data.sample import Specification
from multinomial.data.selection import Dropped, Selection
from multinomial.data.survey import Groups, Sampling
from multinomial.estimators.lasso.options import LassoOptions
from multinomial.estimators.options import FitOptions
from multinomial.estimators.search import Search
from multinomial.families.constraints import Constraint
from multinomial.families.ordinal import Continuation, Cumulative
from multinomial.families.ordinal_parameters import OrdinalParameters
from multinomial.families.parameters import Parameters
from multinomial.families.softmax import Softmax
from multinomial.formula import contrasts, nodes, tree, values
from multinomial.formula.design import Design, TermColumns, Variable
from multinomial.formula.terms import Formula
from multinomial.inference.distributions import Test
from multinomial.inference.variances.clusters import Corrected, Satterthwaite
from multinomial.inference.variances.delta import ModelBased, Shrunk
from multinomial.inference.variances.imputations import Rubin
from multinomial.inference.variances.mixed import Mixed
from multinomial.inference.variances.replicates import Replicates, SavedJackknife
from multinomial.inference.variances.sandwich import Sandwich
from multinomial.nnet.optimiser import NnetLogistic
from multinomial.numerics.basis import Basis
from multinomial.numerics.covariance import Covariance
from multinomial.numerics.solution import Limit, RandomIntercepts, Solution, ThresholdLimit
from multinomial.separation.explanation import Separation
from multinomial.storage.rows import RecordOfRows

VERSION = 1
# For each older version, the function that turns its content into the next version's.
UPGRADES: dict[int, Callable[[Any], Any]] = {}

RECORDS: dict[str, type] = {
    "name": tree.Name,
    "literal": tree.Literal,
    "call": tree.Call,
    "unary": tree.Unary,
    "chain": tree.Chain,
    "formula": Formula,
    "column": nodes.Column,
    "constant": nodes.Constant,
    "apply": nodes.Apply,
    "logical": values.Logical,
    "factor": values.Factor,
    "matrix": values.Matrix,
    "columns": values.ColumnValues,
    "treatment": contrasts.Treatment,
    "sum": contrasts.Sum,
    "coding": contrasts.Coding,
    "variable": Variable,
    "term": TermColumns,
    "design": Design,
    "offset": Offset,
    "selection": Selection,
    "dropped": Dropped,
    "groups": Groups,
    "sampling": Sampling,
    "recipe": Recipe,
    "specification": Specification,
    "record of rows": RecordOfRows,
    "basis": Basis,
    "covariance": Covariance,
    "limit": Limit,
    "threshold limit": ThresholdLimit,
    "solution": Solution,
    "random intercepts": RandomIntercepts,
    "parameters": Parameters,
    "ordinal parameters": OrdinalParameters,
    "constraint": Constraint,
    "options": FitOptions,
    "lasso options": LassoOptions,
    "search": Search,
    "separation": Separation,
    "test": Test,
    "model-based": ModelBased,
    "shrunk": Shrunk,
    "mixed": Mixed,
    "sandwich": Sandwich,
    "CR3": Corrected,
    "CR2": Satterthwaite,
    "replicate weights": ReplicateWeights,
    "replicates": Replicates,
    "jackknife's covariance": SavedJackknife,
    "imputations": Rubin,
}
FAMILIES = {family.name: family for family in (Softmax, NnetLogistic, Cumulative, Continuation)}
