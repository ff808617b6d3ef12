# What nnet::multinom itself finds and prints.

held_out <- c(5, 6, 10, 12, 16, 17, 33, 34, 37, 50, 59, 64, 65, 67, 73, 76, 78, 82, 91, 95, 101, 109, 111, 124, 130, 131, 135, 137, 145, 148)
sets$iris_train <- iris[-held_out, ]

# `options` are ours, and the rest are the same thing said to R.
nnet_case <- function(formula, set, options = list(), ...) {
  data <- sets[[set]]
  if (!is.null(options$baseline)) {
    outcome <- all.vars(as.formula(formula))[1]
    data[[outcome]] <- relevel(data[[outcome]], options$baseline)
  }
  arguments <- list(formula = as.formula(formula), data = data, ...)
  trace <- capture.output(fit <- do.call(multinom, arguments))
  report <- summary(fit)
  printed <- capture.output(print(report))
  list(
    formula = formula, data = set, options = options,
    coef = unname(rbind(report$coefficients)), se = unname(rbind(report$standard.errors)),
    deviance = deviance(fit), aic = fit$AIC, converged = fit$convergence == 0,
    fitted = unname(head(fitted(fit), 8)), fitted_classes = I(tail(c(fit$lev, fit$lab), ncol(fitted(fit)))),
    residuals = unname(head(residuals(fit), 8)),
    trace = trace, printed = printed[which(printed == "Coefficients:"):length(printed)]
  )
}

save_json(list(
  nnet_case("Species ~ .", "iris"),
  nnet_case("Species ~ .", "iris_train"),
  nnet_case("Species ~ Sepal.Length + Sepal.Width", "iris", list(maxiter = 15), maxit = 15),
  nnet_case("Species ~ .", "iris", list(decay = 0.1), decay = 0.1),
  nnet_case("Species ~ Petal.Length", "iris", list(reltol = 1e-4), reltol = 1e-4),
  nnet_case("I(Species == 'setosa') ~ Petal.Length", "iris", list(abstol = 0.01), abstol = 0.01),
  nnet_case("vote ~ .", "BEPS"),
  nnet_case("vote ~ age + gender + Europe * political.knowledge", "BEPS", list(baseline = "Labour")),
  nnet_case("vote ~ 1", "BEPS"),
  nnet_case("gender ~ age + vote + Europe", "BEPS"),
  nnet_case("gender ~ age + offset(Europe / 10)", "BEPS"),
  nnet_case("vote ~ age + offset(cbind(0, Blair / 2, Kennedy / 3))", "BEPS"),
  nnet_case("vote ~ Blair + Hague + I(Blair - Hague)", "BEPS"),
  nnet_case("vote ~ sex + age + income + statusquo", "Chile"),
  nnet_case("Sat ~ Infl + Type + Cont", "housing", list(weights = "Freq"), weights = sets$housing$Freq),
  nnet_case(
    "Sat ~ Infl + Type + Cont", "housing",
    list(weights = "Freq", contrasts = list(Infl = "poly", Type = "helmert", Cont = "sum")),
    Hess = TRUE, # without it, R takes its standard errors from treatment contrasts
    weights = sets$housing$Freq, contrasts = list(Infl = "contr.poly", Type = "contr.helmert", Cont = "contr.sum")
  ),
  nnet_case("cbind(Low, Medium, High) ~ Infl + Type", "housing_counts"),
  nnet_case("cbind(Low, High) ~ Infl + Cont", "housing_counts"),
  nnet_case("partic ~ hincome + children + region", "Womenlf")
), "nnet")

set.seed(1)
columns <- lapply(1:150, function(i) signif(rnorm(sample(1:4, 1)) * 10^sample(-7:7, 1) * 10^sample(0:2, 1), sample(c(2, 5, 12), 1)))
save_json(lapply(columns, function(x) list(values = I(x), text = I(trimws(format(x))))), "number_formats")

matrices <- lapply(1:40, function(i) {
  names <- strrep("x", sample(3:19, 9, replace = TRUE))
  values <- matrix(signif(rnorm(18), 9), 2, dimnames = list(c("a", strrep("b", i %% 9 + 1)), names))
  list(values = unname(values), rows = rownames(values), columns = names, printed = capture.output(print(values)))
})
save_json(matrices, "matrix_layouts")

quiet <- function(formula, data) do.call(multinom, list(as.formula(formula), data, trace = FALSE, reltol = 1e-14, maxit = 1000))
searched <- function(start, ...) {
  capture.output(found <- step(quiet(start, sets$BEPS), trace = 0, ...))
  list(terms = I(attr(terms(found), "term.labels")), deviance = deviance(found))
}
save_json(list(
  backward = searched("vote ~ (gender + Blair + Europe + economic.cond.household)^2"),
  bic = searched("vote ~ (gender + Blair + Europe + economic.cond.household)^2", k = log(nrow(sets$BEPS))),
  both = searched("vote ~ gender", scope = ~ (gender + Blair + Hague + Europe)^2)
), "step")
