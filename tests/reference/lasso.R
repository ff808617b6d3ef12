# glmnet's penalties, probabilities and cross-validation. It also runs alone.
local({
  suppressMessages(library(glmnet))
  glmnet.control(fdev = 0, devmax = 1)
  beps <- carData::BEPS
  beps$w <- 1 + seq_len(nrow(beps)) %% 3
  terms <- "vote ~ age + Blair + Hague + Kennedy + Europe * political.knowledge + gender"
  x <- model.matrix(as.formula(terms), beps)[, -1]
  places <- c(2, 10, 30, 60, 100)
  figures <- function(x, y, grouped, alpha, ...) {
    fit <- glmnet(x, y, family = "multinomial", alpha = alpha, thresh = 1e-16, maxit = 1e8,
                  type.multinomial = if (grouped) "grouped" else "ungrouped", ...)
    found <- predict(fit, x[1:12, ], type = "response")
    list(grouped = grouped, l1_ratio = alpha, penalties = fit$lambda[places],
         probabilities = lapply(places, function(at) unname(found[, , at])))
  }
  each_kind <- function(...) list(
    figures(..., grouped = TRUE, alpha = 1), figures(..., grouped = FALSE, alpha = 1),
    figures(..., grouped = TRUE, alpha = 0.4), figures(..., grouped = FALSE, alpha = 0.4)
  )
  # The tests build this design, of more columns than rows, in the same way.
  wide <- outer(1:30, 1:60, function(i, j) sin(i * i * j + j * j))
  validated <- cv.glmnet(x, beps$vote, family = "multinomial", type.multinomial = "grouped",
                         foldid = 1 + seq_len(nrow(x)) %% 5, thresh = 1e-16, maxit = 1e8,
                         lambda = glmnet(x, beps$vote, family = "multinomial", type.multinomial = "grouped")$lambda)
  found <- list(
    formula = terms, places = places - 1,
    plain = each_kind(x, beps$vote),
    weighted = each_kind(x, beps$vote, weights = beps$w),
    wide = each_kind(wide, factor(1:30 %% 3)),
    unpenalised = each_kind(x, beps$vote, penalty.factor = as.numeric(colnames(x) != "age")),
    validation = list(deviance = validated$cvm, std_error = validated$cvsd,
                      min = validated$lambda.min, `1se` = validated$lambda.1se),
    versions = list(glmnet = format(packageVersion("glmnet")))
  )
  glmnet.control(factory = TRUE)
  jsonlite::write_json(found, "lasso.json", digits = I(10), auto_unbox = TRUE)
})
