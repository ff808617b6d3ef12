"""Sizes past which input is refused before any large allocation. See docs/limits.md."""

FORMULA_LENGTH = 1_000_000
FORMULA_DEPTH = 60
TERMS = 50_000
CLASSES = 1_000
LEVELS = 5_000
COEFFICIENTS = 12_000
# Ridge needs no information matrix, so it can take more.
RIDGE_COEFFICIENTS, SPARSE_COEFFICIENTS = 200_000, 5_000_000
# Rows x columns of the lasso's design, and of sparse input once it is made dense: 4 GB.
DENSE_CELLS = 500_000_000
COLUMNS = 50_000
# Coefficients of a ridge fit whose effective df are computed without being asked for.
QUICK_EFFECTIVE_DF = 1000
BASIS_COLUMNS = 200
GRID_POINTS = 10_000
# Points of `at` times groups of `by`.
CELLS = 100_000
IIA_CLASSES = 50
# Also the samples or folds of a validation.
REPLICATES = 20_000
SUBGROUPS = 100
IMPUTATIONS = 1000
# Levels of a factor in an imputation, and coefficients of any one of its models.
IMPUTED_LEVELS, IMPUTATION_COEFFICIENTS = 200, 3000
# A group's random effects; the points of a grid over them, and the draws.
RANDOM_EFFECTS, NODES, DRAWS = 20, 150_000, 65_536
# Alternatives of a mixed logit, whose cost goes with their square.
MIXED_ALTERNATIVES = 100
LATENT_CLASSES, STARTS = 20, 1000
