beps <- sets$BEPS
plain <- function(x) unname(as.matrix(x))

firth_case <- function(formula, set, weights = NULL) {
  data <- sets[[set]]
  fit <- do.call(brglm2::brmultinom, list(
    as.formula(formula), data, weights = if (is.null(weights)) rep(1, nrow(data)) else data[[weights]],
    type = "AS_mean", epsilon = 1e-11, maxit = 2000
  ))
  report <- summary(fit)
  list(
    formula = formula, data = set, options = Filter(Negate(is.null), list(weights = weights)),
    coef = unname(rbind(report$coefficients)), se = unname(rbind(report$standard.errors))
  )
}
firth <- list(
  firth_case("Species ~ Sepal.Length + Sepal.Width", "iris"),
  firth_case("Species ~ .", "iris"),
  firth_case("partic ~ hincome + children + region", "Womenlf"),
  firth_case("children ~ hincome + partic", "Womenlf"),
  firth_case("Sat ~ Infl + Type + Cont", "housing", "Freq")
)

binary <- glm(gender ~ age + vote * Europe, binomial, beps, control = tight)
additive <- glm(gender ~ age + vote + Europe + Blair, binomial, beps, control = tight)
converged <- multinom(vote ~ gender + Blair + Europe * political.knowledge, beps, trace = FALSE, reltol = 1e-15, maxit = 5000, Hess = TRUE)
grid <- summary(emmeans::emmeans(converged, ~ vote | Europe, at = list(Europe = c(2, 9)), mode = "prob", weights = "proportional"))
new <- predict(binary, beps[1:5, ], se.fit = TRUE)
hypothesis <- car::linearHypothesis(converged, c("Labour:Blair = Liberal Democrat:Blair", "Labour:gendermale = 0.1"))

# The multinomial model is a Poisson model with a row per class and an effect per respondent.
poisson_form <- function(data) {
  data$id <- seq_len(nrow(data))
  long <- merge(data, data.frame(class = levels(data$stype)))
  long$count <- as.numeric(long$stype == long$class)
  for (class in c("H", "M")) long[[class]] <- as.numeric(long$class == class)
  long
}
poisson_errors <- function(coef, covariance, predictor) {
  keep <- paste0(rep(c("H", "M"), each = 3), c("", ":meals", paste0(":", predictor)))
  keep <- ifelse(keep %in% names(coef), keep, sub("(.*):(.*)", "\\2:\\1", keep))
  list(coef = unname(coef[keep]), se = unname(sqrt(diag(covariance))[keep]))
}
poisson_formula <- function(predictor) as.formula(sprintf("count ~ 0 + factor(id) + H + M + (H + M):(meals + %s)", predictor))
clustered <- poisson_form(sets$apiclus1)
as_poisson <- glm(poisson_formula("ell"), poisson, clustered, control = tight)
by_survey <- function(data, predictor, ...) {
  design <- survey::svydesign(data = poisson_form(data), weights = ~w, nest = TRUE, ...)
  fit <- survey::svyglm(poisson_formula(predictor), design, family = quasipoisson, control = tight)
  poisson_errors(coef(fit), vcov(fit), predictor)
}
schools <- transform(sets$apiclus1, w = pw * (1 + mobility / 20), half = dnum %% 2)

stratified <- survey::svydesign(~1, strata = ~stype, weights = ~pw, data = sets$apistrat)
survey_errors <- function(design) {
  fit <- survey::svyglm(awards ~ meals + ell, design, family = quasibinomial, control = tight)
  list(coef = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))))
}
awards <- glm(awards ~ meals + ell, binomial, sets$apiclus1, control = tight)
errors <- function(covariance) list(coef = unname(coef(awards)), se = unname(sqrt(diag(covariance))))

save_json(list(
  firth = firth,
  anova_lr = plain(car::Anova(binary)), anova_wald = plain(car::Anova(binary, test.statistic = "Wald")[c(2, 1, 3)]),
  anova_multinom = plain(car::Anova(converged)),
  drop1 = plain(drop1(binary, test = "LRT")), add1 = plain(add1(additive, ~ . + vote:Europe + Hague, test = "LRT")),
  wald_test = unname(unlist(hypothesis[2, ])),
  profile = plain(suppressMessages(confint(profile(additive, del = 0.02, maxsteps = 200), level = 0.9))),
  emmeans = plain(grid[c("prob", "SE")]),
  link = list(fit = unname(new$fit), se = unname(new$se.fit)),
  vif = plain(car::vif(lm(Hague ~ age + vote + Europe + Blair, beps))),
  influence = plain(cbind(hatvalues(binary), cooks.distance(binary))[1:20, ]),
  errors = list(
    binary_hc0 = errors(sandwich::vcovHC(awards, "HC0")), binary_hc1 = errors(sandwich::vcovHC(awards, "HC1")),
    binary_cluster = errors(sandwich::vcovCL(awards, ~dnum, type = "HC0")),
    binary_strata = survey_errors(stratified), binary_domain = survey_errors(subset(stratified, mobility > 12)),
    hc0 = poisson_errors(coef(as_poisson), sandwich::vcovCL(as_poisson, clustered$id, type = "HC0", cadjust = FALSE), "ell"),
    cluster = poisson_errors(coef(as_poisson), sandwich::vcovCL(as_poisson, clustered$dnum, type = "HC0"), "ell"),
    weighted = by_survey(schools, "ell", ids = ~id),
    survey = by_survey(schools, "ell", ids = ~dnum, strata = ~half),
    survey_missing = by_survey(schools, "avg.ed", ids = ~dnum, strata = ~half)
  )
), "inference")
