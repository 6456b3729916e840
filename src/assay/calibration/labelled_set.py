"""The set of labelled answers, or pairs, on which a judge is measured."""

from collections.abc import Collection, Iterable, Mapping, Set
from functools import cached_property
from itertools import compress
from typing import ClassVar

from assay.calibration.gathering import SUBJECT, Gathered, gather_labels, needs_label
from assay.calibration.history import History
from assay.calibration.label_file import read_pair_labels
from assay.calibration.labels import Labelled, consensus, only_words, standing, usual_grade
from assay.calibration.pair_labels import add_pair_labels
from assay.core.errors import InputError, suggest
from assay.core.hashing import digest
from assay.core.metrics import MEAN
from assay.core.score import Score, Status
from assay.evals.admission import read_eval_set
from assay.evals.cases.sets import CaseSet
from assay.evals.checking import Checker, is_spared
from assay.evals.checks.similarity import Similarity
from assay.evals.fingerprints import bind_scorers, judge_identity, judge_server, scorer_fingerprint
from assay.evals.judge.criterion import Criterion
from assay.evals.judge.graded import Scale
from assay.evals.judge.jobs import Job
from assay.evals.judge.judge import Judgement
from assay.evals.judge.pairwise import PAIRWISE, WORDING, pair_jobs, preference_of
from assay.evals.judge.tuning import Tuning
from assay.evals.loading import EvalFile, load_eval
from assay.evals.templates import Template
from assay.results.run_spec import RunSpec
from assay.store.store import Store

# In a pairwise set: the judge named no winner. It agrees with no label.
UNDECIDED: Status = "skipped"
# A shorter answer, such as "I don't know", can stand in a question without having been taken from a label.
SHORTEST_QUOTE = 20

# One served model's, by answer key and criterion.
Verdicts = dict[str, dict[str, Score]]


class LabelledSet:
    subject: ClassVar[str]

    def __init__(
        self, file: EvalFile, store: Store, gathered: Gathered, judge: str, told: Mapping[str, list[str]]
    ) -> None:
        """`judge` is its fingerprint. `told` has, by criterion, all that the user has written for the judge to read."""
        assert file.eval.judge
        self.file, self.store, self.config, self.names = file, store, file.eval.judge, list(told)
        self.labelled, self.reworded, self.history = gathered.labelled, gathered.reworded, gathered.history
        self.judge_fingerprint = digest(judge, server) if (server := judge_server(file)) else judge
        self.wording, self._told = digest(sorted(told.values())), only_words(*map(" ".join, told.values()))
        # The criteria on a scale, and the verdicts that an `unless` check gives in the judge's place.
        self.scales: dict[str, Scale] = {}
        self.spared: Verdicts = {}

    @cached_property
    def truth(self) -> dict[str, dict[str, bool]]:
        """What people say, by criterion and answer key."""
        entries = self.labelled.items()
        return {n: {key: consensus(e.labels[n]) for key, e in entries if n in e.labels} for n in self.names}

    @cached_property
    def grades(self) -> dict[str, dict[str, int]]:
        """The grades that people give, by criterion and answer key. Yes and no are 1 and 0."""
        return {
            name: {
                key: (usual_grade(self.labelled[key].labels[name]) or 0) if name in self.scales else int(verdict)
                for key, verdict in truth.items()
            }
            for name, truth in self.truth.items()
        }

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.judge_fingerprint, self.truth | {name: self.grades[name] for name in self.scales})

    @cached_property
    def ids(self) -> set[str]:
        return {entry.id for entry in self.labelled.values()}

    @cached_property
    def counted(self) -> set[str]:
        """The keys of the answers that this judge was not tuned to. Trust and the corrected rate rest on them alone."""
        every = (label for entry in self.labelled.values() for labels in entry.labels.values() for label in labels)
        # Labels that were bent towards the judge prove as little as a judge that was bent towards the labels.
        is_bent = any(label.sampling == "second_look" for label in every)
        shown = self.history.shown_before(None if is_bent else self.wording)
        # Answers that differ only in spacing are one piece of evidence.
        distinct = {entry.content_id: (key, entry) for key, entry in sorted(self.labelled.items())}
        return {key for key, entry in distinct.values() if entry.id not in shown and not self._quotes(entry)}

    def unreached(self, name: str) -> Set[str]:
        """The keys of the answers that a run would not put to the judge for this criterion."""
        return set()

    def _quotes(self, entry: Labelled) -> bool:
        said = [only_words(answer.text) for answer in entry.answers]
        quoted = [text for text in said if text in self._told]
        return any(len(text) > SHORTEST_QUOTE or only_words(entry.case.question) in self._told for text in quoted)

    def to_judge(self, key: str) -> set[str]:
        """The criteria of an answer that have a label and need a call."""
        return self.labelled[key].labels.keys() - self.spared.get(key, {}).keys()

    def range_of(self, name: str) -> range:
        return self.scales[name].grades if name in self.scales else range(2)

    def gates_mean(self, name: str) -> bool:
        """Whether the grades themselves must agree with people's, and not only on which side of `min` they fall."""
        return name in self.scales and (self.scales[name].min is None or f"{name}.{MEAN}" in self.file.eval.gate)

    def jobs(self, key: str) -> list[Job]:
        """The calls that put one labelled answer to the judge."""
        raise NotImplementedError

    def judgement(self, jobs: list[Job]) -> Judgement:
        """What those calls came to, once they have been made."""
        assert jobs[0].judgement
        return jobs[0].judgement


class LabelledAnswers(LabelledSet):
    subject = SUBJECT

    def __init__(
        self,
        file: EvalFile,
        store: Store,
        gathered: Gathered,
        criteria: dict[str, Criterion],
        scorers: Mapping[str, str],
    ) -> None:
        told = {name: [each.meaning(), *_texts_of(each.tuning)] for name, each in criteria.items()}
        super().__init__(file, store, gathered, digest([(name, scorers[name]) for name in criteria]), told)
        self.criteria, self._gathered, self._scorers = criteria, gathered, scorers
        self.scales = {name: each for name, each in criteria.items() if isinstance(each, Scale)}
        self.spared = self._spared()

    @classmethod
    def of(cls, run: RunSpec) -> LabelledAnswers:
        return cls.gathered(run.file, run.store, run.case_set, run.criteria, run.plan.scorers)

    @classmethod
    def gathered(
        cls, file: EvalFile, store: Store, case_set: CaseSet, criteria: dict[str, Criterion], scorers: Mapping[str, str]
    ) -> LabelledAnswers:
        return cls(file, store, gather_labels(file, store, case_set, criteria), criteria, scorers)

    def _spared(self) -> Verdicts:
        sparing = {name: each for name, each in self.criteria.items() if each.unless}
        if not sparing:
            return {}
        checks = {name: self.file.eval.checks[name] for each in sparing.values() if (name := each.unless)}
        scores = Checker({**checks, **sparing}).scores_of([(e.case, e.answers[0]) for e in self.labelled.values()])
        return {
            key: spared
            for key, own in zip(self.labelled, scores, strict=True)
            if (spared := {name: own[name] for name in sparing if name in own and is_spared(own[name])})
        }

    def unreached(self, name: str) -> Set[str]:
        return set() if self.criteria[name].role == "boundary" else self._failing_a_check

    @cached_property
    def _failing_a_check(self) -> set[str]:
        # Embeddings are left out, since they cost money.
        checks = {
            name: check
            for name, check in self.file.eval.checks.items()
            if check.role != "measure" and not (isinstance(check, Similarity) and check.embedder)
        }
        scores = Checker(checks).scores_of([(entry.case, entry.answers[0]) for entry in self.labelled.values()])
        failed = (any(score.status == "fail" for score in own.values()) for own in scores)
        return set(compress(self.labelled, failed))

    def tuned(self, tunings: Mapping[str, Tuning]) -> LabelledAnswers:
        """The same labels, for the judge that this tuning would make."""
        criteria = {name: each.model_copy().tune(tunings.get(name)) for name, each in self.criteria.items()}
        scorers = dict(self._scorers)
        scorers |= {name: scorer_fingerprint(self.file, each, scorers, each.files) for name, each in criteria.items()}
        return LabelledAnswers(self.file, self.store, self._gathered, criteria, scorers)

    def asked(self, key: str) -> dict[str, Criterion]:
        """Also those without a label, since in a run they share the prompt."""
        case, (answer,) = self.labelled[key].case, self.labelled[key].answers
        return {
            name: criterion
            for name, criterion in self.criteria.items()
            if name not in self.spared.get(key, {}) and needs_label(criterion, case, answer)
        }

    def jobs(self, key: str) -> list[Job]:
        case, (answer,), criteria = self.labelled[key].case, self.labelled[key].answers, self.asked(key)
        return [Job({"answer": key}, lambda judge: judge.assess(case, answer, criteria))]


def _texts_of(tuning: Tuning | None) -> Iterable[str]:
    if tuning:
        yield tuning.guidance
        for example in tuning.examples:
            yield from (*example.shown.values(), str(example.verdict), example.note)


class LabelledPairs(LabelledSet):
    subject = PAIRWISE

    def __init__(self, file: EvalFile, store: Store, case_set: CaseSet) -> None:
        assert file.eval.judge
        pairwise, sources = file.eval.judge.pairwise, file.sources.for_part(PAIRWISE)
        with file.at("judge", "pairwise"):
            self.question = Template(pairwise.question, sources)
            location = pairwise.labels and sources.locate(pairwise.labels)
            labelled = read_pair_labels(location, file, case_set) if location else {}
            add_pair_labels(labelled, store, file.eval.name, self.question)
            for entry in labelled.values():
                self.question.render(entry.case)
                entry.labels[PAIRWISE] = standing(entry.labels[PAIRWISE])
        labelled = {key: entry for key, entry in labelled.items() if entry.labels[PAIRWISE]}
        fingerprint = digest(judge_identity(file), WORDING, pairwise.question, sources.read)
        history = History(store, file.eval.name, PAIRWISE, file.beside("pairwise-calibration.json"))
        history.inherit(labelled.values())
        told = {PAIRWISE: [pairwise.question, *sources.read.values()]}
        super().__init__(file, store, Gathered(labelled, {}, history), fingerprint, told)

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
        raise file.problem((), "there is no judge model to ask. Name one, as in judge: {model: openai/gpt-6.1-terra}.")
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
    return LabelledAnswers.gathered(file, store, case_set, criteria, bind_scorers(file, case_set.cases))


def keep_labels(file: EvalFile, store: Store, names: Collection[str]) -> History:
    """Record the user's word that these criteria, though reworded, mean what they did when they were labelled."""
    case_set = read_eval_set(file)
    criteria = file.eval.criteria_for(case_set.cases)
    for name in set(names) - criteria.keys():
        raise InputError(f'--keep-labels: there is no criterion "{name}". {suggest(name, criteria)}')
    bind_scorers(file, case_set.cases)
    history = gather_labels(file, store, case_set, criteria, names).history
    history.save()
    return history
