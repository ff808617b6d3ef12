# Differences between two models, from one fit to their stacked rows. It also runs alone.
local({
  suppressMessages({
    library(survey)
    library(survival)
  })
  d <- read.csv("../data/inputs/rows.csv", stringsAsFactors = TRUE)
  d <- transform(d, two = as.numeric(y != "a"), row = seq_len(nrow(d)), stratum = (psu - 1) %/% 4, one = 1)
  # The smaller model has x, and the larger x and z. The coefficient of x:large is their difference.
  stacked <- function(small, large = small) rbind(cbind(small, large = 0), cbind(large, large = 1))
  difference <- function(design) {
    fit <- svyglm(two ~ x * large + large:z, design, family = quasibinomial, epsilon = 1e-14)
    list(estimate = coef(fit)[["x:large"]], std_error = SE(fit)[["x:large"]])
  }
  by <- function(rows, ids, weights = ~one, ...) difference(svydesign(ids, weights = weights, data = rows, ...))
  repeated <- d[rep(d$row, d$w), ]
  repeated$row <- seq_len(nrow(repeated))
  overlapping <- stacked(d[1:90, ], d[31:120, ])
  survey <- svydesign(~psu, strata = ~stratum, weights = ~w, data = stacked(d))
  small_domain <- subset(survey, ifelse(large == 1, z < 0.5, z > -0.5))
  jackknife <- as.svrepdesign(svydesign(~psu, weights = ~w, data = stacked(d)), "JK1")
  replicated <- withReplicates(jackknife, function(each, rows) {
    coef(glm(two ~ x * large + large:z, quasibinomial, cbind(rows, each), each, epsilon = 1e-14))[["x:large"]]
  })
  copies <- lapply(1:3, function(m) by(stacked(transform(d, z = z + sin(m * row) / 2)), ~psu))
  pooled <- mitools::MIcombine(lapply(copies, `[[`, "estimate"), lapply(copies, function(each) each$std_error^2))

  trips <- read.csv("../../multinomial/datasets/travel.csv")
  trips <- transform(stacked(trips), site = trip %% 30)
  choice <- function(units) {
    fit <- coxph(
      Surv(rep(1, nrow(trips)), chosen) ~ cost + cost:large + wait:large + strata(trip, large), trips,
      ties = "breslow", control = coxph.control(eps = 1e-12, toler.chol = 1e-13)
    )
    influences <- residuals(fit, "dfbeta", collapse = trips[[units]])[, 2]
    n <- length(influences)
    list(estimate = coef(fit)[["cost:large"]], std_error = sqrt(sum(influences^2) * n / (n - 1)))
  }
  found <- list(
    rows = by(stacked(d), ~row),
    clusters = by(stacked(d), ~psu),
    weights = by(stacked(d), ~row, ~w),
    survey = difference(survey),
    finite = by(transform(stacked(d), population = 10), ~psu, ~w, strata = ~stratum, fpc = ~population),
    domains = difference(small_domain),
    replicates = list(estimate = coef(replicated)[[1]], std_error = SE(replicated)[[1]]),
    frequencies = by(stacked(repeated), ~row),
    overlapping = by(overlapping, ~row),
    shared_clusters = by(stacked(d[1:50, ], d[51:120, ]), ~psu),
    imputations = list(estimate = coef(pooled), std_error = sqrt(pooled$variance[1])),
    choice = choice("trip"),
    choice_clusters = choice("site")
  )
  jsonlite::write_json(found, "stacked.json", digits = 10, auto_unbox = TRUE)
})
