"""Estimates that don't exist: detecting them, deciding what is estimable, and explaining why."""
