"""A run's scores by the type of their scorer. Like the metrics, findings leave the holdout out."""

import polars as pl

from assay.runs.record import RunRecord
from assay.runs.run import Run
from assay.scoring import Scorer
from assay.store.tables import SCORES

ANSWER_KEY = ["case_id", "trial"]
IS_DEV = pl.col("split") == "dev"


def names_of(run: Run, *types: type[Scorer]) -> list[str]:
    return [name for name, scorer in run.scorers.items() if isinstance(scorer, types)]


def statuses(record: RunRecord, system: str, names: list[str]) -> pl.DataFrame:
    """For each answer that these scorers apply to, `passed`: false once one failed, else null while one is open."""
    status = pl.col("status")
    where = IS_DEV & pl.col("scorer").is_in(names) & (status != "not_applicable")
    passed = pl.when((status == "fail").any()).then(False).when((status == "pass").all()).then(True)
    return record.read(SCORES, [*ANSWER_KEY, "status"], system, where).group_by(ANSWER_KEY).agg(passed=passed)
