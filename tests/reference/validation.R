# AUCs with DeLong's errors, calibration, and a survey's errors of them. It also runs alone.
local({
  suppressMessages({
    library(pROC)
    library(rms)
    library(VGAM)
    library(survey)
  })
  tight <- vglm.control(epsilon = 1e-13, maxit = 200)
  exact <- glm.control(epsilon = 1e-13)
  rows <- read.csv("../data/inputs/rows.csv", stringsAsFactors = TRUE)
  in_sample <- fitted(vglm(y ~ x + z, multinomial(refLevel = 1), rows, control = tight))

  beps <- carData::BEPS
  train <- beps[1:300, ]
  test <- beps[-(1:300), ]
  fit <- vglm(vote ~ Blair + Hague + gender, multinomial(refLevel = 1), train, control = tight)
  probs <- predict(fit, test, type = "response")
  test$w <- 1 + test$age / 30
  test$area <- seq_len(nrow(test)) %% 40
  by_class <- lapply(colnames(probs), function(class) {
    test$hit <- as.numeric(test$vote == class)
    test$logit <- qlogis(probs[, class])
    curve <- roc(test$hit, round(probs[, class], 12), direction = "<", quiet = TRUE)
    design <- svydesign(~area, weights = ~w, data = test)
    slope <- svyglm(hit ~ logit, design, family = quasibinomial, epsilon = 1e-13)
    knots <- quantile(test$logit, c(0.05, 0.35, 0.65, 0.95), type = 1)
    smooth <- glm(hit ~ rcs(logit, knots), binomial, test, control = exact)
    ends <- data.frame(logit = quantile(test$logit, c(0.01, 0.99), type = 1))
    list(
      auc = as.numeric(auc(curve)), auc_se = sqrt(var(curve, method = "delong")),
      intercept = unname(coef(glm(hit ~ offset(logit), binomial, test, control = exact))),
      slope = unname(val.prob(probs[, class], test$hit, pl = FALSE)["Slope"]),
      survey_slope = unname(coef(slope)[2]), survey_slope_se = unname(SE(slope)[2]),
      smooth_ends = unname(predict(smooth, ends, type = "response"))
    )
  })
  found <- list(
    rows_auc = as.numeric(multiclass.roc(rows$y, in_sample)$auc),
    auc = as.numeric(multiclass.roc(test$vote, round(probs, 12))$auc),
    classes = by_class,
    versions = sapply(c("pROC", "rms", "VGAM", "survey"), function(name) format(packageVersion(name)), simplify = FALSE)
  )
  jsonlite::write_json(found, "validation.json", digits = 12, auto_unbox = TRUE)
})
