"""The user's own files that a function imports or opens, each by its name and a hash of its content."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from io import StringIO
from pathlib import Path, PurePosixPath

from dotenv import dotenv_values

from assay.core import masking
from assay.evals.cases.attachments import COPIES
from assay.evals.sources import ABSENT, VARIABLE, WRITTEN, Sources, hashed

# Of a larger file, such as a model's weights, only the size and the two ends are read.
LARGEST_HASHED = 32_000_000
# Files in which an app may keep its keys.
_SETTINGS, LARGEST_SETTINGS = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg"), 20_000
_QUOTED_NAME = re.compile(r"""env(?:iron)?(?:\.get)?[(\[]\s*["'](\w++)["']|["']([A-Z][A-Z0-9_]++)["']""")
_OF_THE_MACHINE = {"PATH", "PYTHONPATH", "HOME", "PWD", "TMPDIR", "USER", "HOSTNAME"}


def file_hash(path: Path) -> str | None:
    """Of a file, or of the names in a folder. Line ends don't count, and nor do the secrets in a `.env` file."""
    with suppress(OSError):
        if path.is_dir():
            return hashed(sorted(name for name in os.listdir(path) if not name.startswith((".", "__pycache__"))))
        if not path.is_file():
            return None
        with path.open("rb") as file:
            size = path.stat().st_size
            content = file.read(LARGEST_HASHED // 2)
            file.seek(max(file.tell(), size - LARGEST_HASHED // 2))
            content += file.read()
        if path.name.startswith(".env") or path.suffix == ".env":
            variables = dotenv_values(stream=StringIO(content.decode(errors="replace")), interpolate=False)
            for name, value in variables.items():
                masking.register_variable(name, value or "")
            return hashed({k: masking.mask(v or "") for k, v in variables.items() if not masking.is_secret_name(k)})
        if size < LARGEST_SETTINGS and path.suffix in _SETTINGS:
            masking.register_assignments(content.decode(errors="replace"))
        return hashed(content.replace(b"\r\n", b"\n").hex() + (str(size) if size > LARGEST_HASHED else ""))
    return None


def variable_hash(name: str) -> str | None:
    """None for one that is not set, and for a secret, since a new key changes no answer."""
    value = os.environ.get(name)
    if value is None:
        return None
    # `PROMPT_KEY=v2` is a setting. A short password is not, and its hash would give it away.
    is_setting = name.upper().endswith("KEY") and len(value) < masking.SHORTEST_SECRET
    return hashed(masking.mask(value)) if is_setting or not masking.is_secret_name(name) else None


def variables_named_in(path: Path) -> set[str]:
    """The environment variables that some code may read. Those that describe the machine change no answer."""
    with suppress(OSError):
        if "env" in (code := path.read_text(errors="replace")).lower():
            return {asked or named for asked, named in _QUOTED_NAME.findall(code)} - _OF_THE_MACHINE
    return set()


def changed_files(then: Mapping[str, str], now: Mapping[str, str], folder: Path) -> list[str]:
    """Of the files and variables that were used `then`, those that differ; and the files that are opened only `now`.

    A file outside the folder may have another place on this machine, so it counts only where it is found.
    """
    found = {
        name: variable_hash(name.removeprefix(VARIABLE)) if name.startswith(VARIABLE) else file_hash(folder / name)
        for name, content in then.items()
        if WRITTEN not in (content, now.get(name))
    }
    changed = [
        name for name, content in found.items() if (content or ABSENT) != then[name] and (content or name[:2] != "..")
    ]
    return changed + [
        name
        for name, content in now.items()
        if name not in then and content not in (WRITTEN, ABSENT) and not name.startswith(("..", VARIABLE))
    ]


class FileWatch:
    """Notes what a worker reports: code from the eval's folder in `sources.read`, and the rest in `sources.opened`.

    Only the first is the same on every machine and known before a run.
    """

    def __init__(self, sources: Sources, *, notes_variables: bool) -> None:
        self._sources, self._notes_variables = sources, notes_variables
        folder = sources.folder
        repository = next((above for above in (folder, *folder.parents) if (above / ".git").exists()), folder.parent)
        self._roots = {folder, *({repository, Path.cwd()} - {Path.home(), Path(folder.anchor)})}
        self._code: dict[Path, str | None] = {}
        self._imported: dict[Path, str] = {}
        self._is_loaded = False
        # Code that a restarted worker found to differ from what the first one ran.
        self.edited: list[str] = []

    def hear(self, message: Mapping[str, str]) -> None:
        path = Path(message.get("code") or message.get("read") or message["wrote"])
        name = message.get("module") or Path(os.path.relpath(path, self._sources.folder)).as_posix()
        if "code" in message:
            self._roots.add(path.parent)
            for variable in sorted(variables_named_in(path)) if self._notes_variables else ():
                self._sources.note_opened(VARIABLE + variable, variable_hash(variable) or ABSENT)
            content = file_hash(path)
            if self._code.setdefault(path, content) != content:
                self.edited.append(name)
            if not self._is_loaded:
                self._imported[path] = name
            elif content and path not in self._imported and not message.get("module"):
                self._sources.note_opened(name, content)
        elif any(part.startswith(COPIES) for part in path.parts):
            return
        elif not self._roots.isdisjoint(path.parents) and not {".git", "__pycache__"} & set(path.parts):
            if "wrote" in message:
                self._sources.note_opened(name, WRITTEN)
                self._sources.note_opened(PurePosixPath(name).parent.as_posix(), WRITTEN)
            # The eval's own folder, or one above it, gains reports and baselines that are none of the app's.
            elif path == self._sources.folder or path in self._sources.folder.parents:
                return
            elif name not in self._sources.opened:
                self._sources.note_opened(name, file_hash(path) or ABSENT)
        elif "read" in message and path.name.startswith(".env"):
            file_hash(path)

    def loaded(self, named: Mapping[str, str | None]) -> None:
        """The functions are imported. `named` has the file of each module that the eval names."""
        homes = {Path(file): home for home, file in named.items() if file}
        for path, name in (self._imported | homes).items() if not self._is_loaded else ():
            if content := self._code.get(path) or file_hash(path):
                if name.startswith("..") and path not in homes:
                    self._sources.note_opened(name, content)
                else:
                    self._sources.read[name] = content
                    self._sources.code.add(name)
        self._is_loaded = True
