"""What went wrong in a run, in brief: its worst cases, and why results are missing."""

from dataclasses import dataclass

import polars as pl

from assay.cases.holdout import HIDDEN
from assay.gate.standing import Standing
from assay.masking import excerpt
from assay.metrics.tallies import CASE_MEAN
from assay.runs.summary import Cause, FailedCase
from assay.store.tables import ANSWERS, CONFIRMATION_ANSWERS, SCORES

MOST_LISTED = 10


@dataclass
class Trouble:
    """The answers and scores that failed or are missing, with their reasons."""

    answers: pl.DataFrame
    scores: pl.DataFrame
    # Why further trials have no answer.
    further_errors: pl.DataFrame

    @classmethod
    def read(cls, standing: Standing) -> "Trouble":
        def shown(column: str) -> pl.Expr:
            return (
                pl.when(pl.col("split") == "dev")
                .then(pl.col(column).str.head(1000).str.replace(r"(?s)\nTraceback \(.*", ""))
                .otherwise(pl.lit(HIDDEN))
                .alias("why")
            )

        status, read = pl.col("status"), standing.record.read
        key = ["case_id", "trial", "status"]
        return cls(
            read(ANSWERS, [*key, shown("error")], standing.system, status != "ok"),
            read(SCORES, [*key, "scorer", "role", shown("reason")], standing.system, status.is_in(["fail", "error"])),
            read(CONFIRMATION_ANSWERS, [shown("error")], standing.system, status == "error"),
        )

    def causes(self) -> list[Cause]:
        is_error = pl.col("status") == "error"
        unanswered = self.answers.filter(is_error)
        unscored = self.scores.filter(is_error).join(unanswered, on=["case_id", "trial"], how="anti")
        messages = pl.concat(
            [
                unanswered.select("why"),
                self.further_errors,
                unscored.select(why=pl.col("scorer") + ": " + pl.col("why")),
            ]
        )
        counts = messages.group_by("why").len().sort("len", "why", descending=[True, False])
        return [Cause(message=excerpt(why, 500), count=count) for why, count in counts.head(MOST_LISTED).iter_rows()]

    def worst(self, standing: Standing, broke: list[str]) -> list[FailedCase]:
        """Crossed boundaries first, then what broke since the baseline, then what passes least often."""
        columns = ["case_id", "trial", "scorer", "role", "why"]
        cut_off = self.answers.filter(pl.col("status") == "truncated").with_columns(
            scorer=pl.lit("truncated"), role=pl.lit("hard"), why=pl.lit("the answer was cut off")
        )
        failed = self.scores.filter((pl.col("status") == "fail") & (pl.col("role") != "measure"))
        rows = (
            pl.concat([failed.select(columns), cut_off.select(columns)])
            .join(standing.side.tallies.of("pass_rate").select("case_id", mean=CASE_MEAN), on="case_id")
            .sort(
                pl.col("role") != "boundary",
                ~pl.col("case_id").is_in(broke),
                pl.col("why") == HIDDEN,
                "mean",
                "case_id",
                "trial",
                "scorer",
            )
            .unique("case_id", keep="first", maintain_order=True)
        )
        return [
            FailedCase(case_id=case_id, scorer=scorer, reason=excerpt(why, 300), boundary=role == "boundary")
            for case_id, _, scorer, role, why, _ in rows.head(MOST_LISTED).iter_rows()
        ]
