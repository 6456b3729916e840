"""The files that users' code opens during a run. They are stored as they turn up, so that a resume can check them."""

from collections.abc import Iterable, Mapping

import orjson

from assay.hashing import new_id
from assay.runs.plan import Plan
from assay.runs.record import work_folder
from assay.sources import WRITTEN, Sources
from assay.store.store import Store

Opened = dict[str, dict[str, str]]


def opened_by(news: Iterable[tuple[str, str, str]]) -> Opened:
    return merged({part: {name: content}} for part, name, content in news)


def merged(records: Iterable[Mapping[str, Mapping[str, str]]]) -> Opened:
    """A file keeps the first hash that it was seen with, unless the code wrote it."""
    opened: Opened = {}
    for record in records:
        for part, files in record.items():
            own = opened.setdefault(part, {})
            own.update({name: content for name, content in files.items() if name not in own or content == WRITTEN})
    return opened


def stored_opened(store: Store, plan: Plan) -> Opened:
    """All that any process of an unpublished run has noted."""
    files = store.objects.list(f"{work_folder(plan.run_id)}/opened")
    return merged([plan.opened, *(orjson.loads(store.content(*file)) for file in files.items())])


class OpenedFiles:
    """Stores what this process's code has opened since the last time."""

    def __init__(self, store: Store, plan: Plan, sources: Sources) -> None:
        self._store, self._folder, self._sources = store, f"{work_folder(plan.run_id)}/opened", sources
        self._saved = 0

    @property
    def has_news(self) -> bool:
        return len(self._sources.news) > self._saved

    def save(self) -> None:
        if news := self._sources.news[self._saved :]:
            self._store.objects.write(f"{self._folder}/{new_id()}.json", orjson.dumps(opened_by(news)))
            self._saved += len(news)
