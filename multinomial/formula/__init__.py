"""R's formula language: from a formula and a frame to a design matrix."""
