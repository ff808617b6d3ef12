"""The envelope of a stored fit, and what makes an object storable."""

import hashlib
import json
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self

from multinomial.effects.crude import CrudeModels
from multinomial.errors import MultinomialError
from multinomial.output.writers.files import replace_file
from multinomial.storage.codec import Decoder, Encoder
from multinomial.storage.migrations.format_1 import Format1
from multinomial.storage.schema import VERSION, register

FORMAT = "multinomial fit"


class Storable:
    """A dataclass that can be saved, and that pickles as the same versioned state."""

    def __init_subclass__(cls, kind: str | None = None, stores: str = "") -> None:
        """Make it a record of the format, with the fields that `schema.register` takes."""
        super().__init_subclass__()
        if kind is not None:
            register(kind, cls, stores, cls if issubclass(cls, dict) else partial(_filled, cls))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as JSON, with no rows, cluster labels or code. `mn.load` opens it.

        Parameters
        ----------
        path : str or path
            If the writing fails, an existing file is left as it was.
        """
        if not isinstance(path, str | os.PathLike):
            raise MultinomialError(f"save needs a path, not {type(path).__name__}.")
        content = Encoder(for_pickle=False)(self)
        envelope = _envelope(content) | {"sha256": _checksum(content)}
        replace_file(Path(path), json.dumps(envelope, allow_nan=False).encode())

    def with_data(self, data: Any = None, functions: Mapping[str, Any] | None = None) -> Self:
        """Return it with its data again, or with your functions, as `mn.load` takes them.

        Parameters
        ----------
        data : data frame, optional
            The data of the fit, which may have gained columns. Other rows are refused.
        functions : dict, optional
            Your own functions and vectors that the formula names.
        """
        encoder = Encoder(for_pickle=True, in_process=True)
        return _decoded(Decoder, encoder(self), data, functions)

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (_envelope(Encoder(for_pickle=True)(self)),)

    def __copy__(self) -> Self:
        return self  # it never changes, and a copy through its state would lose unused columns

    def __deepcopy__(self, memo: Any) -> Self:
        return self


def _filled(cls: type, **attributes: Any) -> Any:
    built: Any = object.__new__(cls)
    vars(built).update(attributes)
    return built


class CrudeFits(Storable, CrudeModels, kind="crude models"):
    """One-variable fits by variable, which are saved together."""

    def __copy__(self) -> Self:
        return type(self)(self)

    def __deepcopy__(self, memo: Any) -> Self:
        return type(self)(self)


def restore(state: dict[str, Any]) -> Any:
    """Build a fit from the state in its pickle."""
    return _reader_of(state, "The pickle")()(state["content"])


# Every pickle names this function, and nothing else of ours, so this path must stay.
restore.__module__ = "multinomial.storage"


def _envelope(content: Any) -> dict[str, Any]:
    return {"format": FORMAT, "version": VERSION, "content": content}


def _checksum(content: Any) -> str:
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def _reader_of(envelope: dict[str, Any], name: str) -> type[Decoder]:
    version = envelope["version"]
    if version > VERSION:
        raise MultinomialError(
            f"{name} has format version {version}, from a newer multinomial; this one reads up to "
            f"version {VERSION}. Upgrade the package."
        )
    return {1: Format1, VERSION: Decoder}[version]


def _decoded(
    reader: type[Decoder], content: Any, data: Any, functions: Mapping[str, Any] | None
) -> Any:
    decoder = reader(data, functions)
    found = decoder(content)
    for rows in decoder.rows if data is not None else ():
        rows()  # refuses other data now, and not at their first use
    return found


def read_file(path: Any) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise MultinomialError(f"load needs a path, not {type(path).__name__}.")
    try:
        return Path(path).expanduser().read_bytes()
    except OSError as error:
        raise MultinomialError(f"Can't read {path}: {error.strerror or error}.") from error


def from_json(text: bytes, name: str, data: Any, functions: Mapping[str, Any] | None) -> Any:
    envelope = _checked_envelope(text, name)
    return _decoded(_reader_of(envelope, name), envelope["content"], data, functions)


def _checked_envelope(text: bytes, name: str) -> dict[str, Any]:
    """Parse a file. Once its checksum matches, no later error is the file's fault."""

    def damaged(reason: str) -> MultinomialError:
        return MultinomialError(f"{name} is damaged, or is not a saved fit: {reason}.")

    try:
        envelope = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise damaged(str(error)[:200]) from error
    if not isinstance(envelope, dict) or envelope.get("format") != FORMAT:
        raise MultinomialError(f"{name} is not a fit that save() wrote.")
    version, content = envelope.get("version"), envelope.setdefault("content", None)
    if not isinstance(version, int) or version < 1:
        raise damaged("it has no valid version")
    if version <= VERSION and envelope.get("sha256") != _checksum(content):
        raise damaged("its checksum doesn't match")
    return envelope
