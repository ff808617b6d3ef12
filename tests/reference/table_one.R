# Table 1's tests and standardised differences. It also runs alone: Rscript table_one.R
# `options` are the arguments of `mn.table_one`. Each case has p for x's mean, x's median and `group`.
local({
  suppressMessages(library(survey))
  sites <- read.csv("data/sites.csv", stringsAsFactors = TRUE)
  smd <- function(table) unname(tableone::ExtractSmd(table)[, 1])
  both <- function(case, ...) lapply(c(two = "two", y = "y"), case, ...)

  # ---- Independent rows: the first `n` ----

  plain <- function(by, n) {
    rows <- head(sites, n)
    g <- rows[[by]]
    counts <- table(g, rows$group)
    sparse <- any(suppressWarnings(chisq.test(counts))$expected < 5)
    list(
      by = by, n = n,
      p = c(
        oneway.test(rows$x ~ g)$p.value,
        suppressWarnings(if (nlevels(g) == 2) wilcox.test(rows$x ~ g) else kruskal.test(rows$x ~ g))$p.value,
        (if (sparse) fisher.test(counts) else chisq.test(counts, correct = FALSE))$p.value
      ),
      smd = smd(tableone::CreateTableOne(c("x", "group"), by, rows, test = FALSE))
    )
  }
  independent <- unname(c(both(plain, 24), both(plain, 45), both(plain, nrow(sites))))

  # ---- Surveys ----

  # R's statistic, on the design's degrees of freedom: t for two groups, and otherwise Rao and Scott's F.
  number_p <- function(design, name, by, d) {
    model <- svyglm(reformulate(by, name), design)
    if (length(coef(model)) == 2) {
      return(2 * pt(-abs(unname(svyttest(reformulate(by, name), design)$statistic)), d))
    }
    test <- regTermTest(model, by, method = "WorkingWald")
    lambda <- test$lambda
    nu <- sum(lambda)^2 / sum(lambda^2)
    pf(drop(test$chisq) / sum(lambda), nu, nu * d, lower.tail = FALSE)
  }
  surveyed <- function(by, design, options) {
    d <- degf(design)
    w <- weights(design, "sampling")
    x <- design$variables$x
    ranked <- update(design, r = sapply(x, function(v) sum(w[x < v]) + sum(w[x == v]) / 2) / sum(w))
    linearised <- !inherits(design, "svyrep.design")
    list(
      by = by, options = options,
      p = c(
        number_p(design, "x", by, d), number_p(ranked, "r", by, d),
        unname(svychisq(reformulate(c(by, "group")), design)$p.value)
      ),
      smd = if (linearised) smd(tableone::svyCreateTableOne(c("x", "group"), by, design, test = FALSE))
    )
  }
  full <- svydesign(~psu, strata = ~stratum, weights = ~w, data = sites)
  given <- list(sampling_weights = "w", cluster = "psu", strata = "stratum")
  jackknife <- as.svrepdesign(svydesign(~psu, weights = ~w, data = sites), "JK1")
  surveys <- unname(c(
    both(surveyed, full, given),
    both(surveyed, subset(full, x > -1), c(given, subset = "x > -1")),
    both(surveyed, svydesign(~psu, strata = ~stratum, weights = ~w, fpc = ~population, data = sites), c(given, fpc = "population")),
    both(surveyed, svydesign(~1, weights = ~w, data = sites), given[1]),
    both(surveyed, svydesign(~1, strata = ~stratum, weights = ~w, data = sites), given[-2]),
    both(surveyed, jackknife, list(sampling_weights = "w", replicate_weights = "rw[0-9]+", replicate_type = "JK1"))
  ))
  # Without ties, since svyranktest ranks those by the order of the rows.
  untied <- svyranktest(I(x + seq_along(x) / 1e6) ~ two, full)$p.value
  empty_cell <- svychisq(~ y + group, subset(full, y != "a" | group != "p"))$p.value

  # ---- Clusters ----

  clustered <- function(by) {
    sapply(list(sites$x, rank(sites$x)), function(value) {
      model <- lm(value ~ sites[[by]])
      slopes <- clubSandwich::constrain_zero(seq_along(coef(model))[-1])
      clubSandwich::Wald_test(model, slopes, "CR2", cluster = sites$psu, test = "HTZ")$p_val
    })
  }

  # ---- Imputations: D1 of the groups' means, with Welch's variances and df ----

  imputed <- split(read.csv("../data/inputs/imputed.csv"), ~.imp)
  imputed <- imputed[names(imputed) != "0"]
  pooled <- function(name) {
    parts <- lapply(imputed, function(copy) split(copy[[name]], copy$y))
    contrasts <- cbind(-1, diag(2))
    qhat <- sapply(parts, function(part) contrasts %*% sapply(part, mean))
    rownames(qhat) <- c("b", "c")
    uhat <- sapply(parts, simplify = "array", function(part) {
      contrasts %*% diag(sapply(part, var) / lengths(part)) %*% t(contrasts)
    })
    df <- mean(sapply(imputed, function(copy) oneway.test(copy[[name]] ~ copy$y)$parameter[2]))
    mitml::testConstraints(qhat = qhat, uhat = uhat, constraints = c("b", "c"), df.com = df)$test[4]
  }
  varies <- Filter(function(name) any(imputed[[1]][[name]] != imputed[[2]][[name]]), c("x", "z"))

  large <- matrix(c(30, 22, 18, 25, 1, 20, 31, 15, 22, 4, 26, 17, 28, 19, 0), 3, byrow = TRUE)
  packages <- c("base", "survey", "clubSandwich", "mitml", "tableone")
  jsonlite::write_json(list(
    independent = independent, surveys = surveys, empty_cell = unname(empty_cell), untied = unname(untied),
    clusters = both(clustered),
    imputations = sapply(varies, pooled, simplify = FALSE),
    large = list(table = large, p = fisher.test(large, workspace = 2e8)$p.value),
    versions = sapply(packages, function(p) as.character(packageVersion(p)), simplify = FALSE)
  ), "table_one.json", digits = I(12), auto_unbox = TRUE, null = "null")
})
