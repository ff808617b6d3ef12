# Changes, contrasts, second differences and type III tests. It also runs alone.
local({
  suppressMessages({
    library(nnet)
    library(marginaleffects)
    library(emmeans)
  })
  d <- read.csv("../data/inputs/rows.csv", stringsAsFactors = TRUE)
  d$high <- as.numeric(d$x > 5)
  assign("d", d, globalenv())
  tight <- function(formula, ...) {
    do.call(multinom, list(formula, quote(d), trace = FALSE, reltol = 1e-16, maxit = 5000, Hess = TRUE, ...))
  }
  options(marginaleffects_numDeriv = list(method = "Richardson"))
  effects <- function(found) {
    found <- as.data.frame(found)
    list(outcome = as.character(found$group), estimate = found$estimate, std_error = found$std.error)
  }
  contrasts_of <- function(grid, method, adjust = "none", ...) {
    found <- summary(contrast(grid, method, by = "y", ...), adjust = adjust, df = Inf)
    list(outcome = as.character(found$y), estimate = found$estimate, std_error = found$SE, p_value = found$p.value)
  }
  product <- tight(y ~ g * x + z)
  plain <- tight(y ~ g + x)
  by_g <- emmeans(plain, ~ g | y, mode = "prob")
  crossed <- emmeans(tight(y ~ g * x), ~ g * x | y, at = list(x = c(3, 7)), mode = "prob")
  # car ignores the contrasts= of multinom, so they are set as an option.
  before <- options(contrasts = c("contr.sum", "contr.poly"))
  type_three <- car::Anova(tight(y ~ g * x), type = 3)[["LR Chisq"]]
  options(before)
  found <- list(
    sd = effects(avg_comparisons(product, variables = list(x = sd(d$x)))),
    amount = effects(avg_comparisons(product, variables = list(x = 2.5))),
    from_to = effects(avg_comparisons(product, variables = list(x = c(3, 7)))),
    binary = effects(avg_comparisons(tight(y ~ high + z), variables = "high")),
    pairs = effects(avg_comparisons(product, variables = list(g = "pairwise"))),
    by_group = effects(avg_comparisons(product, variables = list(z = 1), by = "g")),
    profile = effects(avg_predictions(product, variables = list(g = "q", x = 4))),
    adjusted = sapply(c("none", "holm", "bonferroni", "tukey"), function(adjust) {
      contrasts_of(by_g, "revpairwise", adjust)
    }, simplify = FALSE),
    second = contrasts_of(crossed, list(second = c(1, -1, 0, -1, 1, 0))),
    type_three = type_three,
    versions = sapply(c("marginaleffects", "emmeans", "car"), function(name) format(packageVersion(name)), simplify = FALSE)
  )
  jsonlite::write_json(found, "effects.json", digits = 10, auto_unbox = TRUE)
})
