"""The files that an eval names, remembered as they are read so that they count in fingerprints."""

import os
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from assay.core.files.text import decode, read_bytes
from assay.core.hashing import digest

_HASHED = "hash:"
# In place of a hash, for a file that the code writes. A log or a cache says nothing of what ran.
WRITTEN = "written"
# And for one that it looked for in vain.
ABSENT = "absent"
# Before the name of an environment variable, which stands among the opened files.
VARIABLE = "$"


@dataclass
class Sources:
    folder: Path
    # A run's stored texts, which a worker uses in place of the disk.
    stored: dict[str, str] = field(default_factory=dict)
    read: dict[str, str] = field(default_factory=dict)
    # The further files that a user's code has used so far, with their hashes. These are known only as it runs.
    opened: dict[str, str] = field(default_factory=dict)
    part: str = ""
    # The entries of every part's `opened`, in the order in which they came.
    news: list[tuple[str, str, str]] = field(default_factory=list)
    # The names of the code files in every part's `read`.
    code: set[str] = field(default_factory=set)
    # Worker processes, which end when this is closed.
    resources: ExitStack = field(default_factory=ExitStack)

    def for_part(self, name: str) -> Sources:
        """The same files, with a record of its own of which ones were read."""
        return Sources(self.folder, self.stored, part=name, news=self.news, code=self.code, resources=self.resources)

    def note_opened(self, name: str, content: str) -> None:
        if name not in self.opened or content == WRITTEN != self.opened[name]:
            self.opened[name] = content
            self.news.append((self.part, name, content))

    def locate(self, name: str) -> str:
        return name if "://" in name else str(self.folder / Path(name).expanduser())

    def has(self, name: str) -> bool:
        return name in self.stored or os.path.isfile(self.locate(name))

    def text(self, name: str) -> str:
        if name not in self.stored:
            self.stored[name] = decode(read_bytes(self.locate(name))).replace("\r\n", "\n")
        self.read[name] = self.stored[name]
        return self.read[name]

    def note(self, name: str, content: object) -> None:
        """Count something in the fingerprint without keeping it: code may hold secrets, data is large."""
        self.read[name] = hashed(content)


def hashed(content: object) -> str:
    return _HASHED + digest(content)


def is_noted(content: str) -> bool:
    return content.startswith(_HASHED)


def noted(content: str) -> str:
    """A file's text or its hash, as the hash."""
    return content if is_noted(content) else hashed(content)


def beside(eval_path: Path | None, folder: Path, eval_name: str, suffix: str) -> Path:
    """A file that travels with an eval in git, such as `support.baseline.json` for `support.yaml`."""
    if eval_path:
        return eval_path.with_name(f"{eval_path.stem}.{suffix}")
    return folder / f"{eval_name.replace('/', '-')}.{suffix}"
