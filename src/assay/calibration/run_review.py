"""A review of one run's answers."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from assay.calibration.corrected import lineage
from assay.calibration.judging import typed_path
from assay.calibration.labels import TRIAL_COLUMNS
from assay.calibration.review import Review
from assay.core.answers import Answer
from assay.core.errors import InputError
from assay.core.hashing import digest
from assay.evals.cases.case import Case
from assay.evals.config import Eval
from assay.evals.judge.config import JudgeConfig
from assay.evals.loading import EvalFile
from assay.evals.sources import Sources
from assay.results.record.reader import Reader, among
from assay.results.record.rows import answer_from_row
from assay.results.record.stored import StoredRun
from assay.store.tables import ANSWERS, SCORES

# Of a larger run, a review chooses among a random sample of this many answers.
MOST_DRAWN = 50_000


class RunReview(Review):
    def __init__(self, run: StoredRun, by: str) -> None:
        if not run.summary.judged_metrics:
            raise InputError(f"Run {run.plan.run_id} has no criteria to label. Add some under `judge`, and run again.")
        super().__init__(run.store, eval_file_of(run), run.case_set, by)
        self.run, self.trust, self.lineage = run, run.plan.trust, list(lineage(run.store, run.plan))
        self.subject, self.name = f"run {run.plan.run_id}", run.plan.run_id[:8]

    @cached_property
    def answers(self) -> pl.DataFrame:
        rows = self.run.read(ANSWERS, [*TRIAL_COLUMNS, "split", "status"])
        order = np.random.default_rng(int(digest(self.lineage[-1]), 16)).permutation(rows.height)[:MOST_DRAWN]
        # Numbers sort several times as fast as texts.
        ranks = [pl.col(name).cast(pl.Enum(rows[name].unique().sort())) for name in ("system", "case_id")]
        return rows[rows.select(pl.arg_sort_by(*ranks, "trial")).to_series()[order]].with_row_index("position")

    @cached_property
    def _facts(self) -> pl.DataFrame:
        # A grade without a `min` is neither a pass nor a fail, but it was judged.
        is_graded = pl.col("value").is_not_null() & (pl.col("status") == "not_applicable")
        status = pl.when(is_graded).then(pl.lit("pass")).otherwise("status")
        scores = self.run.read(SCORES, [*TRIAL_COLUMNS, "status", "value"], where=pl.col("judged"))
        facts = (
            scores.join(self.answers, on=TRIAL_COLUMNS, how="semi")
            .group_by(TRIAL_COLUMNS)
            .agg(
                reaches_judge=status.is_in(["pass", "fail", "error"]).any(),
                is_judged=status.is_in(["pass", "fail"]).any(),
                looks_bad=status.is_in(["fail", "skipped"]).any(),
            )
        )
        return self.answers.filter(pl.col("status") != "error").join(facts, on=TRIAL_COLUMNS, maintain_order="left")

    def candidates(self, reader: Reader) -> pl.DataFrame:
        return self._facts.filter(reader.is_shown(self.run))

    def texts(self, chosen: pl.DataFrame) -> Iterator[tuple[dict[str, Any], Case, Answer]]:
        texts = pl.concat(
            self.run.read(ANSWERS, None, system, among(case_ids))
            for system, case_ids in chosen.group_by("system").agg("case_id").rows()
        )
        rows = chosen.select("position", *TRIAL_COLUMNS).join(texts, on=TRIAL_COLUMNS, maintain_order="left")
        return ((row, self.case_set.by_id[row["case_id"]], answer_from_row(row)) for row in rows.to_dicts())

    def next_command(self) -> str:
        if self.trust.state in ("refused", "people"):
            return f"assay run {typed_path(self.run.plan.path)} --resume {self.name}{self.store.option}"
        return f"assay show {self.name}{self.store.option}"


def eval_file_of(run: StoredRun) -> EvalFile:
    """The criteria as the run had them. A reviewer needs no key, nor even the eval's folder."""
    plan, folder = run.plan, Path(run.plan.folder)
    file = EvalFile(Sources(folder, dict(plan.texts)), Path(plan.path) if plan.path else None)
    kept = ("criteria", "calibration", *(["labels"] if folder.is_dir() else []))
    judge = file.expansion.expand({"judge": {key: value for key, value in plan.config["judge"].items() if key in kept}})
    with file.at("judge"):
        config = JudgeConfig.model_validate(judge["judge"])
    file.eval = Eval.model_construct(
        name=plan.eval,
        cases=[],
        systems={},
        judge=config,
        fields=plan.config.get("fields", {}),
        locale=plan.config.get("locale"),
    )
    return file
