# Writes workspace.RData. R saves the results of as.character as the numbers that they came from.
codes <- data.frame(
  site = as.character(c(1L, NA, 100000L)),
  dose = as.character(c(0.1 + 0.2, NA, 100000)),
  n = c(1L, NA, 3L),
  noon = as.POSIXct("2020-01-02 12:00", tz = "America/New_York") + 0:2
)
other <- data.frame(x = 1:2)
helper <- function(x) x
save(codes, other, helper, file = "workspace.RData")
