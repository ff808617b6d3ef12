"""Whether groups differ in a variable: the tests and standardised differences of Table 1."""
