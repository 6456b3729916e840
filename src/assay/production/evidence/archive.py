"""The archive for an auditor: a front page, the data behind it, and checksums."""

import io
import zipfile
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, StrictUndefined, Template
from pydantic_core import to_json

from assay.core.errors import InputError
from assay.core.files.text import write_whole
from assay.core.masking import mask
from assay.evals.cases.versions import history
from assay.evals.loading import EvalFile
from assay.production.evidence.operation import monitored_runs, operation_sections, schedule_of
from assay.production.evidence.section import Section, written
from assay.production.evidence.testing import testing_sections
from assay.production.evidence.verification import Verification, verify_store
from assay.report.page import asset
from assay.results.record.stored import StoredRun, list_runs
from assay.store.objects import Objects
from assay.store.schema import path_part
from assay.store.store import Store, current_user
from assay.store.tables import ALL_TABLES

_BEGINNING = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Archive:
    path: Path
    sha256: str
    runs: int
    alerts: int
    problems: int


class _Intact(Objects):
    """Lists no file that failed verification, so that no figure rests on one."""

    def __init__(self, found: Verification) -> None:
        super().__init__(found.store)
        self._damaged = {problem.subject for problem in found.problems}

    def list(self, folder: str, prefix: str = "") -> dict[str, int]:
        return {key: size for key, size in super().list(folder, prefix).items() if key not in self._damaged}


def write_archive(store: Store, file: EvalFile, since: datetime | None, path: Path | None) -> Archive:
    name, now = file.eval.name, datetime.now(UTC)
    if since and since > now:
        raise InputError(f"--since: {written(since)} UTC is in the future. Give the day on which the period starts.")
    path = path or Path(f"{path_part(name).rpartition('_')[0] or 'eval'}-evidence-{now:%Y-%m-%d}.zip")
    if path.suffix.lower() != ".zip":
        raise InputError(f"{path}: the archive is a zip file. Give a name that ends in .zip.")
    found = verify_store(store)
    intact = Store(store.uri)
    intact.objects = _Intact(found)
    runs = [StoredRun(intact, entry) for entry in list_runs(intact, name)]
    folders = {t.folder(key) for t in ALL_TABLES.values() for key in _partitions(intact, name, runs)}
    checksums = {key: checksum for key, checksum in found.checksums.items() if key.rpartition("/")[0] in folders}
    if not checksums:
        raise InputError(f"The store {store.uri} holds nothing of {name}. --store picks another.")
    start = since or _BEGINNING
    sections = [
        *testing_sections(intact, name, runs, start),
        *operation_sections(intact, file.eval, runs, start, now),
        _integrity(found, len(checksums)),
    ]
    rows = {section.name: section.rows for section in sections}
    about = {"eval": name, "since": since, "made_at": now, "made_by": current_user(), "assay": version("assay")}
    page = _template().render(
        about=about,
        sections=sections,
        rows=rows,
        verdicts=Counter(run["verdict"] for run in rows["runs"]),
        is_scheduled=any(schedule_of(run)[0] for run in monitored_runs(intact, name, runs)),
    )
    parts = {"index.html": page, "data/about.json": _json(about), "store.sha256": _checksum_lines(checksums)}
    parts |= {f"data/{section.name}.json": _json(section.rows) for section in sections}
    content = _zipped({part: text.encode() for part, text in parts.items()})
    write_whole(path, content)
    return Archive(path, sha256(content).hexdigest(), len(rows["runs"]), len(rows["alerts"]), len(found.problems))


def _partitions(store: Store, eval_name: str, runs: list[StoredRun]) -> list[str]:
    return [eval_name, *(run.plan.run_id for run in runs), *(each.version for each in history(store, eval_name))]


def _integrity(found: Verification, own_files: int) -> Section:
    return Section(
        "integrity",
        "Integrity of the store",
        f"All {len(found.checksums):,} files of the store were checked against the checksums that were recorded when "
        f"they were written. store.sha256 lists this eval's {own_files:,}. Any that failed are left out above.",
        {"kind": "Problem", "subject": "Where", "detail": "Detail"},
        list(map(vars, found.problems)),
        "Nothing is changed or missing.",
    )


def _template() -> Template:
    # Masked before it is escaped, since an escaped secret would no longer be recognised.
    environment = Environment(autoescape=True, undefined=StrictUndefined, finalize=lambda value: mask(str(value)))
    environment.filters["written"] = written
    page = asset("production.evidence", "front_page.html")
    shared = "{% raw %}" + asset("report", "page.css") + "{% endraw %}"
    return environment.from_string(page.replace("/* shared style */", shared))


def _json(value: object) -> str:
    return mask(to_json(value, indent=2, inf_nan_mode="null").decode()) + "\n"


def _checksum_lines(checksums: Mapping[str, str]) -> str:
    """As `sha256sum -c` reads them."""
    return "".join(f"{checksum}  {name}\n" for name, checksum in sorted(checksums.items()))


def _zipped(parts: dict[str, bytes]) -> bytes:
    parts["SHA256SUMS"] = _checksum_lines({name: sha256(part).hexdigest() for name, part in parts.items()}).encode()
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return sink.getvalue()
