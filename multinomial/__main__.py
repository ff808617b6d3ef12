"""`python -m multinomial`."""

from multinomial.cli import run

run()
