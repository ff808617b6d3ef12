"""Checks of a model's assumptions and of its fit."""
