"""Predictions, margins and marginal effects."""
