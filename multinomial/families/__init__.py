"""How linear predictors give probabilities, and the likelihood that follows."""
