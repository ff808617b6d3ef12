"""From a sample and the fit's keywords to a `Fitted`: the primitives behind all results."""
