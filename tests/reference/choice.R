# Conditional logits, from survival::clogit on columns that are written out. It also runs alone.
local({
  library(survival)
  trips <- read.csv("../../multinomial/datasets/travel.csv")
  modes <- c("car", "air", "train", "bus")
  of_mode <- sapply(modes, function(mode) as.numeric(trips$mode == mode))
  # In the order of `params`: shared slopes, each mode's against the car, and each mode's own.
  by_case <- do.call(cbind, lapply(2:4, function(k) of_mode[, k] * cbind(1, trips$income)))
  trips$x <- cbind(trips$cost, trips$wait, by_case, of_mode * trips$time)
  trips$w <- 1 + trips$trip %% 3
  trips$site <- trips$trip %% 30
  tight <- coxph.control(eps = 1e-12, toler.chol = 1e-13, iter.max = 100)
  fit <- function(formula, data, ...) clogit(formula, data, method = "breslow", control = tight, ...)
  figures <- function(fit) list(coef = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))), llf = fit$loglik[2])

  whole <- fit(chosen ~ x + strata(trip), trips)
  fewer <- subset(trips, chosen == 1 | (trip + match(mode, modes)) %% 4 != 0)
  without <- function(columns) {
    trips$x <- trips$x[, -columns]
    2 * (whole$loglik[2] - fit(chosen ~ x + strata(trip), trips)$loglik[2])
  }
  # Matched sets with several cases, by a rule that the tests repeat.
  exact <- function(sizes) {
    i <- seq_len(sum(sizes))
    sets <- data.frame(set = rep(seq_along(sizes), sizes), x = sin(1.7 * i), z = as.numeric(i %% 7 < 3))
    sets$ill <- (i * sqrt(2)) %% 1 < plogis(sets$x + sets$z - 2)
    found <- clogit(ill ~ x + z + strata(set), sets, method = "exact", control = tight)
    c(figures(found), llnull = found$loglik[1])
  }
  found <- list(
    small_sets = exact(2 + 1:60 %% 9),
    large_sets = exact(c(500, 3, 40, 300, 8)),
    whole = figures(whole),
    fewer = figures(fit(chosen ~ x + strata(trip), fewer)),
    offset = figures(fit(chosen ~ x + offset(fare / 50) + strata(trip), trips)),
    robust = figures(fit(chosen ~ x + strata(trip) + cluster(trip), trips)),
    clustered = figures(fit(chosen ~ x + strata(trip) + cluster(site), trips)),
    weighted = figures(coxph(Surv(rep(1, 840), chosen) ~ x + strata(trip) + cluster(trip), trips,
      weights = w, method = "breslow", control = tight
    )),
    anova = sapply(list(1, 2, c(4, 6, 8), 9:12), without),
    unnamed = figures(fit(chosen ~ cost + wait + strata(trip), fewer)),
    version = format(packageVersion("survival"))
  )
  jsonlite::write_json(found, "choice.json", digits = 12, auto_unbox = TRUE)
})
