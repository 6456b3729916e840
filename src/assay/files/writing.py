"""Writing a file among the user's own, so that a reader finds either the old one or all of the new."""

import os
from pathlib import Path

from assay.errors import InputError


def write_whole(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        try:
            draft.write_bytes(content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path} can't be written ({error.strerror}). Check the folder and its rights.") from None
