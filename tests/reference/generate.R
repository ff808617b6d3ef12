# Writes every reference file. Run it from this folder, in an English locale.
suppressMessages({
  library(jsonlite)
  library(nnet)
  library(splines)
})

save_json <- function(value, name) {
  write_json(value, paste0(name, ".json"), digits = I(12), auto_unbox = TRUE, na = "null")
}

data(api, package = "survey")
school <- c("stype", "dnum", "cnum", "pw", "ell", "meals", "mobility", "avg.ed", "awards", "yr.rnd")
sets <- list(
  BEPS = carData::BEPS, Chile = carData::Chile, Womenlf = carData::Womenlf,
  housing = MASS::housing, apiclus1 = apiclus1[school], apistrat = apistrat[school]
)
sets$housing$Sat <- factor(sets$housing$Sat, ordered = FALSE)
for (name in names(sets)) write.csv(sets[[name]], file.path("data", paste0(name, ".csv")), row.names = FALSE)
save_json(lapply(sets, function(set) lapply(Filter(is.factor, set), levels)), "levels")

# The tests build these two in the same way.
sets$iris <- iris
sets$housing_counts <- cbind(
  sets$housing[sets$housing$Sat == "Low", c("Infl", "Type", "Cont")],
  matrix(sets$housing$Freq, ncol = 3, byrow = TRUE, dimnames = list(NULL, levels(sets$housing$Sat)))
)

scripts <- c(
  "exact", "nnet", "formulas", "inference", "dependent", "effects", "dose_response", "table_one",
  "ordinal", "choice", "mixed", "lasso", "validation", "thresholds", "measures", "stacked"
)
for (script in scripts) source(paste0(script, ".R"))

packages <- c("base", "nnet", "VGAM", "brglm2", "car", "emmeans", "sandwich", "survey")
save_json(sapply(packages, function(p) as.character(packageVersion(p)), simplify = FALSE), "versions")
