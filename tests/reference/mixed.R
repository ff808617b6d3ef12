# Random intercepts, by adaptive quadrature with 25 points. It also runs alone.
local({
  suppressMessages({
    library(lme4)
    library(ordinal)
  })
  d <- read.csv("data/sites.csv", stringsAsFactors = TRUE)
  d$psu <- factor(d$psu)
  control <- glmerControl("bobyqa", tolPwrss = 1e-12, optCtrl = list(rhoend = 1e-10))
  binary <- glmer(two ~ x + group + (1 | psu), d, binomial, nAGQ = 25, control = control)
  ranked <- clmm(ordered(y) ~ x + group + (1 | psu), data = d, nAGQ = 25, control = clmm.control(method = "ucminf", grtol = 1e-8))
  order <- c(length(ranked$alpha) + seq_along(ranked$beta), seq_along(ranked$alpha))
  found <- list(
    binary = list(
      coef = unname(fixef(binary)), se = unname(sqrt(diag(vcov(binary)))),
      sd = unname(getME(binary, "theta")), llf = as.numeric(logLik(binary))
    ),
    ordinal = list(
      coef = unname(coef(ranked)[order]), se = unname(sqrt(diag(vcov(ranked)))[order]),
      sd = as.numeric(ranked$ST[[1]]), llf = as.numeric(logLik(ranked))
    ),
    versions = sapply(c("lme4", "ordinal"), function(name) format(packageVersion(name)), simplify = FALSE)
  )
  jsonlite::write_json(found, "mixed.json", digits = 10, auto_unbox = TRUE)
})
