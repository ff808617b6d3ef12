# A survey's observed-to-expected ratio, and its accuracy at a threshold. It also runs alone.
local({
  suppressMessages(library(survey))
  beps <- carData::BEPS
  fit <- nnet::multinom(vote ~ Blair + Hague + gender, beps[1:300, ], reltol = 1e-16, maxit = 1000, trace = FALSE)
  test <- beps[-(1:300), ]
  test$w <- 1 + test$age / 30
  test$area <- (test$Europe + 11 * test$political.knowledge)
  test$risk <- predict(fit, test, type = "probs")[, "Labour"]
  test$case <- as.numeric(test$vote == "Labour")
  test$high <- as.numeric(test$risk >= 0.4)
  design <- svydesign(~area, weights = ~w, data = test)
  ratio <- svyratio(~case, ~risk, design)
  share <- function(formula, rows) {
    found <- svymean(formula, design[rows, ])
    list(estimate = unname(coef(found)), se = as.numeric(SE(found)))
  }
  found <- list(
    oe = unname(coef(ratio)), oe_se = unname(SE(ratio)), df = degf(design),
    sensitivity = share(~high, test$case == 1), specificity = share(~ I(1 - high), test$case == 0),
    ppv = share(~case, test$high == 1), npv = share(~ I(1 - case), test$high == 0),
    net_benefit = share(~ I(high * (case - (1 - case) * 0.4 / 0.6)), TRUE),
    versions = sapply(c("nnet", "survey"), function(name) format(packageVersion(name)), simplify = FALSE)
  )
  jsonlite::write_json(found, "thresholds.json", digits = 12, auto_unbox = TRUE)
})
