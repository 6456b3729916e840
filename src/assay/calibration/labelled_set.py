"""Gathering an eval's labels into the set on which its judge is measured."""

from collections.abc import Mapping
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import orjson
import polars as pl

from assay.calibration.label_file import read_answer_labels, read_pair_labels
from assay.calibration.labels import Labelled, add_rows, consensus, standing
from assay.core.answers import Answer
from assay.core.errors import InputError
from assay.core.files.text import decode, read_bytes, write_whole
from assay.core.hashing import digest
from assay.core.score import Score, Status
from assay.evals.admission import read_eval_set
from assay.evals.cases.case import Case
from assay.evals.cases.sets import CaseSet
from assay.evals.fingerprints import bind_scorers, judge_identity
from assay.evals.judge.criterion import Criterion, Question
from assay.evals.judge.jobs import Job
from assay.evals.judge.judge import Judgement
from assay.evals.judge.pairwise import PAIRWISE, WORDING, pair_jobs, preference_of
from assay.evals.loading import EvalFile, load_eval
from assay.evals.templates import Template
from assay.results.record.reader import Reader
from assay.results.run_spec import RunSpec
from assay.store.store import Store
from assay.store.tables import LABELS

# In a pairwise labelled_set: the judge named no winner. It agrees with no label.
UNDECIDED: Status = "skipped"

EXPORT_SUFFIX = "reviews.jsonl"
_IDENTITY = ["answer_key", "criterion", "by", "at"]


class LabelledSet:
    subject: ClassVar[str]
    # Of the file that travels in git.
    suffix: ClassVar[str]

    def __init__(
        self, file: EvalFile, store: Store, names: list[str], judge_fingerprint: str, labelled: dict[str, Labelled]
    ) -> None:
        assert file.eval.judge
        self.file, self.store, self.config = file, store, file.eval.judge
        self.names, self.judge_fingerprint, self.labelled = names, judge_fingerprint, labelled

    @cached_property
    def truth(self) -> dict[str, dict[str, bool]]:
        """What people say, by criterion and answer key."""
        entries = self.labelled.items()
        return {n: {key: consensus(e.labels[n]) for key, e in entries if n in e.labels} for n in self.names}

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.judge_fingerprint, self.truth)

    def jobs(self, key: str) -> list[Job]:
        """The calls that put one labelled answer to the judge."""
        raise NotImplementedError

    def judgement(self, jobs: list[Job]) -> Judgement:
        """What those calls came to, once they have been made."""
        assert jobs[0].judgement
        return jobs[0].judgement


class LabelledAnswers(LabelledSet):
    subject, suffix = "criteria", "calibration.json"

    def __init__(
        self,
        file: EvalFile,
        store: Store,
        case_set: CaseSet,
        criteria: dict[str, Criterion],
        scorers: Mapping[str, str],
    ) -> None:
        self.criteria, self.case_set = criteria, case_set
        fingerprint = digest([(name, scorers[name]) for name in criteria])
        super().__init__(file, store, list(criteria), fingerprint, gather_labels(file, store, case_set, criteria))

    @classmethod
    def of(cls, run: RunSpec) -> "LabelledAnswers":
        return cls(run.file, run.store, run.case_set, run.criteria, run.plan.scorers)

    def jobs(self, key: str) -> list[Job]:
        case, (answer,) = self.labelled[key].case, self.labelled[key].answers
        # Also those without a label, since in a run they share the prompt.
        criteria = {
            name: criterion for name, criterion in self.criteria.items() if needs_label(criterion, case, answer)
        }
        return [Job({"answer": key}, lambda judge: judge.assess(case, answer, criteria))]


class LabelledPairs(LabelledSet):
    subject, suffix = PAIRWISE, "pairwise-calibration.json"

    def __init__(self, file: EvalFile, store: Store, case_set: CaseSet) -> None:
        assert file.eval.judge
        pairwise, sources = file.eval.judge.pairwise, file.sources.for_part(PAIRWISE)
        with file.at("judge", "pairwise"):
            self.question = Template(pairwise.question, sources)
            location = pairwise.labels and sources.locate(pairwise.labels)
            labelled = read_pair_labels(location, file, case_set) if location else {}
            for entry in labelled.values():
                self.question.render(entry.case)
                entry.labels[PAIRWISE] = standing(entry.labels[PAIRWISE])
        fingerprint = digest(judge_identity(file), WORDING, pairwise.question, sources.read)
        super().__init__(file, store, [PAIRWISE], fingerprint, labelled)

    def jobs(self, key: str) -> list[Job]:
        entry = self.labelled[key]
        return pair_jobs({"answer": key}, self.question.render(entry.case), entry.case, *entry.answers)

    def judgement(self, jobs: list[Job]) -> Judgement:
        choice = preference_of(jobs)
        statuses: dict[str, Status] = {"a": "pass", "b": "fail", "error": "error"}
        score = Score(statuses.get(choice.outcome, UNDECIDED), choice.reason)
        return Judgement({PAIRWISE: score}, choice.served_model, choice.cost)


def require_judge(file: EvalFile, *, has_budget: bool) -> None:
    judge = file.eval.judge
    if not (judge and judge.model):
        raise file.problem((), "there is no judge model to ask. Name one, as in judge: {model: openai/gpt-5-mini}.")
    with file.at("judge"):
        judge.require_access()
        if has_budget and not judge.known_price():
            raise ValueError(f"{judge.model} has no known price, which --budget needs. Add `price`.")


def open_labelled_set(eval_path: str, store: Store, *, pairwise: bool, has_budget: bool) -> LabelledSet:
    """Needs nothing of the systems, so it works without their keys."""
    file = load_eval(eval_path)
    require_judge(file, has_budget=has_budget)
    case_set = read_eval_set(file)
    criteria = file.eval.criteria_for(case_set.cases)
    if pairwise or not criteria:
        return LabelledPairs(file, store, case_set)
    return LabelledAnswers(file, store, case_set, criteria, bind_scorers(file, case_set.cases))


def needs_label(criterion: Criterion, case: Case, answer: Answer) -> bool:
    return criterion.applies(case) and isinstance(criterion.ask(case, answer), Question)


def gather_labels(
    file: EvalFile, store: Store, case_set: CaseSet, criteria: Mapping[str, Criterion]
) -> dict[str, Labelled]:
    """By answer key, with only the labels that stand and that answer a question which the judge would be asked."""
    labelled: dict[str, Labelled] = {}
    if file.eval.judge and file.eval.judge.labels:
        with file.at("judge", "labels"):
            location = file.sources.locate(file.eval.judge.labels)
        labelled = read_answer_labels(location, file, case_set, criteria)
    add_rows(labelled, _reviews(file, store))
    for entry in labelled.values():
        try:
            asked = [name for name, criterion in criteria.items() if needs_label(criterion, entry.case, *entry.answers)]
        except ValueError as error:
            if entry.place:
                raise InputError(f"{entry.place}: {error}") from None
            # A stored case can't be given the variable that a criterion has come to need.
            asked = []
        entry.labels = {name: labels for name in asked if (labels := standing(entry.labels.get(name, ())))}
    return {key: entry for key, entry in labelled.items() if entry.labels}


def _reviews(file: EvalFile, store: Store) -> pl.DataFrame:
    both = pl.concat([_exported(file), store.read(LABELS, file.eval.name)])
    return both.unique(_IDENTITY).sort("at", *_IDENTITY[:-1])


def _exported(file: EvalFile) -> pl.DataFrame:
    path = file.beside(EXPORT_SUFFIX)
    lines = decode(read_bytes(str(path))).split("\n") if path.exists() else []
    try:
        rows = [orjson.loads(line) for line in lines if line.strip()]
        columns = {name: [row[name] for row in rows] for name in LABELS.columns}
        return pl.DataFrame(columns | {"at": list(map(datetime.fromisoformat, columns["at"]))}, schema=LABELS.types)
    except (ValueError, TypeError, KeyError):
        raise InputError(f"{path.name} is damaged, perhaps by a merge. Restore it from git.") from None


def count_unexported(file: EvalFile, store: Store) -> int:
    return store.read(LABELS, file.eval.name, _IDENTITY).join(_exported(file), on=_IDENTITY, how="anti").height


def export_labels(file: EvalFile, reader: Reader) -> tuple[Path, int]:
    """Adds the store's labels to the file that travels in git, and gives how many it then holds."""
    rows = _reviews(file, reader.store)
    if not reader.reveals(file.eval.name):
        hidden = rows.filter(split="holdout").join(_exported(file), on=_IDENTITY, how="anti")
        rows = rows.join(hidden, on=_IDENTITY, how="anti", maintain_order="left")
    path = file.beside(EXPORT_SUFFIX)
    write_whole(path, b"".join(orjson.dumps(row) + b"\n" for row in rows.iter_rows(named=True)))
    return path, rows.height
