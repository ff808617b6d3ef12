# Converged fits. nnet is no reference here: it stops early, and its errors are wrong on Chile.

vglm_fit <- function(formula, data, weights = NULL, baseline = 1, offset = NULL) {
  suppressWarnings(do.call(VGAM::vglm, list(
    formula = as.formula(formula), family = VGAM::multinomial(refLevel = baseline), data = data,
    weights = weights, offset = offset, epsilon = 1e-14, maxit = 100
  )))
}

exact_case <- function(formula, set, weights = NULL, baseline = NULL) {
  data <- sets[[set]]
  fit <- vglm_fit(formula, data, if (!is.null(weights)) data[[weights]], if (is.null(baseline)) 1 else baseline)
  coef <- VGAM::coef(fit, matrix = TRUE)
  list(
    formula = formula, data = set, options = Filter(Negate(is.null), list(weights = weights, baseline = baseline)),
    terms = I(rownames(coef)), coef = unname(coef),
    se = matrix(sqrt(diag(VGAM::vcov(fit))), nrow(coef), byrow = TRUE),
    llf = sum(as.vector(VGAM::weights(fit, type = "prior")) * fit@y * log(VGAM::fitted(fit))),
    fitted = unname(head(VGAM::fitted(fit), 5))
  )
}

save_json(list(
  exact_case("vote ~ .", "BEPS"),
  exact_case("vote ~ age + gender + Europe * political.knowledge", "BEPS", baseline = "Labour"),
  exact_case("vote ~ ns(age, 3) + poly(Europe, 2) + factor(Hague)", "BEPS"),
  exact_case("vote ~ sex + age + income + statusquo", "Chile"),
  exact_case("vote ~ . + I(income^2)", "Chile"),
  exact_case("Sat ~ Infl + Type + Cont", "housing", weights = "Freq"),
  exact_case("cbind(Low, Medium, High) ~ Infl * Type + Cont", "housing_counts"),
  exact_case("gender ~ age + vote + Europe", "BEPS"),
  exact_case("partic ~ 0 + children + hincome", "Womenlf")
), "exact")

with_offset <- with(sets$BEPS, vglm_fit("vote ~ age", sets$BEPS, offset = cbind(Blair / 2, Kennedy / 3)))
null_offset <- with(sets$BEPS, vglm_fit("vote ~ 1", sets$BEPS, offset = cbind(Blair / 2, Kennedy / 3)))

tight <- glm.control(epsilon = 1e-14, maxit = 100)
against_baseline <- lapply(c("Labour", "Liberal Democrat"), function(class) {
  rows <- sets$BEPS[sets$BEPS$vote %in% c("Conservative", class), ]
  unname(summary(glm(vote == class ~ age + gender + Europe, binomial, rows, control = tight))$coefficients[, 1:2])
})
aliased <- glm(gender ~ age + I(2 * age + 1) + Blair + Hague + I(Blair - Hague) + Europe, binomial, sets$BEPS, control = list(epsilon = 1e-10))

save_json(list(
  offset = list(coef = unname(VGAM::coef(with_offset, matrix = TRUE)), llf = VGAM::logLik(with_offset), llnull = VGAM::logLik(null_offset)),
  against_baseline = against_baseline,
  aliased = list(coef = unname(coef(aliased)), se = unname(sqrt(diag(vcov(aliased)))), aic = AIC(aliased))
), "exact_special")
