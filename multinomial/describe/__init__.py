"""Table 1's tests and standardised differences between groups."""
