"""Tables of the frames that describe whole fits: statistics, tests, scores and diagnostics."""
