"""Choosing among models: comparison and stepwise search."""
