# Ratios, elasticities, sums of classes and the mean class. It also runs alone.
local({
  suppressMessages({
    library(nnet)
    library(ordinal)
    library(marginaleffects)
    library(emmeans)
  })
  d <- read.csv("../data/inputs/rows.csv", stringsAsFactors = TRUE)
  d$grade <- ordered(findInterval(d$score, quantile(d$score, 1:3 / 4), left.open = TRUE) + 1)
  assign("d", d, globalenv())
  options(marginaleffects_numDeriv = list(method = "Richardson"))
  fit <- multinom(y ~ g * x + z, d, trace = FALSE, reltol = 1e-16, maxit = 5000, Hess = TRUE)
  effects <- function(found) {
    found <- as.data.frame(found)
    list(outcome = as.character(found$group), estimate = found$estimate, std_error = found$std.error)
  }
  combined <- function(found) list(estimate = found$estimate, std_error = found$std.error)
  means <- function(found) {
    found <- summary(found)
    list(estimate = found[[attr(found, "estName")]], std_error = found$SE)
  }
  raised <- transform(d, x = 1.1 * x)
  in_order <- function(link) {
    model <- clm(grade ~ g + x, data = d, link = link, control = list(gradTol = 1e-11))
    grid <- function(specs, mode) emmeans(model, specs, mode = mode, at = list(x = 4))
    logs <- regrid(grid(~ g | grade, "prob"), "log")
    list(
      mean = means(grid(~g, "mean.class")),
      mean_difference = means(contrast(grid(~g, "mean.class"), "trt.vs.ctrl")),
      cumulative = means(grid(~ cut | g, "cum.prob")),
      log_ratio = means(contrast(logs, "trt.vs.ctrl"))
    )
  }
  found <- list(
    grade = as.integer(d$grade),
    log_ratio = effects(avg_comparisons(fit, variables = "g", comparison = "lnratioavg")),
    log_odds_ratio = effects(avg_comparisons(fit, variables = "g", comparison = "lnoravg")),
    log_ratio_of_step = effects(avg_comparisons(fit, variables = list(x = 2), comparison = "lnratioavg")),
    elasticity = effects(avg_slopes(fit, variables = "x", slope = "eyex", eps = 1e-4)),
    elasticity_by_group = effects(avg_slopes(fit, variables = "x", slope = "eyex", by = "g", eps = 1e-4)),
    scenario = effects(avg_comparisons(fit, variables = list(x = data.frame(low = d$x, high = raised$x)))),
    sum = combined(avg_predictions(fit, hypothesis = c(0, 1, 1))),
    score = combined(avg_predictions(fit, hypothesis = c(0, 1, 5))),
    ordinal = sapply(c("logit", "probit"), in_order, simplify = FALSE),
    versions = sapply(c("marginaleffects", "emmeans", "ordinal"), function(name) format(packageVersion(name)), simplify = FALSE)
  )
  jsonlite::write_json(found, "measures.json", digits = 10, auto_unbox = TRUE)
})
