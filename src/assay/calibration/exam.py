"""What a judge is measured on: the labelled answers, and the way that it is asked about them."""

from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar

from assay.calibration.gathering import gather_labels
from assay.calibration.label_file import read_pair_labels
from assay.calibration.labels import Labelled, consensus, standing
from assay.cases.admission import read_eval_set
from assay.cases.sets import CaseSet
from assay.config.loading import EvalFile, load_eval
from assay.hashing import digest
from assay.judge.criterion import Criterion
from assay.judge.judge import Judge, Judgement
from assay.judge.pairwise import PAIRWISE, WORDING, prefer
from assay.runs.binding import bind_scorers, judge_identity
from assay.runs.run import Run
from assay.score import Score, Status
from assay.store.store import Store
from assay.templates import Template

# In a pairwise exam: the judge named no winner. It agrees with no label.
UNDECIDED: Status = "skipped"


class Exam:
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

    async def ask(self, judge: Judge, entry: Labelled) -> Judgement:
        raise NotImplementedError


class CriteriaExam(Exam):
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
    def of(cls, run: Run) -> "CriteriaExam":
        return cls(run.file, run.store, run.case_set, run.criteria, run.plan.scorers)

    async def ask(self, judge: Judge, entry: Labelled) -> Judgement:
        # Also those without a label, since in a run they share the prompt.
        criteria = {name: criterion for name, criterion in self.criteria.items() if criterion.applies(entry.case)}
        return await judge.assess(entry.case, entry.answers[0], criteria)


class PairwiseExam(Exam):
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

    async def ask(self, judge: Judge, entry: Labelled) -> Judgement:
        choice = await prefer(judge, self.question.render(entry.case), entry.case, *entry.answers)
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


def open_exam(eval_path: str, store: Store, *, pairwise: bool, has_budget: bool) -> Exam:
    """Needs nothing of the systems, so it works without their keys."""
    file = load_eval(eval_path)
    require_judge(file, has_budget=has_budget)
    case_set = read_eval_set(file)
    criteria = file.eval.criteria_for(case_set.cases)
    if pairwise or not criteria:
        return PairwiseExam(file, store, case_set)
    return CriteriaExam(file, store, case_set, criteria, bind_scorers(file, case_set.cases))
