"""Writing a file so that a failure leaves the old one as it was."""

import os
import shutil
import uuid
from pathlib import Path

from multinomial.errors import MultinomialError


def replace_file(path: Path, content: bytes) -> None:
    """Write a temporary file and rename it, so that the target is never half written."""
    target = Path(os.path.expanduser(path)).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        try:
            draft.write_bytes(content)
            if target.exists():
                shutil.copymode(target, draft)
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise MultinomialError(f"Can't write {path}: {error.strerror or error}.") from error
