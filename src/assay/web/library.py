"""What the app reads from a store. Files never change, so what comes of them is kept for as long as they are listed."""

import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from assay.core.errors import InputError
from assay.evals.admission import read_eval_set
from assay.evals.cases.case import Case
from assay.evals.loading import EvalFile, load_eval
from assay.report.history import RunPoint, read_points
from assay.results.record.stored import Entry, StoredRun, list_runs
from assay.store.log_tables import BATCHES
from assay.store.store import Store

KEPT_BYTES, KEPT_RESULTS = 256_000_000, 48


class CachingStore(Store):
    """For S3, where each file would be fetched again for each screen."""

    def __init__(self, uri: str | None) -> None:
        super().__init__(uri)
        self._kept: LRUCache[str, bytes] = LRUCache(KEPT_BYTES, len)
        self._lock = threading.Lock()

    def content(self, path: str, size: int = 0) -> bytes:
        with self._lock:
            content = self._kept.get(path)
        if content is None:
            content = super().content(path, size)
            with self._lock, suppress(ValueError):
                self._kept[path] = content
        return content


class Library:
    def __init__(self, store: Store, eval_paths: Sequence[str] = ()) -> None:
        self.store = store
        self._paths = {load_eval(path).eval.name: path for path in eval_paths}
        self._points: dict[str, RunPoint] = {}
        self._entries: dict[str, Entry] = {}
        self._results: LRUCache[Hashable, list[Any]] = LRUCache(KEPT_RESULTS)
        # By the person and the hash.
        self.shown_attachments: dict[tuple[Hashable, str], dict[str, Any]] = {}
        self._listing, self._keeping = threading.Lock(), threading.Lock()

    def kept[T](self, key: Hashable, make: Callable[[], T]) -> T:
        """`key` names all that the result rests on. Requests that want it at the same time wait for one another."""
        with self._keeping:
            slot = self._results.setdefault(key, [threading.Lock()])
        with slot[0]:
            if len(slot) == 1:
                slot.append(make())
        result: T = slot[1]
        return result

    def points(self, eval_name: str | None = None) -> list[RunPoint]:
        """The runs that the store has now, oldest first."""
        entries = list_runs(self.store)
        with self._listing:
            new = [entry for entry in entries if entry.run_id not in self._points]
            self._points |= {point.run_id: point for point in read_points(self.store, new)}
            self._entries |= {entry.run_id: entry for entry in new}
        return [point for entry in entries if eval_name in (None, (point := self._points[entry.run_id]).eval)]

    def run(self, run_id: str) -> StoredRun:
        if run_id not in self._entries:
            self.points()
        # A run that was purged must not live on here.
        entry = self._entries.get(run_id)
        if not (entry and self.store.objects.list(entry.key.rpartition("/")[0])):
            raise InputError("This store has no such run. It may have been deleted.")
        return self.kept(("run", run_id), lambda: StoredRun(self.store, entry))

    def eval_names(self, points: Sequence[RunPoint]) -> list[str]:
        """Also those that have only logs so far."""
        firsts = {key.rpartition("/")[0]: (key, size) for key, size in self.store.files(BATCHES).items()}
        logged = self.store.read_files(BATCHES, dict(firsts.values()), ["eval"])["eval"]
        return sorted({*(point.eval for point in points), *logged, *self._paths}, key=str.casefold)

    def eval_path(self, name: str) -> str | None:
        """The one that the command was given, or else where the latest run had it, if this machine has it there."""
        paths = [self._paths[name]] if name in self._paths else [point.path for point in self.points(name)[-1:]]
        return next((path for path in paths if path and Path(path).is_file()), None)

    def eval_file(self, name: str) -> EvalFile:
        if (path := self.eval_path(name)) and (file := load_eval(path)).eval.name == name:
            return file
        raise InputError("This needs the eval's file. Ask whoever runs the app to start it as: assay ui EVAL_FILE")

    def cases_on_disk(self, name: str) -> list[Case]:
        """The set as its files have it now, which may not have been run yet."""
        file = self.eval_file(name)
        paths = [file.path, *map(Path, map(file.sources.locate, file.eval.case_files))]
        stamps = [path.stat().st_mtime_ns for path in paths if path and path.exists()]
        return self.kept(("cases", name, *stamps), lambda: read_eval_set(file).cases)
