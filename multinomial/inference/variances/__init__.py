"""The ways to measure uncertainty, each a `Variance`."""
