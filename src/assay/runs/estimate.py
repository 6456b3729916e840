"""`--dry-run`: the calls that a run would make, and what they would cost."""

from collections.abc import Iterator

import orjson

from assay.calibration.agreement import lack_of_labels
from assay.calibration.calibrator import Calibrator
from assay.calibration.labelled_set import LabelledAnswers
from assay.core.answers import Answer
from assay.core.models import Record
from assay.evals.calls.batches import BATCH_SHARE
from assay.evals.calls.caller import Budget
from assay.evals.calls.model import CHARACTERS_PER_TOKEN, TOKENS_PER_FILE, ModelConfig
from assay.evals.cases.case import Case
from assay.evals.judge.judge import questions_in
from assay.evals.judge.prompt import judge_messages, material_of
from assay.evals.systems.model import ModelSystem
from assay.results.record.rows import IS_FINAL
from assay.results.run_spec import RunSpec
from assay.runs.preparation import Prepared
from assay.runs.shards import count_answered
from assay.store.tables import ANSWERS

SAMPLE = 200
# Tokens per character differ this much between languages and models.
TOKEN_SPREAD = (0.7, 1.6)
SHORTEST_ANSWER, LONGEST_UNCAPPED_ANSWER = 10, 1000
TOKENS_PER_VERDICT = (20, 300)
CHARACTERS_PER_TURN = 800


class Calls(Record):
    """`low` and `high` are USD, and null without a price."""

    name: str
    calls: int
    low: float | None
    high: float | None


class Estimate(Record):
    eval: str
    cases: int
    calls: int
    low: float | None
    high: float | None
    systems: list[Calls]
    # The most that there can be: an answer that fails a check is not judged.
    judge: Calls | None
    # On labelled answers that have no verdict yet.
    calibration: Calls | None
    # The most that the simulated user can make.
    user: Calls | None


def estimate(prepared: Prepared) -> Estimate:
    run = prepared.spec
    systems, judge, calibration, user = list(_systems(prepared)), _judge(run), _calibration(run), _user(run)
    parts = [part for part in [*systems, judge, calibration, user] if part and part.calls]
    is_priced = all(part.low is not None for part in parts)
    return Estimate(
        eval=run.plan.eval,
        cases=len(run.cases),
        calls=sum(part.calls for part in parts),
        low=sum(part.low or 0 for part in parts) if is_priced else None,
        high=sum(part.high or 0 for part in parts) if is_priced else None,
        systems=systems,
        judge=judge,
        user=user,
        calibration=calibration,
    )


def _kept(prepared: Prepared, system: str) -> int:
    if prepared.reuse and not prepared.source:
        return prepared.reuse.count(system)
    if prepared.source:
        return prepared.source.read(ANSWERS, ["case_id"], system, IS_FINAL).height
    return count_answered(prepared.spec, system) if prepared.spec.plan.is_resumed else 0


def _systems(prepared: Prepared) -> Iterator[Calls]:
    run = prepared.spec
    sample = run.cases[:: max(1, len(run.cases) // SAMPLE)]
    for name, planned in run.plan.systems.items():
        system = run.live_systems.get(name)
        calls = len(run.cases) * planned.trials - _kept(prepared, name) if system else 0
        if isinstance(system, ModelSystem):
            turns = sum(_most_turns(run, case) for case in sample) / len(sample)
            prompt = sum(len(orjson.dumps(system.messages(case))) + _files(case) for case in sample) / len(sample)
            longest = system.most_output_tokens or LONGEST_UNCAPPED_ANSWER
            yield _priced(name, system, round(calls * turns), prompt, (min(SHORTEST_ANSWER, longest), longest))
        else:
            yield Calls(name=name, calls=calls, low=None if system else 0, high=None if system else 0)


def _most_turns(run: RunSpec, case: Case) -> int:
    return max(1 + len(case.turns), run.user.max_turns if run.user and case.goal else 0)


def _files(case: Case) -> int:
    """As so many characters of text."""
    return len(case.attachments) * TOKENS_PER_FILE * CHARACTERS_PER_TOKEN


def _user(run: RunSpec) -> Calls | None:
    if not run.user:
        return None
    turns = [_most_turns(run, case) - len(case.turns) for case in run.cases if case.goal]
    calls = sum(turns) * sum(run.plan.systems[name].trials for name in run.live_systems)
    return _priced("user", run.user, calls, CHARACTERS_PER_TURN * (1 + max(turns) / 2), TOKENS_PER_VERDICT)


def _judge(run: RunSpec) -> Calls | None:
    judge = run.eval.judge
    judged = [case for case in run.cases if any(criterion.applies(case) for criterion in run.criteria.values())]
    if not (judge and judge.model and judged):
        return None
    answer = Answer(output="word " * 150)
    calls = len(judged) * sum(system.trials for system in run.plan.systems.values())
    return _judging("judge", run, calls, [(case, answer) for case in judged[:: max(1, len(judged) // SAMPLE)]])


def _calibration(run: RunSpec) -> Calls | None:
    judge = run.eval.judge
    if not (judge and judge.model and judge.calibration.required and run.criteria):
        return None
    calibrator = Calibrator(LabelledAnswers.of(run), Budget())
    keys, labelled = calibrator.stored.unanswered(calibrator.last_model), calibrator.labelled_set.labelled
    if not keys or lack_of_labels(calibrator.labelled_set) or calibrator.trusted():
        return None
    sample = [(labelled[key].case, labelled[key].answers[0]) for key in keys[:SAMPLE]]
    return _judging("calibration", run, len(keys), sample)


def _judging(name: str, run: RunSpec, calls: int, sample: list[tuple[Case, Answer]]) -> Calls:
    judge, size = run.eval.judge, 0
    assert judge
    for case, answer in sample:
        asked = {key: criterion.ask(case, answer) for key, criterion in run.criteria.items() if criterion.applies(case)}
        size += len(orjson.dumps(judge_messages(material_of(case, answer), questions_in(asked, run.criteria))))
        size += _files(case)
    fewest, most = (tokens * len(run.criteria) for tokens in TOKENS_PER_VERDICT)
    return _priced(name, judge, calls, size / len(sample), (fewest, judge.most_output_tokens or most))


def _priced(name: str, model: ModelConfig, calls: int, characters: float, output: tuple[int, int]) -> Calls:
    price = model.known_price()
    low, high = (
        calls
        * (BATCH_SHARE if model.batch and name != "calibration" else 1)
        * price.of(characters / CHARACTERS_PER_TOKEN * spread, tokens)
        if price
        else None
        for spread, tokens in zip(TOKEN_SPREAD, output, strict=True)
    )
    return Calls(name=name, calls=calls, low=low, high=high)
