# Writes types.rds. Run it in this folder, with haven and bit64 installed.
d <- data.frame(
  f = factor(c("hi", NA, "lo"), levels = c("lo", "mid", "hi")),
  i = c(1L, NA, 3L), n = 1:3, l = c(TRUE, NA, FALSE), s = c("\u00e9", NA, "NA"),
  id = bit64::as.integer64(c("110105199001010001", NA, "-5")),
  day = as.Date(c("2020-01-31", NA, "2020-02-01"))
)
d$vote <- haven::labelled_spss(
  c(2, 9, 1), c(yes = 1, no = 2, refused = 9), na_values = 9, label = "Voted"
)
d$nested <- list(1, 2:3, "a")
saveRDS(d, "types.rds")
