"""How a run's shards are divided: among workers, or into waves between which it may stop."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from assay.calls.network import Part, allowances
from assay.errors import StoreError
from assay.runs.run import Run, Shard
from assay.store.tables import ANSWERS
from assay.usercode.functions import code_file_of


def most_workers(run: Run) -> int:
    """Each needs a shard, and a slot at every endpoint."""
    return min([len(run.shards), *(allowance.concurrency for allowance in allowances(run.called).values())])


def shards_of(run: Run, part: Part) -> list[Shard]:
    """Every worker gets some of every system's, since each holds a part of that system's limits."""
    offsets = {name: index for index, name in enumerate(run.plan.systems)}
    return [shard for shard in run.shards if (shard.number + offsets[shard.system]) % part.of == part.index]


def waves(run: Run) -> Iterator[tuple[list[Shard], int]]:
    """Each with the number of cases that have been run after it. Waves grow, since each look costs time."""
    if run.plan.seed is None:
        yield run.shards, len(run.cases)
        return
    start, count = 0, run.shards[-1].number + 1
    while start < count:
        end = start + max(1, start // 5)
        yield [s for s in run.shards if start <= s.number < end], min(end * run.plan.cases_per_shard, len(run.cases))
        start = end


def count_sealed(run: Run) -> int:
    """Roughly how many answers the workers have finished."""
    with suppress(StoreError):
        return len(run.record().files(ANSWERS)) * run.progress.total // len(run.shards)
    return run.progress.answered


def code_files(run: Run) -> dict[str, bytes]:
    """The Python files that the eval names, and those of its folder that they have imported so far."""
    names = {name for text in _texts_in(run.plan.config) if (name := code_file_of(text))}
    names |= {name for name in run.file.sources.code if name.endswith(".py")}
    paths = {name: Path(run.file.sources.locate(name)) for name in names}
    return {name: path.read_bytes() for name, path in paths.items() if os.path.isfile(path)}


def _texts_in(config: object) -> Iterator[str]:
    if isinstance(config, str):
        yield config
    elif isinstance(config, dict | list):
        for part in config.values() if isinstance(config, dict) else config:
            yield from _texts_in(part)
