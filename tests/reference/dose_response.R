# Restricted cubic splines, odds-ratio curves, and tests of non-linearity and of trend.
suppressMessages({
  library(rms)
  library(survey)
})
set.seed(1)

samples <- list(
  plain = rnorm(150), small = rnorm(40), tiny = rnorm(12), ninety_nine = rnorm(99), hundred = rnorm(100),
  low_heap = pmax(rnorm(300), 0), high_heap = pmin(rnorm(300), 0.5), small_heap = pmax(rnorm(60), 0),
  two_heaps = pmin(pmax(rnorm(300), -1), 1), counts = rpois(200, 6), seven_values = rep(1:7, 20),
  inner_heap = c(rep(0, 30), rep(1, 20), rexp(100))
)
splines <- lapply(lapply(samples, round, 3), function(x) {
  list(x = x, knots = lapply(3:7, function(k) suppressWarnings(attr(rcs(x, k), "parms"))))
})

voters <- carData::BEPS
design <- model.matrix(~ rcs(age, 4) + rcs(Europe, c(2, 5, 9)) + rcs(log(age)), voters)

wald <- function(fit, chosen) {
  b <- VGAM::coef(fit)[chosen]
  drop(b %*% solve(VGAM::vcov(fit)[chosen, chosen], b))
}
multinomial <- function(formula) {
  VGAM::vglm(formula, VGAM::multinomial(refLevel = 1), voters, epsilon = 1e-13, maxit = 100)
}

# VGAM lists the coefficients column by column, with the two equations within each.
knots <- attr(rcs(voters$age, 4), "parms")
voters$spline <- Hmisc::rcspline.eval(voters$age, knots, inclx = TRUE)
curved <- multinomial(vote ~ spline + gender + Europe)
ages <- c(25, 40, 70, 90)
change <- sweep(Hmisc::rcspline.eval(ages, knots, inclx = TRUE), 2, Hmisc::rcspline.eval(50, knots, inclx = TRUE))
curve <- lapply(list(c(3, 5, 7), c(4, 6, 8)), function(at) {
  list(
    log_ratio = drop(change %*% VGAM::coef(curved)[at]),
    se = sqrt(diag(change %*% VGAM::vcov(curved)[at, at] %*% t(change))), overall = wald(curved, at)
  )
})

voters$labour <- voters$vote == "Labour"
crossed <- anova(lrm(labour ~ rcs(age, 4) * gender + Europe, voters, eps = 1e-12))

groups <- cut(voters$age, c(20, 35, 50, 65, 95))
trends <- lapply(list(ranks = as.numeric(groups), medians = ave(voters$age, groups, FUN = median)), function(score) {
  voters$score <<- score
  fit <- multinomial(vote ~ score + gender)
  list(coef = unname(VGAM::coef(fit)[3:4]), se = unname(sqrt(diag(VGAM::vcov(fit)))[3:4]), joint = wald(fit, 3:4))
})

data(api)
schools <- svydesign(~1, strata = ~stype, weights = ~pw, data = apistrat)
surveyed <- svyglm(awards ~ rcs(meals, c(10, 40, 80)) + ell, schools, family = quasibinomial, epsilon = 1e-14)
rows <- Hmisc::rcspline.eval(c(70, 30), c(10, 40, 80), inclx = TRUE)
ratio <- svycontrast(surveyed, unname(c(0, rows[1, ] - rows[2, ], 0)))

jsonlite::write_json(
  list(
    splines = splines, names = colnames(design), design = unname(design[1:10, ]),
    ages = ages, curve = curve, nonlinear = c(wald(curved, 5:8), wald(curved, c(5, 7)), wald(curved, c(6, 8))),
    crossed = unname(crossed["TOTAL NONLINEAR", 1:2]), trends = trends,
    survey = list(
      log_ratio = unname(coef(ratio)), se = c(SE(ratio)), nonlinear = unname(coef(surveyed)[3] / SE(surveyed)[3])^2
    ),
    versions = sapply(c("rms", "Hmisc", "VGAM", "survey"), function(p) as.character(packageVersion(p)), simplify = FALSE)
  ),
  "dose_response.json",
  digits = I(12), auto_unbox = TRUE
)
