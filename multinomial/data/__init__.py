"""The rows that a model is fitted to: which they are, their outcome and their weights."""
