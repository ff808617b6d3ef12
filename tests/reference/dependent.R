# Surveys, replicate weights, clusters and imputations. It also runs alone: Rscript dependent.R
# Coefficients are listed equation by equation. `options` are the arguments of `mn.multinom`.
local({
  suppressMessages({
    library(survey)
    library(VGAM)
  })
  tight <- glm.control(epsilon = 1e-14, maxit = 100)
  tight_vglm <- vglm.control(epsilon = 1e-11, criterion = "coefficients", maxit = 100, half.stepsizing = FALSE)
  errors <- function(covariance) unname(sqrt(diag(as.matrix(covariance))))
  column <- function(name) if (!is.null(name)) reformulate(name)

  # ---- Data: 32 clusters of unequal size, with z shared within each ----

  set.seed(2012)
  sizes <- pmax(4, round(rlnorm(32, 2.8, 0.7)))
  psu <- rep(1:32, sizes)
  n <- length(psu)
  per_stratum <- c(3, 4, 5, 6, 4, 7, 3)
  stratum <- rep(1:7, per_stratum)[psu]
  population <- c(4, 10, 8, 60, 5, 20, 12)[stratum]
  sites <- data.frame(
    psu, stratum, pair = (psu + 1) %/% 2, lone = ifelse(psu %in% c(3, 18), 100 + psu, stratum),
    population, fraction = c(0.75, 0.4, 0.625, 0.1, 0.8, 0.35, 0.25)[stratum],
    w = round(runif(32, 10, 60)[psu] * runif(n, 0.5, 2), 1),
    x = round(rnorm(n) + rnorm(32, sd = 0.5)[psu], 2), z = round(rnorm(32), 2)[psu],
    group = sample(c("p", "q", "r", "s"), n, TRUE), k = sample(rep_len(sprintf("k%02d", 1:28), n))
  )
  scores <- with(sites, cbind(0, 0.5 * x + 0.3 * z, 0.4 * (group == "q") - 0.4 * x)) +
    matrix(rnorm(96, sd = 0.5), 32)[psu, ] - log(matrix(rexp(3 * n), n))
  sites$y <- c("a", "b", "c")[max.col(scores)]
  sites$two <- ifelse(sites$y == "b", "yes", "no")
  write.csv(sites, "data/sites.csv", row.names = FALSE, quote = FALSE)

  # `load_dependent` in support.py builds these in the same way.
  read <- function(path) read.csv(path, stringsAsFactors = TRUE, na.strings = "")
  rows <- transform(
    read("../data/inputs/rows.csv"),
    lone = c(1, 1, 1, 2, 2, 2, 3, 3, 3, 3, 3, 4)[psu], stratum = (psu - 1) %/% 4,
    two = factor(ifelse(y == "a", "no", "yes"))
  )
  imputed <- read("../data/inputs/imputed.csv")
  imputed <- cbind(imputed, rows[imputed$.id, c("psu", "stratum", "w", "two")])
  nhanes <- transform(
    read("../../multinomial/datasets/nhanes.csv.gz"),
    dep = factor(ifelse(Depressed == "No days", "no", "yes")),
    Depressed = factor(Depressed, c("No days", "Several days", "Most days")),
    Race1 = factor(Race1, c("White", "Black", "Mexican", "Hispanic", "Other"))
  )
  sites <- read("data/sites.csv")
  sets <- list(sites = sites, rows = rows, nhanes = nhanes)

  # ---- Fits ----

  n_equations <- function(formula, data) nlevels(data[[all.vars(formula)[1]]]) - 1
  # VGAM lists coefficients column by column.
  by_equation <- function(size, equations) c(t(matrix(seq_len(size), equations)))

  # glm's weights lag one step behind its coefficients, so each is started again from its end.
  fit_glm <- function(formula, data) {
    start <- coef(glm(formula, binomial, data, control = tight))
    glm(formula, binomial, data, control = tight, start = start)
  }
  fit_plain <- function(formula, data, weights = rep(1, nrow(data))) {
    fit <- do.call(vglm, list(
      formula, multinomial(refLevel = 1), data[weights > 0, ],
      weights = weights[weights > 0] / mean(weights), control = tight_vglm
    ))
    order <- by_equation(length(coef(fit)), n_equations(formula, data))
    list(coef = unname(coef(fit))[order], V = unname(vcov(fit))[order, order])
  }
  # V is the design's covariance and V0 the model's.
  fit_survey <- function(formula, design) {
    equations <- n_equations(formula, design$variables)
    if (equations == 1) {
      arguments <- list(formula, design, family = quasibinomial(), control = tight)
      start <- coef(do.call(svyglm, arguments))
      fit <- do.call(svyglm, c(arguments, list(start = start)))
      return(list(coef = unname(coef(fit)), V = vcov(fit), V0 = fit$naive.cov, svyglm = fit))
    }
    design <- design[complete.cases(design$variables[all.vars(formula)]) & weights(design) > 0, ]
    fit <- svyVGAM::svy_vglm(formula, design, family = multinomial(refLevel = 1), control = tight_vglm)
    order <- by_equation(length(coef(fit)), equations)
    list(coef = unname(coef(fit))[order], V = vcov(fit)[order, order], V0 = vcov(fit$fit)[order, order])
  }
  design_of <- function(data, options) {
    svydesign(
      if (is.null(options$cluster)) ~1 else column(options$cluster), strata = column(options$strata),
      weights = if (is.null(options$sampling_weights)) rep(1, nrow(data)) else column(options$sampling_weights),
      fpc = column(options$fpc), data = data, nest = TRUE
    )
  }
  subpopulation <- function(design, condition) {
    if (is.null(condition)) design else design[eval(str2lang(condition), design$variables), ]
  }
  # The positions of each term's coefficients, in all equations.
  term_positions <- function(formula, data) {
    assign <- rep(attr(model.matrix(formula, data), "assign"), n_equations(formula, data))
    labels <- attr(terms(formula), "term.labels")
    setNames(lapply(seq_along(labels), function(term) which(assign == term)), labels)
  }
  f_test <- function(statistic, df, df_denom) {
    list(statistic = statistic, df = df, df_denom = df_denom, p_value = pf(statistic, df, df_denom, lower.tail = FALSE))
  }

  # R gives the Wald statistics and eigenvalues; the two F tests are made from them here.
  survey_results <- function(fit, formula, data, d) {
    positions <- term_positions(formula, data)
    parts <- Map(function(term, at) {
      if (!is.null(fit$svyglm)) {
        working <- regTermTest(fit$svyglm, term, method = "WorkingWald", df = d)
        wald <- regTermTest(fit$svyglm, term, df = Inf)
        return(list(wald = c(wald$chisq), working = c(working$chisq), lambda = Re(working$lambda)))
      }
      b <- fit$coef[at]
      list(
        wald = sum(b * solve(fit$V[at, at], b)), working = sum(b * solve(fit$V0[at, at], b)),
        lambda = Re(eigen(solve(fit$V0[at, at], fit$V[at, at]))$values)
      )
    }, names(positions), positions)
    list(
      coef = fit$coef, se = errors(fit$V), df = d,
      rao_scott = lapply(parts, function(part) {
        nu <- sum(part$lambda)^2 / sum(part$lambda^2)
        f_test(part$working / sum(part$lambda), nu, nu * d)
      }),
      wald = lapply(parts, function(part) {
        k <- length(part$lambda)
        f_test(part$wald * (d - k + 1) / (d * k), k, d - k + 1)
      })
    )
  }

  # ---- Surveys ----

  survey_case <- function(formula, set, ...) {
    options <- list(...)
    model <- as.formula(formula)
    data <- sets[[set]]
    old <- base::options(survey.lonely.psu = if (is.null(options$lone_cluster)) "fail" else options$lone_cluster)
    on.exit(base::options(old))
    whole <- design_of(data, options)
    design <- subpopulation(whole, options$subset)
    # Every cluster counts in a stratum that holds fitted rows. R's degf counts only those that hold some.
    fitted <- complete.cases(design$variables[all.vars(model)]) & weights(design) > 0
    d <- degf(whole[whole$strata[[1]] %in% design$strata[[1]][fitted], ])
    c(list(formula = formula, data = set, options = options), survey_results(fit_survey(model, design), model, data, d))
  }
  # One case with two classes and one with three.
  both <- function(name, make, ..., terms = "x + z + group") {
    setNames(lapply(paste(c("two", "y"), "~", terms), make, ...), paste0(name, c("_2", "_3")))
  }
  on_sites <- function(name, ...) both(name, survey_case, "sites", sampling_weights = "w", ...)
  stratified <- function(name, ...) on_sites(name, cluster = "psu", strata = "stratum", ...)
  with_lone <- function(name, ...) on_sites(name, cluster = "psu", strata = "lone", ...)
  on_rows <- function(rule) {
    survey_case("y ~ x", "rows", sampling_weights = "w", cluster = "psu", strata = "lone", lone_cluster = rule)
  }
  adults <- function(formula) {
    survey_case(formula, "nhanes", sampling_weights = "wt", cluster = "SDMVPSU", strata = "SDMVSTRA", subset = "Age >= 20")
  }
  surveys <- c(
    on_sites("weights"), on_sites("clusters", cluster = "psu"), on_sites("strata", strata = "stratum"),
    stratified("design"), stratified("fpc_sizes", fpc = "population"), stratified("fpc_fractions", fpc = "fraction"),
    stratified("lacks_clusters", subset = "(psu != 2) & (psu != 9) & (psu != 30) & (psu != 31) & (x > -1)"),
    stratified("lacks_strata", subset = "(stratum != 2) & (stratum != 7) & (psu != 14)"),
    stratified("lacks_strata_fpc", subset = "(stratum != 2) & (psu != 14)", fpc = "population"),
    with_lone("certainty", lone_cluster = "certainty"), with_lone("adjust", lone_cluster = "adjust"),
    with_lone("average", lone_cluster = "average"),
    with_lone("average_lacks_strata", lone_cluster = "average", subset = "stratum != 2"),
    list(
      rows_certainty = on_rows("certainty"), rows_adjust = on_rows("adjust"),
      nhanes_scaled = adults("dep ~ scale(BMI) + scale(Age)"), nhanes_race = adults("dep ~ Age + Race1"),
      nhanes_3 = adults("Depressed ~ Age + Gender + Race1")
    )
  )

  # ---- Replicate weights, kept as a multiplier for each cluster and replicate ----

  replicated <- function(strata, ...) {
    as.svrepdesign(design_of(sites, list(sampling_weights = "w", cluster = "psu", strata = strata)), ...)
  }
  by_cluster <- function(design) unname(as.matrix(weights(design, "replication"))[!duplicated(sites$psu), ])
  jkn <- replicated("stratum", "JKn")
  signs <- 2 * hadamard(35) - 1
  multipliers <- list(
    JK1 = by_cluster(replicated(NULL, "JK1")), JKn = by_cluster(jkn), BRR = by_cluster(replicated("pair", "BRR")),
    Fay = by_cluster(replicated("pair", "Fay", fay.rho = 0.3)),
    SDR = unname(1 + (signs[2:33, ] - signs[3:34, ]) / 2^1.5),
    bootstrap = by_cluster(replicated("stratum", "subbootstrap", replicates = 20))
  )

  # Average probabilities, the same at x = 1, and the average slopes of x.
  margins_of <- function(coef, formula, data) {
    x <- model.matrix(formula, data)
    coef <- cbind(0, matrix(coef, ncol(x)))
    probabilities <- function(x) proportions(exp(x %*% coef), 1)
    p <- probabilities(x)
    slopes <- coef[colnames(x) == "x", ]
    x[, "x"] <- 1
    values <- cbind(p, probabilities(x), p * outer(-c(p %*% slopes), slopes, "+"))
    colSums(data$w * values) / sum(data$w)
  }
  replicate_results <- function(formula, design) {
    data <- design$variables
    full <- fit_plain(formula, data, weights(design, "sampling"))
    found <- withReplicates(design, function(weights, data) {
      coef <- fit_plain(formula, data, weights)$coef
      c(coef, margins_of(coef, formula, data))
    })
    own <- seq_along(full$coef)
    covariance <- as.matrix(vcov(found))
    fit <- list(coef = full$coef, V = covariance[own, own], V0 = full$V)
    if (n_equations(formula, data) == 1) {
      fit <- fit_survey(formula, design)
      stopifnot(all.equal(errors(fit$V), errors(covariance)[own], tolerance = 1e-8))
    }
    margins <- list(estimate = unname(coef(found))[-own], se = errors(covariance)[-own])
    c(survey_results(fit, formula, data, degf(design)), list(margins = margins))
  }
  replicate_case <- function(formula, type, ...) {
    options <- list(sampling_weights = "w", replicate_type = type, ...)
    whole <- svrepdesign(
      data = sites, weights = ~w, repweights = sites$w * multipliers[[type]][sites$psu, ], combined.weights = TRUE,
      type = if (type == "SDR") "successive-difference" else type, rho = options$replicate_rho,
      scale = switch(type, JK1 = 31 / 32, JKn = 1), rscales = options$replicate_scales,
      mse = identical(options$replicate_center, "estimate")
    )
    design <- subpopulation(whole, options$subset)
    stopifnot(degf(design) == degf(whole), design$mse == identical(options$replicate_center, "estimate"))
    c(list(formula = formula, data = "sites", options = options), replicate_results(as.formula(formula), design))
  }
  centred_both_ways <- function(type, ...) {
    c(
      both(type, replicate_case, type, ...),
      both(paste0(type, "_mse"), replicate_case, type, ..., replicate_center = "estimate")
    )
  }
  replicates <- c(
    centred_both_ways("JK1"), centred_both_ways("JKn", replicate_scales = jkn$rscales), centred_both_ways("BRR"),
    centred_both_ways("Fay", replicate_rho = 0.3), centred_both_ways("SDR"), centred_both_ways("bootstrap"),
    both("BRR_subpopulation", replicate_case, "BRR", subset = "x > -1")
  )

  jackknife_case <- function(formula, set, ...) {
    options <- list(cov_type = "jackknife", ...)
    data <- sets[[set]]
    data$g <- NULL  # a column of this name breaks svyglm on replicates
    design <- as.svrepdesign(design_of(data, options), if (is.null(options$strata)) "JK1" else "JKn")
    results <- replicate_results(as.formula(formula), design)
    c(list(formula = formula, data = set, options = options), results[c("coef", "se", "df")])
  }
  jackknives <- c(
    both("rows", jackknife_case, "rows", terms = "x + z"), both("clusters", jackknife_case, "sites", cluster = "psu"),
    both("strata", jackknife_case, "sites", sampling_weights = "w", cluster = "psu", strata = "stratum")
  )

  # ---- Clusters, with two classes ----

  # CR2 depends on which square root is taken. Ours is clubSandwich's on the glm's last least-squares
  # step, with rows scaled to unit variance. On the glm itself (`on_glm`) it is the same only where
  # fitted variances are constant within clusters.
  standardised <- function(fit) {
    root <- sqrt(fit$weights)
    x <- root * model.matrix(fit)
    y <- root * (fit$linear.predictors + residuals(fit, "working"))
    lm(y ~ 0 + x)
  }
  cluster_case <- function(formula, set, joint) {
    data <- sets[[set]]
    logistic <- fit_glm(as.formula(formula), data)
    on_glm <- clubSandwich::coef_test(logistic, "CR2", cluster = data$psu, test = "Satterthwaite")
    fit <- standardised(logistic)
    covariance <- function(model, type) clubSandwich::vcovCR(model, data$psu, type)
    cr2 <- covariance(fit, "CR2")
    unit <- diag(length(coef(fit)))
    htz <- function(at) {
      test <- clubSandwich::Wald_test(fit, unit[at, , drop = FALSE], cr2, test = "HTZ")
      list(statistic = test$Fstat, df = test$df_num, df_denom = test$df_denom, p_value = test$p_val)
    }
    each <- clubSandwich::coef_test(fit, cr2, test = "Satterthwaite")
    weights <- unit[1, ] - 2 * unit[2, ] + 0.5 * unit[nrow(unit), ]
    contrast <- clubSandwich::linear_contrast(fit, cr2, rbind(weights), test = "Satterthwaite")
    # A term with nearly as many coefficients as there are clusters has no test.
    small <- Filter(function(at) length(at) < 10, term_positions(as.formula(formula), data))
    list(
      formula = formula, data = set, options = list(cluster = "psu"),
      coef = unname(coef(logistic)), se = each$SE, df = each$df_Satt, on_glm = list(se = on_glm$SE, df = on_glm$df_Satt),
      CR1 = errors(covariance(logistic, "CR1")), CR3 = errors(covariance(logistic, "CR3")),
      contrast = list(weights = weights, estimate = contrast$Est, se = contrast$SE, df = contrast$df),
      joint = list(matrix = unit[joint, ], test = htz(joint)), anova = lapply(small, htz)
    )
  }
  clusters <- list(
    equal = cluster_case("two ~ x + z + g", "rows", 2:3), unequal = cluster_case("two ~ x + z + group", "sites", 2:4),
    shared = cluster_case("two ~ z + fraction", "sites", 2:3),
    wide = cluster_case("two ~ x + z + group + k", "sites", c(2, 3, 5, 10, 33))
  )

  totals <- aggregate(cbind(no = two == "no", yes = two == "yes") ~ psu + z, sites, sum)
  counted <- fit_glm(cbind(yes, no) ~ z, totals)
  counts <- list(
    data = as.list(totals), coef = unname(coef(counted)),
    HC0 = errors(sandwich::vcovHC(counted, "HC0")), HC1 = errors(sandwich::vcovHC(counted, "HC1"))
  )

  # ---- Imputations ----

  copies <- split(imputed, imputed$.imp)
  pooled <- function(fits, weights, df) {
    parts <- lapply(seq_len(nrow(weights)), function(i) {
      estimates <- sapply(fits, function(fit) sum(weights[i, ] * fit$coef))
      variances <- sapply(fits, function(fit) c(weights[i, ] %*% fit$V %*% weights[i, ]))
      mice::pool.scalar(estimates, variances, n = df + 1, k = 1)
    })
    part <- function(name) sapply(parts, `[[`, name)
    list(coef = part("qbar"), se = sqrt(part("t")), df = part("df"), fmi = part("fmi"))
  }
  d1 <- function(fits, at, df) {
    names <- paste0("b", seq_along(fits[[1]]$coef))
    estimates <- sapply(fits, function(fit) setNames(fit$coef, names))
    variances <- sapply(fits, function(fit) structure(fit$V, dimnames = list(names, names)), simplify = "array")
    test <- mitml::testConstraints(qhat = estimates, uhat = variances, constraints = names[at], method = "D1", df.com = df)$test
    list(statistic = test[1], df = test[2], df_denom = test[3], p_value = test[4])
  }
  imputed_case <- function(formula) {
    fits <- lapply(copies, fit_plain, formula = as.formula(formula))
    unit <- diag(length(fits[[1]]$coef))
    df <- nrow(rows) - nrow(unit)
    positions <- term_positions(as.formula(formula), imputed)
    slopes <- sort(unname(unlist(positions)))
    weights <- unit[2, ] - unit[nrow(unit), ]
    c(list(formula = formula, options = setNames(list(), character())), pooled(fits, unit, df), list(
      df_complete = df, df_if_infinite = pooled(fits, unit, Inf)$df,
      contrast = c(list(weights = weights), pooled(fits, rbind(weights), df)),
      joint = list(matrix = unit[slopes, ], test = d1(fits, slopes, df)),
      # Reiter's df needs k (m - 1) > 4, so five copies give none for a single coefficient.
      anova = lapply(Filter(function(at) length(at) > 1, positions), d1, fits = fits, df = df)
    ))
  }
  imputed_survey_case <- function(formula) {
    options <- list(sampling_weights = "w", cluster = "psu", strata = "stratum")
    designs <- lapply(copies, design_of, options)
    fits <- lapply(designs, fit_survey, formula = as.formula(formula))
    c(list(formula = formula, options = options), pooled(fits, diag(length(fits[[1]]$coef)), degf(designs[[1]])))
  }
  imputations <- c(both("plain", imputed_case, terms = "x + z"), both("survey", imputed_survey_case, terms = "x + z"))

  packages <- c("base", "survey", "svyVGAM", "VGAM", "clubSandwich", "sandwich", "mice", "mitml")
  jsonlite::write_json(list(
    surveys = surveys, multipliers = multipliers, replicates = replicates, jackknives = jackknives,
    clusters = clusters, counts = counts, imputations = imputations,
    versions = sapply(packages, function(p) as.character(packageVersion(p)), simplify = FALSE)
  ), "dependent.json", digits = I(12), auto_unbox = TRUE, na = "null")
})
