# Ordinal and constrained fits. It also runs alone. Signs and order are those of `tidy()`:
# shared slopes, each threshold's nominal slopes, then the thresholds.
local({
  suppressMessages({
    library(ordinal)
    library(VGAM)
    library(survey)
  })
  housing <- MASS::housing
  beps <- transform(carData::BEPS, rating = ordered(economic.cond.national))
  tight <- vglm.control(epsilon = 1e-13, maxit = 200)
  figures <- function(coef, covariance, llf, order, signs = 1) {
    list(coef = unname(coef[order] * signs), se = unname(sqrt(diag(covariance))[order]), llf = as.numeric(llf))
  }
  from_clm <- function(fit, n_nominal = 0) {
    steps <- length(fit$y.levels) - 1
    by_threshold <- matrix(seq_len(steps * (1 + n_nominal)), steps)
    nominal <- as.vector(t(by_threshold[, -1, drop = FALSE]))
    slopes <- length(by_threshold) + seq_along(fit$beta)
    signs <- rep(c(1, -1, 1), c(length(slopes), length(nominal), steps))
    figures(coef(fit), vcov(fit), logLik(fit), c(slopes, nominal, 1:steps), signs)
  }
  from_vglm <- function(family) {
    fit <- vglm(rating ~ age + Blair + gender, family, beps, control = tight)
    found <- figures(coef(fit), vcov(fit), logLik(fit), c(5:7, 1:4), rep(c(1, -1), 3:4))
    c(found, list(probabilities = unname(fitted(fit)[1:3, ])))
  }
  exact <- clm.control(gradTol = 1e-10, relTol = 1e-12)
  weighted <- clm(Sat ~ Infl + Type + Cont, data = housing, weights = Freq, control = exact)
  rated <- clm(rating ~ age + Blair + gender, data = beps, control = exact)

  people <- read.csv("../../multinomial/datasets/nhanes.csv.gz", na.strings = "")
  people$Depressed <- ordered(people$Depressed, c("No days", "Several days", "Most days"))
  design <- svydesign(~SDMVPSU, strata = ~SDMVSTRA, weights = ~wt, nest = TRUE, data = people)
  surveyed <- svyolr(
    Depressed ~ I(Age / 10) + Gender + Poverty, subset(design, Age >= 20),
    control = list(reltol = 1e-15, maxit = 1000, ndeps = rep(1e-5, 5))
  )

  rows <- read.csv("../data/inputs/rows.csv", stringsAsFactors = TRUE)
  shared <- vglm(y ~ x + z, multinomial(refLevel = 1, parallel = TRUE ~ x - 1), rows, control = tight)
  found <- list(
    housing = from_clm(weighted),
    housing_partial = from_clm(clm(Sat ~ Infl + Type, nominal = ~Cont, data = housing, weights = Freq, control = exact), 1),
    housing_anova = drop1(weighted, test = "Chisq")$LRT[-1],
    housing_nominal = sapply(c("Infl", "Type", "Cont"), USE.NAMES = FALSE, function(term) {
      freed <- clm(Sat ~ Infl + Type + Cont, nominal = reformulate(term), data = housing, weights = Freq, control = exact)
      2 * as.numeric(logLik(freed) - logLik(weighted))
    }),
    housing_profile = unname(confint(weighted, type = "profile")),
    cumulative = c(from_clm(rated), list(probabilities = unname(predict(rated, beps[1:3, c("age", "Blair", "gender")])$fit))),
    partial = from_clm(clm(rating ~ Blair, nominal = ~ age + gender, data = beps, control = exact), 2),
    adjacent = from_vglm(acat(parallel = TRUE)),
    continuation = from_vglm(cratio(parallel = TRUE)),
    links = sapply(c("logit", "probit", "cloglog", "loglog"), simplify = FALSE, function(link) {
      fit <- clm(rating ~ Blair + gender + offset(age / 100), data = beps, link = link, control = exact)
      freed <- clm(rating ~ Blair, nominal = ~gender, data = beps, link = link, control = exact)
      c(from_clm(fit), list(profile = unname(confint(fit)), partial = from_clm(freed, 1)))
    }),
    survey = figures(coef(surveyed), vcov(surveyed), NA, 1:5),
    shared = figures(coef(shared), vcov(shared), logLik(shared), c(1, 3, 4, 2, 3, 5)),
    versions = sapply(c("ordinal", "VGAM", "survey"), function(name) format(packageVersion(name)), simplify = FALSE)
  )
  jsonlite::write_json(found, "ordinal.json", digits = 12, auto_unbox = TRUE)
})
