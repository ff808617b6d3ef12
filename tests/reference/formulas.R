# model.matrix for seeded random formulas, and for each function and trap by hand.
set.seed(2)
n <- 24
shuffled <- function(values) sample(rep_len(values, n))
frame <- data.frame(
  y = shuffled(c("u", "v", "w")), x = round(rnorm(n), 2), z = round(runif(n, 1, 9), 2), x.size = shuffled(1:6),
  a = shuffled(c("apple", "Banana", "cherry")), b = shuffled(c("<18", "18-65")), g = shuffled(c("d", "c", "b", "a")),
  l = shuffled(c(TRUE, FALSE)), `my var` = round(rnorm(n), 1), check.names = FALSE
)
write.csv(frame, "data/formula_data.csv", row.names = FALSE)

atoms <- c(
  rep(c("x", "z", "a", "b", "g", "l"), 4), "x.size", "`my var`", "I(x^2)", "log(z)", "poly(z, 2)", "scale(x)",
  "factor(x.size > 3)", "I(z / x.size)", "ordered(g)", "relevel(factor(a), 'cherry')", "ns(z, 2)", "cut(z, 2)"
)
random_side <- function(depth) {
  if (depth == 0 || runif(1) < 0.2) return(sample(atoms, 1))
  operator <- sample(c("+", "+", "+", "*", "*", ":", ":", "/", "-", "%in%", "^"), 1)
  if (operator == "^") return(sprintf("(%s + %s + %s)^%d", sample(c("x", "a"), 1), sample(c("z", "b"), 1), random_side(depth - 1), sample(2:3, 1)))
  part <- function() sprintf(sample(c("%s", "(%s)"), 1), random_side(depth - 1))
  paste(part(), operator, part())
}
random_formula <- function() {
  paste0("y ~ ", sample(c("", "", "", "", "0 + ", "-1 + ", ". + "), 1), random_side(sample(1:3, 1)), sample(c("", "", "", "", " - 1", " + 1"), 1))
}

by_hand <- paste("y ~", c(
  ".", ". - x - a", "(. - g - `my var` - x.size)^2", "a/b/x", "x %in% a + a", "a:b - 1", "x + a:x + b:a", "0 + x:a + b", "a * b - a", "-(x) + z - 0",
  "I(x.size^2) + I(x.size %% 2) + I(x.size %/% 2) + I(-x^2) + I(2^-z) + I(x**3)", "I(x > 0 & z < 5 | !l)", "(x > 0) + z",
  "I(x.size %in% 1:3) + I(a %in% c('apple', 'cherry')) + I(a == 'Banana') + I(b != '<18')",
  "log(z, 2) + log(z, base = 3) + log2(z) + log10(z) + log1p(z) + exp(x) + sqrt(z) + abs(x) + round(z) + round(x, 1)",
  "pmin(x, 0) + pmax(x, z - 5, 0) + I(x - mean(x)) + I(z / sd(z)) + I(z > median(z)) + I((z - min(z)) / max(z))",
  "scale(x, scale = FALSE) + scale(z, center = FALSE) + scale(x.size, 2, 3)",
  "poly(x, 3) + poly(z, degree = 2, raw = TRUE) + stats::poly(x.size, 1)",
  "bs(x) + bs(z, df = 5) + splines::bs(`my var`, knots = c(-0.5, 0.5), degree = 2)", "0 + bs(z, df = 5, intercept = TRUE)",
  "ns(x, 1) + ns(z, df = 4) + splines::ns(x.size, knots = c(2, 4))", "ns(z, df = 3, Boundary.knots = c(2, 8))", "0 + ns(z, 3, intercept = TRUE)",
  "cut(z, 3) + cut(x, c(-Inf, 0, 1, Inf)) + cut(x.size, c(1, 3, 7), right = FALSE)",
  "cut(x.size, c(1, 3, 6), include.lowest = TRUE) + cut(z, 3, labels = c('lo', 'mid', 'hi')) + cut(x, 4, labels = FALSE)",
  "cut(z * 1000, 2) + cut(z * 1000, 2, dig.lab = 6) + cut(z, quantile(z), include.lowest = TRUE)",
  "factor(x.size) + as.factor(l)", "factor(x.size / 4)", "factor(g, levels = c('c', 'a', 'b', 'd')) + factor(b, labels = c('young', 'old'))",
  "ordered(x.size) + ordered(a, levels = c('cherry', 'apple', 'Banana'))", "relevel(factor(x.size), ref = '4') + relevel(factor(g), 3)",
  "as.numeric(factor(a)) + as.numeric(l)", "interaction(a, b)", "interaction(b, l, sep = '_'):x",
  "ifelse(x > 0, z, 0) + ifelse(l, 'yes', 'no')", "cbind(x, z)",
  "round(z, 1) + round(z * 10 + 0.05, 1) + round(z * 100, -1) + as.integer(z)", "cut(z, seq(0, 10, 5)) + cut(z, c(0, 3, Inf)) + cut(z, seq(0, 9, length.out = 3))",
  "as.character(x.size * 2) + droplevels(factor(a)) + pmax(x, z - 5, na.rm = TRUE) + cut(z, 3, ordered = TRUE) # a comment",
  "x + offset(cbind(0, z, x))", "I(x * 100000) + I(z + 1e-4) + I(l * x)"
))

design_of <- function(formula) {
  x <- tryCatch(model.matrix(as.formula(formula), frame), error = function(e) NULL)
  if (is.null(x) || ncol(x) == 0 || ncol(x) > 60) return(NULL)
  # Whole matrices would take megabytes. Two fixed mixtures of the rows tell any two columns apart.
  list(formula = formula, names = I(colnames(x)), mixtures = unname(rbind(sin(1:n), cos(1:n * 7)) %*% x))
}
drawn <- Filter(Negate(is.null), lapply(unique(replicate(600, random_formula())), design_of))
save_json(list(by_hand = lapply(by_hand, design_of), random = head(drawn, 400)), "formulas")

labels <- c("apple", "Banana", "<18", "18-65", "65+", "_x", "a b", "a-b", "a_b", "ab", "Ab", "élan", "Ezra", "fig", "10", "9", "(none)", ">=5", "Zoo", "$5", "Ørsted", "pear")
save_json(sort(labels), "collation")
