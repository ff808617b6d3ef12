"""The ways to estimate coefficients: maximum likelihood, Firth, ridge and descent."""
