"""The tallies that tables and plots show."""

from multinomial.data.tallies import Tallies

__all__ = ["Tallies"]
