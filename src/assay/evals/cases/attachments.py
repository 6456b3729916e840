"""Images and PDFs that belong to a case. A case holds their hashes, and their bytes are read only when needed."""

import os
import posixpath
import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import Field

from assay.core.errors import AssayError
from assay.core.files.cells import as_structure, as_text
from assay.core.files.limits import MEGABYTE
from assay.core.files.text import open_binary
from assay.core.messages import RawMessage
from assay.core.models import Record
from assay.store.store import Store

FOLDER = "attachments"
# Of the folders with an app's copies.
COPIES = "assay-attachments-"
LARGEST_FILE, LARGEST_CASE = 20 * MEGABYTE, 32 * MEGABYTE
PDF = "application/pdf"

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    PDF: rb".{0,1000}%PDF-",
}


class Attachment(Record):
    name: str
    media_type: str = Field(pattern="^(image/(png|jpeg|gif|webp)|application/pdf)$")
    size: int
    sha256: str = Field(pattern="^[0-9a-f]{64}$")

    _load: Callable[[], bytes | None] = lambda *_: None

    @property
    def key(self) -> str:
        return f"{FOLDER}/{self.sha256}"

    def read_from(self, store: Store) -> None:
        self._load = partial(store.objects.read, self.key, self.size)

    def read(self) -> bytes:
        if (content := self._load()) is None or sha256(content).hexdigest() != self.sha256:
            raise AssayError(f"The attachment {self.name} is gone or has changed. A new run stores it again.")
        return content

    def base64(self) -> str:
        return b64encode(self.read()).decode()

    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64()}"


def project_of(folder: Path) -> Path:
    """The git repository that holds the eval, or else its folder."""
    folder = folder.resolve()
    inside = (above for above in (folder, *folder.parents) if above not in (Path.home(), Path(folder.anchor)))
    return next((above for above in inside if (above / ".git").exists()), folder)


class AttachmentFinder:
    """Turns the paths in a table's cells into attachments."""

    def __init__(self, eval_folder: Path, table: str | None) -> None:
        """`table` is where the cells stand, or None for the eval file itself."""
        self._project, self._base = project_of(eval_folder), os.path.dirname(table) if table else str(eval_folder)
        self._known: dict[str, Attachment] = {}

    def of(self, cell: Any) -> list[Attachment]:
        """Raises ValueError for a file that is missing, too large, of another type or outside the project."""
        several = as_structure(cell)
        names = several if isinstance(several, list) else re.split(r"[\n;]|(?<=\.\w{3}),|(?<=\.\w{4}),", as_text(cell))
        found = [self._one(text) for name in names if (text := as_text(name).strip())]
        if sum(each.size for each in found) > LARGEST_CASE:
            raise ValueError(f"together they are over the limit of {LARGEST_CASE // MEGABYTE} MB. Make them smaller")
        return found

    def _one(self, name: str) -> Attachment:
        location = self._locate(name)
        if location not in self._known:
            content = _read(location)
            kind = next((kind for kind, start in _SIGNATURES.items() if re.match(start, content, re.DOTALL)), None)
            if len(content) > LARGEST_FILE:
                raise ValueError(f"{name} is over the limit of {LARGEST_FILE // MEGABYTE} MB. Make it smaller")
            if not kind:
                raise ValueError(f"{name} is no PNG, JPEG, GIF, WebP or PDF file. Convert it to one of those")
            facts = {"media_type": kind, "size": len(content), "sha256": sha256(content).hexdigest()}
            self._known[location] = Attachment(name=PurePosixPath(location).name, **facts)
            self._known[location]._load = partial(_read, location)
        return self._known[location]

    def _locate(self, name: str) -> str:
        if name.startswith("s3://"):
            return name
        if "://" in name:
            raise ValueError(f"{name} is not fetched. Save it in the project, or give an s3:// address")
        # As a sheet from Windows has it.
        name = name.replace("\\", "/")
        if self._base.startswith("s3://") and not name.startswith("/"):
            return "s3://" + posixpath.normpath(f"{self._base.removeprefix('s3://')}/{name}")
        path = Path(self._base, name).resolve()
        if not path.is_relative_to(self._project):
            raise ValueError(f"{name} is outside the project ({self._project}). Copy it there")
        if not path.is_file():
            raise ValueError(f"there is no file {name}. Give its path from the folder of the file that names it")
        return path.as_posix()


def _read(location: str) -> bytes:
    with open_binary(location) as file:
        return file.read(LARGEST_FILE + 1)


def store_attachments(store: Store, attachments: Iterable[Attachment]) -> None:
    """Store those that it lacks. From then on they are read from there, so an edit in mid-run changes nothing."""
    stored: set[str] | None = None
    for attachment in attachments:
        stored = set(store.objects.list(FOLDER)) if stored is None else stored
        if attachment.key not in stored:
            store.objects.write(attachment.key, attachment.read())
            stored.add(attachment.key)
        attachment.read_from(store)


def with_attachments(messages: list[RawMessage], attachments: Sequence[Attachment]) -> list[RawMessage]:
    """The messages, with the files at the end of the user's last one."""
    if not attachments:
        return messages
    last = max(index for index, message in enumerate(messages) if message.get("role") == "user")
    content = messages[last]["content"]
    parts = list(content) if isinstance(content, list) else [{"type": "text", "text": content}]
    for each in attachments:
        is_pdf, url = each.media_type == PDF, each.data_url()
        file = {"filename": each.name, "file_data": url} if is_pdf else {"url": url}
        parts.append({"type": (kind := "file" if is_pdf else "image_url"), kind: file})
    return [*messages[:last], messages[last] | {"content": parts}, *messages[last + 1 :]]


@contextmanager
def copies_of(attachments: Sequence[Attachment]) -> Iterator[list[str]]:
    """Paths for an app. They are copies, so that it works on any machine and can't harm the originals."""
    with TemporaryDirectory(prefix=COPIES, ignore_cleanup_errors=True) as folder:
        paths = [Path(folder, str(number), Path(each.name).name) for number, each in enumerate(attachments)]
        for path, attachment in zip(paths, attachments, strict=True):
            path.parent.mkdir()
            path.write_bytes(attachment.read())
        yield list(map(str, paths))
