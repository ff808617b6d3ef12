"""Diagnostics, evaluation, and comparing and choosing models."""
