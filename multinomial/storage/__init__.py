"""Saving fits as JSON or as pickles, and opening those of every release."""

from multinomial.storage.files import restore

__all__ = ["restore"]
