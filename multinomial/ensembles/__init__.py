"""Sets of binary logistic models, as other ways to fit many classes."""
