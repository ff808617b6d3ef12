"""Properties that a fit may lack."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from multinomial.errors import MultinomialError

C = TypeVar("C", bound=type)


class NotAvailable(MultinomialError, AttributeError):
    """A property's refusal. To `hasattr` and `inspect`, the fit then has no such attribute."""


def _refusing_as_attribute(getter: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @wraps(getter)
    def get(self: Any) -> Any:
        try:
            return getter(self)
        except MultinomialError as error:
            raise NotAvailable(*error.args) from None

    return get


def properties_may_be_absent(cls: C) -> C:
    for name, member in list(vars(cls).items()):
        if isinstance(member, property) and member.fget and name[0] != "_":
            setattr(cls, name, property(_refusing_as_attribute(member.fget)))
    return cls
