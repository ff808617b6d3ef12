"""A fitted model written out as arithmetic, in R's notation."""
