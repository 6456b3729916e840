"""Cases by systems: one run's, or the two sides of a comparison. Pages filter it by the sets of cases that it names."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from assay.core.metrics import ALL, HOLDOUT
from assay.evals.cases.versions import case_from_record
from assay.report.difference import stretches
from assay.report.outcomes import case_outcomes, reasons, worst_first
from assay.report.readable import View, answer_view, case_view, citation_styles, score_view
from assay.report.wording import UNCALIBRATED
from assay.results.compare.answers import answer_pairs
from assay.results.findings.insights import CELLS, DIAGNOSES
from assay.results.record.reader import Reader, among
from assay.results.record.rows import ANSWER_FIELDS, answer_from_row
from assay.results.record.stored import StoredRun
from assay.results.record.summary import Comparison, Finding
from assay.store.store import Files
from assay.store.tables import ANSWERS, CASES, SCORES

_COUNTS, _FLAGS = ("passed", "failed", "missing"), ("crossed", "broke", "fixed")
_FACTS = ("trial", "status", "outcome", "served_model", "cost", "latency")
_GROUPS = {name: label for name, (label, _) in DIAGNOSES.items()} | {
    name: f"{'right' if right else 'other'} tools, task {'done' if is_done else 'not done'}"
    for name, (right, is_done) in CELLS.items()
}
INPUT_LENGTH = 200
MOST_DIFFERENCES = 300


@dataclass(frozen=True)
class Column:
    run: StoredRun
    system: str
    title: str
    comparison: Comparison | None = None
    # Whose answers this column's are shown against.
    before: tuple[StoredRun, str] | None = None


def finding_groups(finding: Finding) -> dict[str, list[str]]:
    """The cases behind a finding's figures, by the name of their set."""
    groups = finding.data.get("cases")
    return {f"finding:{_GROUPS.get(name, name)}": groups[name] for name in groups} if isinstance(groups, dict) else {}


class Board:
    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns, self.run = columns, columns[-1].run

    @classmethod
    def of_run(cls, run: StoredRun, earlier: StoredRun | None) -> Board:
        had = earlier.plan.systems if earlier else {}
        return cls(
            [
                Column(run, name, name, system.comparison, (earlier, name) if earlier and name in had else None)
                for name, system in run.summary.systems.items()
            ]
        )

    @cached_property
    def _outcomes(self) -> list[pl.DataFrame]:
        return [case_outcomes(column.run, column.system, column.comparison) for column in self.columns]

    @cached_property
    def ranked(self) -> pl.Series:
        """The cases' ids, the worst first."""
        together = pl.concat(self._outcomes).group_by("case_id").agg(pl.col(_COUNTS).sum(), pl.col(_FLAGS).any())
        return worst_first(together.join(self.run.cases, on="case_id", how="semi"))["case_id"]

    def view(self, most_cells: int) -> View:
        """A case is known by its index in `ids`. Its slices are those that it counts in."""
        listed = self.ranked.head(most_cells // len(self.columns)).to_frame().with_row_index()
        tags = pl.col("tags").list.eval("tag:" + pl.element())
        own = pl.concat_list(pl.lit(ALL), "kind:" + pl.col("kind"), tags)
        slices = pl.when(pl.col("split") == "dev").then(own).otherwise([HOLDOUT]).list.join("\n")
        rows = listed.join(self.run.cases, on="case_id", maintain_order="left").select(slices=slices)["slices"]
        distinct = rows.unique(maintain_order=True)
        return {
            "eval": self.run.plan.eval,
            "baseline": self.run.summary.baseline,
            "cautions": [UNCALIBRATED] * any(column.run.summary.uncalibrated for column in self.columns),
            "total": len(self.ranked),
            "ids": listed["case_id"].to_list(),
            # Most cases share theirs with many others.
            "slices": [text.split("\n") for text in distinct],
            "slices_of": rows.cast(pl.Enum(distinct)).to_physical().to_list(),
            "columns": [self._column_view(*each, listed) for each in zip(self.columns, self._outcomes, strict=True)],
        }

    def _column_view(self, column: Column, outcomes: pl.DataFrame, listed: pl.DataFrame) -> View:
        rows = listed.join(outcomes, on="case_id", how="left", maintain_order="left")
        sets = {flag: rows.filter(flag)["index"].to_list() for flag in _FLAGS}
        status = pl.col("status")
        name = pl.when(status == "error").then(pl.lit("unscored:")).otherwise(pl.lit("scorer:")) + pl.col("scorer")
        unmet = column.run.read(
            SCORES, ["case_id", name.alias("set")], column.system, status.is_in(["fail", "skipped", "error"])
        )
        sets |= dict(unmet.unique().join(listed, on="case_id").group_by("set").agg("index").sort("set").rows())
        for finding in (each for each in column.run.summary.findings if each.system == column.system):
            sets |= {key: listed.filter(among(ids))["index"].to_list() for key, ids in finding_groups(finding).items()}
        counts = rows.select(_COUNTS).fill_null(0).to_dict(as_series=False)
        return {"title": column.title, "run": column.run.plan.run_id, "system": column.system, "sets": sets} | counts

    def rows(self, case_ids: Sequence[str], reader: Reader) -> dict[str, View]:
        """For a list of cases: the start of each one's input, and by column why it failed."""
        whys = []
        for column, outcomes in zip(self.columns, self._outcomes, strict=True):
            unmet = outcomes.filter(among(case_ids), pl.col("failed") + pl.col("missing") > 0)["case_id"].to_list()
            whys.append(reasons(column.run, column.system, unmet, reader) if unmet else {})
        return {
            case_id: {
                "input": record and case_from_record(record, reader.store).question[:INPUT_LENGTH],
                "why": [[text[:INPUT_LENGTH] for text in own.get(case_id, [])[:4]] for own in whys],
            }
            for case_id, record in self._records(case_ids, reader)
        }

    def search(self, text: str, reader: Reader) -> list[str]:
        """The cases whose id, text or answers hold the text. Hidden text is not searched."""

        def holds(column: str) -> pl.Expr:
            return pl.col(column).str.contains(f"(?i){pl.escape_regex(text)}")

        in_case = holds("case_id") | (reader.is_shown(self.run) & (holds("input") | holds("expected")))
        found = [reader.store.read_files(CASES, self._case_files, ["case_id"], in_case)]
        for column in self.columns:
            in_answer = reader.is_shown(column.run) & (holds("output") | holds("error"))
            found.append(column.run.read(ANSWERS, ["case_id"], column.system, in_answer))
        return pl.concat(found)["case_id"].unique().to_list()

    @cached_property
    def _case_files(self) -> Files:
        return self.run.store.files(CASES, self.run.plan.set.version)

    def _records(self, case_ids: Sequence[str], reader: Reader) -> Iterator[tuple[str, str | None]]:
        for rows in reader.rows(self.run, CASES, self._case_files, case_ids, ["record"]):
            yield from rows.select("case_id", "record").rows()

    def details(self, rooms: dict[str, int], reader: Reader) -> dict[str, View]:
        """Some cases with all their answers. `rooms` has the characters that each of a case's texts may take."""
        details: dict[str, View] = {case_id: {"answers": [], "changes": []} for case_id in rooms}
        for case_id, record in self._records(list(rooms), reader):
            details[case_id]["case"] = record and case_view(case_from_record(record, reader.store), rooms[case_id])
        for index, column in enumerate(self.columns):
            for case_id, answer in _answers(column, rooms, reader):
                details[case_id]["answers"].append(answer | {"column": index})
            for case_id, change in _changes(column, list(rooms)[:MOST_DIFFERENCES], reader):
                details[case_id]["changes"].append(change | {"column": index})
        return details


def _answers(column: Column, rooms: dict[str, int], reader: Reader) -> Iterator[tuple[str, View]]:
    run, scores = column.run, dict[tuple[str, int], list[View]]()
    columns = ["trial", "scorer", "role", "status", "value", "reason", "details"]
    for rows in reader.rows(run, SCORES, run.files(SCORES, column.system), list(rooms), columns):
        for row in rows.iter_rows(named=True):
            scores.setdefault((row["case_id"], row["trial"]), []).append(score_view(row, rooms[row["case_id"]] // 2))
    columns, styles = (
        [name for name in ANSWERS.columns if name in (*_FACTS, *ANSWER_FIELDS)],
        citation_styles(run.plan.config),
    )
    for rows in reader.rows(run, ANSWERS, run.files(ANSWERS, column.system), list(rooms), columns):
        for row in rows.iter_rows(named=True, buffer_size=16):
            view = answer_view(answer_from_row(row), rooms[row["case_id"]], styles)
            view |= {name: row[name] for name in _FACTS if row[name] is not None}
            yield row["case_id"], view | {"scores": scores.get((row["case_id"], row["trial"]), [])}


def _changes(column: Column, case_ids: list[str], reader: Reader) -> Iterator[tuple[str, View]]:
    for pair in answer_pairs(column.before, (column.run, column.system), case_ids, reader) if column.before else ():
        view = pair.model_dump(include={"old_run", "old_outcome", "new_outcome"})
        if pair.old != pair.new:
            old, new = (
                [[is_same, "".join(words)] for is_same, words in side] for side in stretches(pair.old, pair.new)
            )
            view |= {"old": old, "new": new}
        yield pair.case_id, view
