"""All that the detectors look at: a published run, the judge's recheck, and the passes before."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from statistics import median
from typing import Any

import polars as pl

from assay.calibration.stability import Recheck
from assay.production.monitoring.history import Pass, recent_passes
from assay.production.monitoring.incidents import lasting, read_incidents
from assay.results.record.stored import find_run
from assay.results.run_spec import RunSpec
from assay.store.tables import ANSWERS, SCORES


class Observation:
    def __init__(self, run: RunSpec, recheck: Recheck | None) -> None:
        self.stored = find_run(run.store, run.plan.run_id)
        self.run, self.recheck, self.config = replace(run, plan=self.stored.plan), recheck, run.eval.monitor
        self.summary = self.stored.summary
        self.earlier = recent_passes(run.store, run.plan.eval, without=run.plan.run_id)
        self.previous = self.earlier[-1] if self.earlier else None
        self.incidents = read_incidents(run.store, run.plan.eval)
        self.lasting = lasting(self.incidents)
        self.now = datetime.now(UTC)

    @cached_property
    def judge_models(self) -> list[str]:
        served = sorted(self.stored.read(ANSWERS, ["judge_model"])["judge_model"].drop_nulls().unique())
        return served or (self.previous.judge_models if self.previous else [])

    @property
    def has_new_judge(self) -> bool:
        return bool(self.previous and is_new(self.judge_models, self.previous.judge_models))

    @property
    def judge_had_failed(self) -> bool:
        incident = self.lasting.get(("judge", None))
        return bool(incident and not incident.opening.is_news)

    @property
    def judge_has_failed(self) -> bool:
        """A recheck that could not be finished doesn't clear a judge that failed the last."""
        if self.recheck and not self.recheck.complete and self.judge_had_failed:
            return True
        return self.summary.judge.state == "refused" or bool(self.recheck and self.recheck.drifted)

    @property
    def doubts_judge(self) -> bool:
        return self.judge_has_failed or self.has_new_judge


def is_new(models: list[str], before: list[str]) -> bool:
    return bool(before and set(models) - set(before))


class SystemObservation:
    def __init__(self, whole: Observation, name: str) -> None:
        self.whole, self.name, self.summary = whole, name, whole.summary.systems[name]
        self.earlier = [one for one in whole.earlier if one.system == name]
        self.previous = self.earlier[-1] if self.earlier else None

    def has_incident(self, kind: str) -> bool:
        return (kind, self.name) in self.whole.lasting

    @cached_property
    def answers(self) -> pl.DataFrame:
        return self.whole.stored.read(ANSWERS, ["case_id", "trial", "status", "outcome"], self.name)

    @cached_property
    def checked(self) -> pl.DataFrame:
        """The answers, with `outcome` as it would be without the judge."""
        status, counts = pl.col("status"), ~pl.col("judged") & (pl.col("role") != "measure")
        scores = self.whole.stored.read(SCORES, ["case_id", "trial", "status"], self.name, counts)
        by_answer = scores.group_by("case_id", "trial").agg(
            **{name: (status == name).any() for name in ("pass", "fail", "error")}
        )
        outcome = (
            pl.when((status == "truncated") | pl.col("fail"))
            .then(pl.lit("fail"))
            .when((status == "error") | pl.col("error"))
            .then(pl.lit("missing"))
            .when("pass")
            .then(pl.lit("pass"))
            .otherwise(pl.lit("not_applicable"))
        )
        return self.answers.join(by_answer, on=["case_id", "trial"], how="left").with_columns(outcome=outcome)

    def by_case(self, answers: pl.DataFrame) -> pl.DataFrame:
        """Per case, the `trials` that gave an answer, those that `passed` or are `unscored`, and the `errors`."""
        outcome, is_error = pl.col("outcome"), pl.col("status") == "error"
        sums = (
            answers.filter(outcome != "not_applicable")
            .group_by("case_id")
            .agg(
                passed=(outcome == "pass").sum(),
                trials=(~is_error | (outcome == "fail")).sum(),
                unscored=((outcome == "missing") & ~is_error).sum(),
                errors=((outcome == "missing") & is_error).sum(),
            )
        )
        return sums.join(self.whole.stored.cases.select("case_id", "hash"), on="case_id").sort("case_id")

    def usual(self, kind: str, metric: str) -> float | None:
        """The median of recent passes under this baseline. It stands still while the incident of that kind lasts."""
        passes = [one for one in self.earlier if one.baseline == self.whole.summary.baseline]
        if passes and self.has_incident(kind):
            frozen: float | None = getattr(passes[-1], f"usual_{metric}")
            return frozen
        values = [value for one in passes if (value := getattr(one, metric)) is not None]
        return median(values) if values else None

    def as_pass(self) -> Pass:
        whole = self.whole
        levels: dict[str, Any] = {}
        for kind, metric in (("cost", "cost_per_case"), ("latency", "latency_p50")):
            value, usual = self.summary.metrics[metric].value, self.usual(kind, metric)
            is_raised = self.has_incident(kind) and usual is not None
            # What an incident measured must not become usual once it is over.
            levels |= {metric: None if is_raised else value, f"usual_{metric}": usual}
        return Pass(
            eval=whole.summary.eval,
            run_id=whole.summary.run_id,
            system=self.name,
            finished_at=whole.now,
            schedule=whole.config.schedule,
            baseline=whole.summary.baseline,
            complete=self.summary.complete,
            served_models=self.summary.served_models or (self.previous.served_models if self.previous else []),
            judge_models=whole.judge_models,
            **levels,
        )
