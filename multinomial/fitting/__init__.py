"""Finding a model's maximum: solvers, separation, refits and R's nnet."""
