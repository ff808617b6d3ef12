"""The lasso and the elastic net, with a coefficient vector for each of the K classes."""
