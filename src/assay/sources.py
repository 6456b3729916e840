"""The files that an eval names, remembered as they are read so that they count in fingerprints."""

from dataclasses import dataclass, field
from pathlib import Path

from assay.files.text import decode, read_bytes
from assay.hashing import digest

_HASHED = "hash:"


@dataclass
class Sources:
    folder: Path
    # A run's stored texts, which a worker uses in place of the disk.
    stored: dict[str, str] = field(default_factory=dict)
    read: dict[str, str] = field(default_factory=dict)

    def for_part(self) -> "Sources":
        """The same files, with a record of its own of which ones were read."""
        return Sources(self.folder, self.stored)

    def locate(self, name: str) -> str:
        return name if "://" in name else str(self.folder / Path(name).expanduser())

    def text(self, name: str) -> str:
        if name not in self.stored:
            self.stored[name] = decode(read_bytes(self.locate(name))).replace("\r\n", "\n")
        self.read[name] = self.stored[name]
        return self.read[name]

    def note(self, name: str, content: object) -> None:
        """Count something in the fingerprint without keeping it: code may hold secrets, data is large."""
        self.read[name] = _HASHED + digest(content)


def is_noted(content: str) -> bool:
    return content.startswith(_HASHED)


def noted(content: str) -> str:
    """A file's text or its hash, as the hash."""
    return content if is_noted(content) else _HASHED + digest(content)


def beside(eval_path: Path | None, folder: Path, eval_name: str, suffix: str) -> Path:
    """A file that travels with an eval in git, such as `support.baseline.json` for `support.yaml`."""
    if eval_path:
        return eval_path.with_name(f"{eval_path.stem}.{suffix}")
    return folder / f"{eval_name.replace('/', '-')}.{suffix}"
