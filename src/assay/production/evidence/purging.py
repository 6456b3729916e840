"""Deleting runs and batches. The record is written first, so that a purge that was cut off can be repeated."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

import orjson
import polars as pl

from assay.calibration.calibrator import JOURNALS
from assay.core.errors import AssayError, InputError, listed
from assay.core.formatting import counted
from assay.evals.cases.attachments import FOLDER
from assay.production.evidence import attached
from assay.production.evidence.verification import receipt_key, require_store, subject_of
from assay.production.logs.batches import finish_sealed, ingest_lease
from assay.results.record.stored import clear_work, plan_key, unfinished, work_folder
from assay.store.lease import Lease
from assay.store.log_tables import BATCH_TABLES, BATCHES
from assay.store.store import Store, current_user
from assay.store.tables import ALL_TABLES, BASELINES, LABELS, MONITOR_PASSES, PAIRWISE, PROMOTIONS, PURGES, RUNS

SHORTEST_ID = 4


@dataclass(frozen=True)
class Target:
    kind: Literal["run", "batch"]
    subject: str
    eval: str
    made_at: datetime
    # None for a batch, and for a run that never finished.
    verdict: str | None = None


def _files(store: Store) -> dict[str, list[str]]:
    """By run or batch. The row that lists it comes first, so that nobody finds one that is half gone."""
    tables = [RUNS, *BATCH_TABLES, *(t for t in ALL_TABLES.values() if t.partition == "run" and t != RUNS)]
    files: dict[str, list[str]] = {}
    for table in tables:
        for key in store.files(table):
            files.setdefault(subject_of(key), []).append(key)
    for key in store.objects.list(JOURNALS):
        for run_id in dict.fromkeys(key.split("/")[-2].split("-")[1:]):
            files.setdefault(run_id, []).append(key)
    return files


def choose(store: Store, names: Sequence[str], eval_name: str | None, before: datetime | None) -> list[Target]:
    """By id or its start, or all of an eval's from before a time. A purge can be chosen again, to finish it."""
    require_store(store)
    runs = store.read(RUNS, columns=["run_id", "eval", "started_at", "verdict"]).rows()
    known = [Target("run", plan.run_id, plan.eval, plan.started_at) for plan in unfinished(store)]
    known += [Target("run", *row) for row in runs]
    known += [Target("batch", *row) for row in store.read(BATCHES, columns=["batch_id", "eval", "at"]).rows()]
    remains = {*_files(store), *(target.subject for target in known)}
    known += [Target(*row) for row in store.read(PURGES, columns=list(Target.__annotations__)).rows()]
    by_id = {target.subject: target for target in known if eval_name in (None, target.eval)}
    chosen = {key: each for key, each in by_id.items() if before and each.made_at < before and key in remains}
    for name in names:
        matching = [key for key in by_id if key.startswith(name.lower())]
        if not matching:
            raise InputError(f'The store {store.uri} has no run or batch "{name}". `assay runs` lists the runs.')
        if len(matching) > 1 or len(name) < SHORTEST_ID:
            raise InputError(f'"{name}" is too short to purge by: it fits {listed(matching)}. Give more of the id.')
        chosen[matching[0]] = by_id[matching[0]]
    return sorted(chosen.values(), key=lambda target: target.made_at)


def purge(store: Store, targets: Sequence[Target], reason: str | None) -> int:
    """Gives the number of files deleted. Nothing is deleted if any of the targets is being worked on."""
    with ExitStack() as held:
        leases = {
            t.subject: Lease(store.objects, f"{work_folder(t.subject)}/lease", f"Run {t.subject}")
            for t in targets
            if t.kind == "run"
        }
        ingests = {target.eval: ingest_lease(store, target.eval) for target in targets if target.kind == "batch"}
        working = {plan.run_id for plan in unfinished(store)}
        for lease in [*(leases[run_id] for run_id in working & leases.keys()), *ingests.values()]:
            held.enter_context(lease)
        for name in ingests:
            finish_sealed(store, name)
        files = _files(store)
        for target in targets:
            own = files.get(target.subject, [])
            _record(store, target, own, reason)
            if target.kind == "run":
                leases[target.subject].stop_renewing()
                clear_work(store, target.subject)
            for key in own:
                store.objects.remove(key, receipt_key(key))
        stored = store.objects.list(FOLDER)
        unneeded = sorted(stored.keys() - attached.needed(store)) if stored else []
        store.objects.remove(*unneeded)
        deleted = [key for target in targets for key in files.get(target.subject, [])] + unneeded
        _require_gone(store, targets, deleted)
    return len(deleted)


def _require_gone(store: Store, targets: Sequence[Target], keys: list[str]) -> None:
    """A server may answer a request to delete with 200 and keep the files, so the store is asked what is left."""
    runs = [target.subject for target in targets if target.kind == "run"]
    wanted = {*keys, *map(receipt_key, keys), *map(plan_key, runs)}
    left = [
        key
        for folder in {key.rpartition("/")[0] for key in wanted}
        for key in store.objects.list(folder)
        if key in wanted
    ]
    left += [key for run_id in runs for key in store.objects.list(work_folder(run_id))]
    if left:
        raise AssayError(
            f"The store {store.uri} did not delete {counted(len(left), 'file')}: {listed(sorted(left), 20)}. "
            "Check that these keys may delete and that no lock holds the files, then purge again."
        )


def _record(store: Store, target: Target, files: list[str], reason: str | None) -> None:
    checksums = [(store.objects.read(receipt_key(key)) or b"").decode(errors="replace") for key in files]
    facts = {"reason": reason, "files": files, "checksums": checksums, "at": datetime.now(UTC), "by": current_user()}
    store.add(PURGES, target.eval, f"purge-{target.subject}", [vars(target) | facts])


def other_copies(store: Store, targets: Sequence[Target]) -> Iterator[str]:
    """What else holds some of their text or results."""
    runs = [target.subject for target in targets if target.kind == "run"]
    origins = dict(store.read(RUNS, columns=["run_id", "reused_from"]).rows())
    purged = set(runs)
    # Answers are passed on from a resumed run to a rescored one, and so on, in either direction.
    related, size = set(purged), -1
    while size < (size := len(related)):
        related |= {each for pair in origins.items() if pair[1] and related & set(pair) for each in pair}
    for run_id, plan in store.read(RUNS, columns=["run_id", "plan"]).rows() if runs else ():
        paid_by = set(orjson.loads(plan).get("paid_by", ()))
        related |= paid_by if run_id in purged else {run_id} if paid_by & purged else set()
    if sharing := sorted((related - purged) & origins.keys()):
        yield f"The same answers are also in run {listed(sharing)}, through --resume, --rescore or --reuse."
    if labels := store.read(LABELS, columns=["run_id"]).filter(pl.col("run_id").is_in(runs)).height:
        yield f"{counted(labels, 'label')} keep a copy of the answers that were labelled."
    if purged & {each for pair in store.read(PAIRWISE, columns=["run_a", "run_b"]).rows() for each in pair}:
        yield "The pairwise table keeps the judge's reasons, which may quote the answers."
    pins = store.read(BASELINES).sort("at").unique("eval", keep="last")
    for name, run_id in pins.filter(pl.col("run_id").is_in(runs)).select("eval", "run_id").rows():
        yield f"Run {run_id} is the pinned baseline of {name}. The pin file keeps its outcomes, and goes on working."
    if purged & set(store.read(MONITOR_PASSES, columns=["run_id"])["run_id"]):
        yield "The monitor keeps which cases passed, and its alerts, but no text of an answer."
    if runs:
        yield "The cases stay in their set versions."
    if runs and store.objects.list(FOLDER):
        yield "An attachment stays only while another run, or a label, needs it."
    for name in sorted({target.eval for target in targets if target.kind == "batch"}):
        if labels := store.read(LABELS, name, ["run_id"])["run_id"].null_count():
            yield f"{counted(labels, 'label')} keep a copy of the logged answers of {name} that were labelled."
        if promoted := store.read(PROMOTIONS, name, ["case_id"])["case_id"].to_list():
            yield f"Cases promoted from feedback on {name} keep their text: {listed(promoted)}."
    if len(runs) < len(targets):
        yield "The logs themselves are untouched. The ledger keeps hashes of their rows, so they are not read again."
