"""What the results classes share: members that show only where they apply."""

import inspect
from typing import TYPE_CHECKING, TypeVar

from multinomial.errors import MultinomialError
from multinomial.inference.progress_bars import shows_progress
from multinomial.keywords import takes_synonyms
from multinomial.models.support import FEATURES, refusal, require_support
from multinomial.output.hints import GivesHints

C = TypeVar("C", bound=type)


class NotAvailable(MultinomialError, AttributeError):
    """A refusal to give a member. To `hasattr` and `inspect`, the fit then has no such
    attribute."""


class ShowsWhatApplies(GivesHints):
    """Hides the members that `models.support` rules out, and says why if one is asked for."""

    @property
    def _kinds(self) -> list[str]:
        return []

    def __dir__(self) -> list[str]:
        return [
            name
            for name in super().__dir__()
            if name not in FEATURES or not refusal(self._kinds, name)
        ]

    if not TYPE_CHECKING:

        def __getattribute__(self, name):
            try:
                if name in FEATURES:
                    require_support(self._kinds, name)
                return super().__getattribute__(name)
            except MultinomialError as error:
                raise NotAvailable(*error.args) from None


def public_methods(cls: C) -> C:
    """Let a class's public methods take other spellings of keywords, and show their progress."""
    for name, method in list(vars(cls).items()):
        if inspect.isfunction(method) and name[0] != "_":
            lenient = method if hasattr(method, "__wrapped__") else takes_synonyms()(method)
            setattr(cls, name, shows_progress(lenient))
    return cls
