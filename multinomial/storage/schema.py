"""The records of the saved format, and their fields. docs/format.md says what they mean.

Only what is listed here is written, so a class may move, or gain or rename a field, without
changing the format. To change a record, raise `VERSION` and add a reader of the old one to
`migrations`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from multinomial.data.cases import CaseRecipe
from multinomial.data.recipe import Offset, Recipe
from multinomial.data.replicate_weights import ReplicateWeights
from multinomial.data.sample import Specification
from multinomial.data.selection import Dropped, Selection
from multinomial.data.survey import Groups, Sampling
from multinomial.fitting.fit import StepwiseSearch
from multinomial.fitting.separation.explanation import Separation
from multinomial.formula import contrasts, nodes, tree, values
from multinomial.formula.design import Design, TermColumns, Variable
from multinomial.formula.terms import Formula
from multinomial.inference.distributions import Test
from multinomial.inference.variances.bias_reduced import BiasReduced, Corrected, Satterthwaite
from multinomial.inference.variances.delta import ModelBased, Shrunk
from multinomial.inference.variances.replicates import Replicates, SavedJackknife
from multinomial.inference.variances.sandwich import Sandwich
from multinomial.inference.variances.scaled import BetweenWithin, Overdispersed
from multinomial.inference.variances.stacked import Stacked
from multinomial.models.by_alternative import ByAlternative
from multinomial.models.by_class import ByClass
from multinomial.models.choice_formula import Choice
from multinomial.models.choice_mixing import ChoiceMixing
from multinomial.models.constraints import Constrained, Constraint
from multinomial.models.effects import Effects
from multinomial.models.latent_classes import LatentClasses
from multinomial.models.mixing import Mixing
from multinomial.models.nests import Nests
from multinomial.models.normal_effects import NormalEffects
from multinomial.models.penalties import Firth, Lasso, LassoOptions, Penalty, Ridge
from multinomial.models.random_coefficients import RandomCoefficients
from multinomial.models.random_likelihood import Rule
from multinomial.models.shared_slopes import SharedSlopes
from multinomial.models.structures import Ordinal, Structure
from multinomial.numerics.basis import Basis
from multinomial.numerics.solution import Limit, Solution
from multinomial.storage.rows import RecordOfRows

VERSION = 2


class Record(NamedTuple):
    """`fields` maps each stored name to the attribute that holds it, which `build` takes by
    name."""

    cls: type
    fields: dict[str, str]
    build: Callable[..., Any]


RECORDS: dict[str, Record] = {}


def register(name: str, cls: type, stores: str, build: Callable[..., Any] | None = None) -> None:
    """Add a record. A field is "name", or "name=attribute" where those differ."""
    pairs = (each.partition("=") for each in stores.split())
    RECORDS[name] = Record(
        cls, {key: attribute or key for key, _, attribute in pairs}, build or cls
    )


_RECIPE = "design offset outcome count_columns selection groups weight_scale"
_NORMAL = "column n_groups structure effects directions rule plain_llf error"
_SANDWICH = "cov_type matrix df blind=unestimable"
_CR2 = f"{_SANDWICH} n_exact root form parameter_df"
for _name, _cls, _stores in [
    # The formula, as written and as compiled.
    ("name", tree.Name, "name quoted"),
    ("literal", tree.Literal, "value"),
    ("call", tree.Call, "function arguments"),
    ("unary", tree.Unary, "operator operand"),
    ("chain", tree.Chain, "operands operators"),
    (
        "formula",
        Formula,
        "response variables terms intercept offsets removed written group slopes random_intercept",
    ),
    ("column", nodes.Column, "name"),
    ("constant", nodes.Constant, "value"),
    ("apply", nodes.Apply, "function operands state"),
    ("logical", values.Logical, "values"),
    ("factor", values.Factor, "codes levels declared contrast"),
    ("matrix", values.Matrix, "values suffixes"),
    ("columns", values.ColumnValues, "columns n_rows"),
    ("treatment", contrasts.Treatment, "reference"),
    ("sum", contrasts.Sum, "omit"),
    ("coding", contrasts.Coding, "suffixes matrix reference"),
    ("variable", Variable, "text node coding levels recode"),
    ("term", TermColumns, "variables codings start stop is_sparse"),
    ("design", Design, "variables terms intercept names"),
    # The data.
    ("offset", Offset, "nodes n_classes single_class pattern"),
    ("selection", Selection, "required counts subset weights weights_name cases chosen several"),
    (
        "dropped",
        Dropped,
        (
            "total outside_subset missing weightless unavailable without_choice by_variable "
            "undefined in_turn kept_by_copy uninformative"
        ),
    ),
    (
        "groups",
        Groups,
        ("clustered stratified sampling_weights keys sampling fpc lone_cluster replicates inner"),
    ),
    (
        "sampling",
        Sampling,
        "sizes stratum_of_cluster fitted fractions lone_cluster n_fitted_clusters",
    ),
    ("replicate weights", ReplicateWeights, "columns kind scales about_estimate df unit"),
    ("recipe", Recipe, _RECIPE),
    ("recipe of cases", CaseRecipe, f"{_RECIPE} chosen alternative available most_chosen"),
    (
        "specification",
        Specification,
        (
            "formula recipe dropped class_totals empty_levels contrasts templates outside "
            "variable_labels data_columns from_arrays constant_column copies "
            "fractional_weights imputations in_parts"
        ),
    ),
    (
        "record of rows",
        RecordOfRows,
        "total marks digests values index files domain private_subset group_numbers withheld",
    ),
    # The model.
    ("multinomial", Structure, "constraints"),
    ("ordinal", Ordinal, "kind link order nominal"),
    (
        "choice",
        Choice,
        "constraints alternative available constants by_case by_alternative case mixing=asked "
        "apart",
    ),
    ("choice mixing", ChoiceMixing, "person random nests latent_classes membership"),
    ("constraint", Constraint, "text weights value baseline alike"),
    ("lasso options", LassoOptions, "penalty l1_ratio grouped whole_terms unpenalised cv seed"),
    ("search", StepwiseSearch, "start scope keep direction criterion p_enter p_remove"),
    ("basis", Basis, "shift centred kept aliases constant is_sparse"),
    ("by class", ByClass, "basis"),
    ("shared slopes", SharedSlopes, "basis own shared"),
    ("by alternative", ByAlternative, "varying by_case"),
    ("constrained", Constrained, "inner free origin"),
    ("independent rows", Mixing, ""),
    ("effects", Effects, "columns patterns centres scales medians names"),
    ("rule", Rule, "count seed"),
    ("normal effects", NormalEffects, f"{_NORMAL} shift shift_root"),
    ("random coefficients", RandomCoefficients, _NORMAL),
    ("nests", Nests, "names nest_of"),
    (
        "latent classes",
        LatentClasses,
        "column n_groups n_classes=n_copies n_each predictors names centres scales shares "
        "n_starts n_best unbounded",
    ),
    ("no penalty", Penalty, ""),
    ("firth", Firth, ""),
    ("ridge", Ridge, "strength search effective_df"),
    ("lasso", Lasso, "strength options"),
    # What was found.
    (
        "solution",
        Solution,
        "theta log_likelihood=llf objective covariance history converged limit drift",
    ),
    ("limit", Limit, "direction null"),
    ("separation", Separation, "causes pairs empty_cells advice"),
    ("test", Test, "name statistic df df_denom few_clusters on_boundary variances shrinkage"),
    ("model-based", ModelBased, ""),
    ("shrunk", Shrunk, "description information_criteria"),
    ("stacked", Stacked, "description information_criteria"),
    ("sandwich", Sandwich, _SANDWICH),
    ("CR3", Corrected, f"{_SANDWICH} n_exact"),
    ("CR2", Satterthwaite, _CR2),
    ("BRL", BiasReduced, f"{_CR2} form_of_norms expected target"),
    ("quasi", Overdispersed, "dispersion df"),
    ("between-within", BetweenWithin, "between columns n_groups n_equations"),
    (
        "replicates",
        Replicates,
        "cov_type method coefs limits scales centre_weights df survey extra",
    ),
    ("jackknife's covariance", SavedJackknife, f"{_SANDWICH} description kept_notes survey"),
]:
    register(_name, _cls, _stores)
