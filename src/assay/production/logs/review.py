"""A review of logged answers. Its labels calibrate the judge as those of a run do."""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from functools import cached_property
from typing import Any

import polars as pl

from assay.calibration.gathering import gather_labels
from assay.calibration.judging import typed_path
from assay.calibration.labels import consensus
from assay.calibration.review import Review
from assay.calibration.second_look import latest_calibration
from assay.calibration.trust_rule import too_few
from assay.core.answers import Answer
from assay.core.errors import InputError
from assay.evals.cases.case import Case
from assay.evals.cases.sets import CaseSet
from assay.evals.loading import EvalFile
from assay.production.logs.similar import Holdout
from assay.production.logs.traffic import KEY, Traffic
from assay.results.record.plan import Trust
from assay.results.record.reader import Reader
from assay.store.log_tables import FEEDBACK, TRAFFIC
from assay.store.store import Store

# Counted back from the latest request.
RECENT = timedelta(days=30)
MOST_BATCHES = 40


class TrafficReview(Review):
    origin = "logs"

    def __init__(self, store: Store, file: EvalFile, case_set: CaseSet, by: str) -> None:
        super().__init__(store, file, case_set, by)
        if not self.criteria:
            raise InputError(f"{file.eval.name} has no criteria to label. Add some under `judge`.")
        self._traffic = Traffic(store, file.eval.name)
        self.subject, self.name = f"the logs of {file.eval.name}", typed_path(file.path)
        calibration = latest_calibration(store, file.eval.name)
        self.trust = Trust(state="calibrated" if calibration and calibration["trusted"] else "refused")
        self._holdout = Holdout(case_set.cases)

    @cached_property
    def answers(self) -> pl.DataFrame:
        if not self._traffic.batch_ids:
            raise InputError(
                f"The store has no logged answers of {self.file.eval.name}. Read some with `assay ingest {self.name}`, "
                "or name a run to label its answers, as in `assay review latest`."
            )
        files = self.store.files(TRAFFIC, self.file.eval.name)
        rows = self.store.read_files(TRAFFIC, files, [KEY, "batch_id", "at", "status"]).sort("at", "batch_id")
        # From its key, so that an answer keeps its place while more are logged.
        position = pl.col(KEY).str.slice(1, 7).str.to_integer(base=16)
        trial = {"system": pl.lit(self.origin), "case_id": pl.col(KEY), "trial": pl.lit(0, pl.Int64)}
        return rows.unique(KEY, keep="last").with_columns(position=position, **trial).sort("position", KEY)

    def candidates(self, reader: Reader) -> pl.DataFrame:
        answers = self.answers.filter(pl.col("status") != "error", pl.col("at") >= pl.col("at").max() - RECENT)
        latest = answers.group_by("batch_id").agg(pl.col("at").max()).top_k(MOST_BATCHES, by="at")["batch_id"].to_list()
        columns = "batch_id", "role", "status"
        scores = [self._traffic.scores(batch_id, *columns) for batch_id in latest or self._traffic.batch_ids[:1]]
        is_criterion, has_failed = pl.col("scorer").is_in(list(self.criteria)), pl.col("status") == "fail"
        facts = (
            pl.concat(scores)
            .group_by("batch_id", KEY)
            .agg(
                is_stopped=(has_failed & ~is_criterion & (pl.col("role") != "measure")).any(),
                is_judged=(is_criterion & pl.col("status").is_in(["pass", "fail"])).any(),
                has_failed=has_failed.any(),
            )
        )
        complained = self.store.read(FEEDBACK, self.file.eval.name, [KEY])[KEY].implode()
        known = answers.filter(pl.col("batch_id").is_in(latest)).join(
            facts, on=["batch_id", KEY], how="left", maintain_order="left"
        )
        return known.fill_null(False).with_columns(
            reaches_judge=~pl.col("is_stopped"), looks_bad=pl.col("has_failed") | pl.col(KEY).is_in(complained)
        )

    def texts(self, chosen: pl.DataFrame) -> Iterator[tuple[dict[str, Any], Case, Answer]]:
        found = {
            request.row[KEY]: request
            for (batch_id,), own in chosen.group_by("batch_id")
            for request in self._traffic.whole(str(batch_id), own[KEY].to_list())
        }
        for row in chosen.to_dicts():
            request = found[row[KEY]]
            case = Case(id=row[KEY], input=request.case.input, variables=request.case.variables)
            # A request that has become a holdout case must not tune the judge.
            if not self._holdout.covers(case):
                yield row, case, request.answer

    def next_command(self) -> str:
        assert self.file.eval.judge
        labelled = gather_labels(self.file, self.store, self.case_set, self.criteria).labelled.values()
        for name in self.criteria:
            said = Counter(consensus(entry.labels[name]) for entry in labelled if name in entry.labels)
            if lack := too_few(said, self.file.eval.judge.calibration):
                return f"assay review {self.name}{self.store.option} ({name} {lack.text})"
        return f"assay calibrate {self.name}{self.store.option}"
