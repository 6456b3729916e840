"""Adding a case to the user's own file. The file is replaced only once the new one has read back as it should."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

import yaml
from filelock import FileLock

from assay.core.errors import InputError, listed
from assay.core.files.cells import as_text
from assay.core.files.row import column_key
from assay.core.files.rows import format_of, read_rows, split_sheet
from assay.core.files.text import read_bytes, write_whole
from assay.core.hashing import digest
from assay.evals.cases.attachments import AttachmentFinder
from assay.evals.cases.case import Case
from assay.evals.cases.sets import CaseSet, known_columns, match_columns, read_set
from assay.production.feedback.append_text import append_csv, append_document, append_jsonl
from assay.store.objects import Objects


class CaseFile:
    def __init__(self, location: str, fields: Mapping[str, str | None], eval_folder: Path = Path()) -> None:
        self._finder = AttachmentFinder(eval_folder, location)
        self._location, self._sheet = split_sheet(location)
        self.name = PurePath(self._location).name
        self._fields, self._known = fields, frozenset(known_columns(fields))
        self._content = read_bytes(self._location)
        self.cases, headings = self._read(self._content)
        self._spelling = {column_key(heading): heading for heading in headings}
        self._columns = match_columns(headings, fields, self.name)

    @property
    def has_ids(self) -> bool:
        return "id" in self._columns

    def _read(self, content: bytes) -> tuple[CaseSet, list[str]]:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, self.name)).write_bytes(content)
            location = f"{path}#{self._sheet}" if self._sheet else str(path)
            headings = {heading: None for row in read_rows(location, self._known) for heading in row.cells}
            return read_set(location, self._fields, lambda _: self._finder), list(headings)

    def with_case(self, case: Case) -> tuple[bytes, Case]:
        """The file's new content, and the case as it reads there."""
        cells = self._cells(case)
        try:
            content = self._appended(cells)
            after, _ = self._read(content)
        except UnicodeError as error:
            raise InputError(
                f"{self.name}: its encoding ({getattr(error, 'encoding', '')}) can't hold this case's text, "
                "so the file is unchanged. Save it as UTF-8, and try again."
            ) from None
        except (ValueError, InputError, yaml.YAMLError) as error:
            raise self._refusal(str(error).rstrip("."), cells) from None
        if moved := [name for name, old in self.cases.hashes.items() if after.hashes.get(name) != old]:
            raise self._refusal(f"it would change the id or content of {listed(moved)}", cells)
        added = [each for each in after.cases if each.id not in self.cases.hashes]
        if [digest(each.content()) for each in added] != [digest(case.content())]:
            raise self._refusal("it would not read back as it was written", cells)
        return content, added[0]

    def _refusal(self, cause: str, cells: Mapping[str, Any]) -> InputError:
        return InputError(
            f"{self.name} is unchanged: the case can't be added, since {cause}. Add it by hand: {as_text(dict(cells))}"
        )

    def _cells(self, case: Case) -> dict[str, Any]:
        record = case.record() | ({"expected": case.expected} if case.accepted else {})
        variables = record.pop("variables", {})
        for name in record:
            if name not in self._columns and (name in self._fields or name in self._columns.values()):
                raise InputError(
                    f'{self.name}: its column "{name}" means something else, so the case\'s {name} has no place. '
                    f"Add a column with a value in one row, and name it in the eval: `fields: {{{name}: COLUMN}}`."
                )
        keyed = {self._columns.get(name, name): value for name, value in record.items()} | variables
        return {self._spelling.get(key, key): value for key, value in keyed.items()}

    def _appended(self, cells: Mapping[str, Any]) -> bytes:
        match "gz" if self.name.lower().endswith(".gz") else format_of(self.name):
            case "gz":
                raise ValueError("the file is compressed")
            case "csv":
                return append_csv(self._content, self.name, self._known, cells)
            case "jsonl":
                return append_jsonl(self._content, cells)
            case "json" | "yaml":
                return append_document(self._content, cells)
            case ending:
                from assay.production.feedback.append_binary import append_parquet, append_xlsx

                if ending == "parquet":
                    return append_parquet(self._content, cells)
                return append_xlsx(self._content, self.name, self._sheet, self._known, cells)

    def replace(self, content: bytes) -> None:
        if self._location.startswith("s3://"):
            self._require_unchanged()
            Objects(self._location.rpartition("/")[0]).write(self.name, content)
            return
        path = Path(self._location).resolve()
        if not os.access(path, os.W_OK):
            raise InputError(f"{path} can't be written (it is read-only). Check its rights.")
        with FileLock(Path(tempfile.gettempdir(), f"assay-{digest(path, Path.home())}.lock")):
            self._require_unchanged()
            write_whole(path, content)

    def _require_unchanged(self) -> None:
        if read_bytes(self._location) != self._content:
            raise InputError(f"{self.name} was changed by someone else just now, so the case was not added. Try again.")
