"""Refuses a run that could not reach a verdict, or could reach a hollow one."""

import re
from os.path import realpath

from assay.calibration.gathering import gather_labels
from assay.core.errors import InputError, listed, suggest
from assay.core.files.paths import is_within, steps_of
from assay.core.masking import WITHHELD
from assay.core.messages import File
from assay.core.metrics import (
    ANY_OTHER,
    BUILT_IN,
    OVER_REPEATS,
)
from assay.core.transcript import read_transcript
from assay.evals.calls.model import ModelConfig
from assay.evals.checks.similarity import Similarity
from assay.evals.fingerprints import scorer_path
from assay.evals.systems.recorded import RecordedSystem
from assay.results.record.tallies import repeat_metrics
from assay.results.run_spec import RunSpec
from assay.runs.request import RunRequest

_FOR_REFUSALS = "Add a check such as declines: {type: refusal}."
_FOR_OTHERS = "Give it what they compare with, such as an expected answer (`fields` names its column)."


def validate(run: RunSpec, request: RunRequest) -> None:
    _every_case_is_scored(run)
    _nothing_is_lost_on_the_way(run)
    judge = run.eval.judge
    if judge and judge.model and run.criteria:
        with run.file.at("judge"):
            judge.require_access()
    if judge and judge.labels and run.criteria:
        gather_labels(run.file, run.store, run.case_set, run.criteria)
    for metric in run.eval.gate:
        with run.file.at("gate", metric):
            _threshold_fits(run, metric)
    _costs_are_known(run, request)
    _may_stop_or_wait(run, request)
    if request.workers > 1 or request.dask:
        _can_reach_workers(run, request)


def _every_case_is_scored(run: RunSpec) -> None:
    cases, places = run.case_set.cases, run.case_set.places
    scorers = list(run.scorers.values())
    if not scorers and not any(case.criteria for case in cases) and not run.eval.judge:
        raise run.file.problem((), "nothing scores the answers. Add a check, as in checks: {correct: {type: equals}}.")
    for case in cases:
        if case.criteria and not run.eval.judge:
            raise InputError(
                f"{places[case.id]}: the case has criteria, but the eval has no judge. Add one, "
                "or add `fields: {criteria: null}` to make that column a variable."
            )
        if not any(scorer.applies(case) for scorer in scorers):
            raise InputError(
                f'{places[case.id]}: no check or criterion applies to the case "{case.id}", so it could not fail. '
                + (_FOR_REFUSALS if case.kind == "refusal" else _FOR_OTHERS)
            )
    gated = {metric.partition(".")[0] for metric in run.eval.gate}
    for name, scorer in run.scorers.items():
        # The gate itself says of a gated one that it has nothing to measure.
        if name not in gated and not any(map(scorer.applies, cases)):
            message = "it applies to no case. Give the cases what it compares with (see `fields`), or remove it."
            raise run.file.problem(scorer_path(run.file, name), message)


def _nothing_is_lost_on_the_way(run: RunSpec) -> None:
    case_set = run.case_set
    if case_set.lacks_input and any(system.needs_input() for system in run.live_systems.values()):
        raise InputError(case_set.lacks_input)
    for case in run.cases if run.eval.judge and run.criteria else ():
        has_file = not isinstance(case.input, str) and any(m.has(File) for m in read_transcript(case.input))
        if has_file and any(criterion.applies(case) for criterion in run.criteria.values()):
            raise InputError(
                f'{case_set.places[case.id]}: the case "{case.id}" has an image or a file in its messages, which the '
                "judge would not get. Save it as a file, and name that under `attachments`."
            )
    expected = {(realpath(location), column) for location, column in case_set.expected_columns.items() if column}
    for name in run.plan.systems if not run.plan.is_rescore else ():
        if isinstance(system := run.eval.systems[name], RecordedSystem):
            location = realpath(run.file.sources.locate(system.recorded))
            paths = [steps_of(path) for place, path in expected if place == location]
            for column in system.output_columns:
                if not any(steps == steps_of(column) or is_within(steps, steps_of(column)) for steps in paths):
                    continue
                message = f'the column "{column}" is both the answer and what is expected, so nothing could fail.'
                raise run.file.problem(("systems", name), f"{message} Add `fields: {{expected: COLUMN}}` to the eval.")


def _threshold_fits(run: RunSpec, metric: str) -> None:
    fewest_trials = min(system.trials for system in run.plan.systems.values())
    known = [*BUILT_IN, *repeat_metrics(fewest_trials), *run.scorers]
    scorer, dot, part = metric.partition(".")
    if dot and scorer in run.scorers:
        known += [f"{scorer}.{part if name == ANY_OTHER else name}" for name in run.scorers[scorer].metrics() if name]
    # With one trial no case is unstable, so that threshold could never fail.
    if (metric not in known and OVER_REPEATS.fullmatch(metric)) or (metric == "unstable" and fewest_trials == 1):
        raise ValueError("it needs more repeats. Raise `repeats`, or remove the threshold.")
    if metric not in known:
        raise ValueError(f"there is no such metric. {suggest(metric, known)}")
    if metric == "violations" and all(scorer.role != "boundary" for scorer in run.scorers.values()):
        raise ValueError("no check or criterion is a boundary, so it could not fail. Give one `role: boundary`.")
    threshold = run.eval.gate[metric]
    threshold.tags = {run.case_set.tag(tag): limits for tag, limits in threshold.tags.items()}
    for tag in threshold.tags:
        if not any(case.split == "dev" and tag in case.tags for case in run.case_set.cases):
            raise ValueError(f'only holdout cases are tagged "{tag}", and they count in no tag. Remove that threshold.')
    for limits in (threshold, *threshold.tags.values()):
        if metric in ("pass_rate", "pass_all", "pass_any") and limits.max_ratio is not None and limits.max_ratio < 1:
            raise ValueError("max_ratio is a ceiling, so only a worse run would meet it. Use max_drop to limit a fall.")
        for limit in (limits.min, limits.max, limits.max_drop):
            if limit is not None and run.plan.metrics[metric].is_rate and not 0 <= limit <= 1:
                raise ValueError(f"a rate runs from 0 to 1. Write {limit:g} as {limit / 100:g} or {limit:g}%.")


def _costs_are_known(run: RunSpec, request: RunRequest) -> None:
    has_budget, has_threshold = request.budget is not None, "cost_per_case" in run.eval.gate
    if not (has_budget or has_threshold):
        return
    need = "--budget" if has_budget else "the threshold on cost_per_case"
    priced: dict[tuple[str, ...], object] = {("systems", name): system for name, system in run.live_systems.items()}
    if has_budget and run.criteria:
        priced["judge",] = run.eval.judge
    if has_budget:
        priced["user",] = run.user
    for name, check in run.eval.checks.items() if has_budget else ():
        priced["checks", name] = check.embedder if isinstance(check, Similarity) else None
    for path, called in priced.items():
        if isinstance(called, ModelConfig) and called.model and not called.known_price():
            fix = "Add `price: {input: 0.1, output: 0.4}`, in USD per million tokens."
            raise run.file.problem(path, f"{called.model} has no known price, which {need} needs. {fix}")
    for name in run.plan.systems if has_threshold and not run.plan.is_rescore else ():
        system = run.eval.systems[name]
        if isinstance(system, RecordedSystem) and not system.has_cost:
            message = "the threshold on cost_per_case needs a price for each answer. Add a cost column."
            raise run.file.problem(("systems", name), message)


def _may_stop_or_wait(run: RunSpec, request: RunRequest) -> None:
    if run.plan.is_race and len(run.plan.systems) < 2:
        raise InputError("--race needs two systems or more. For one, use --stop-early.")
    if run.plan.is_race and all(scorer.role == "measure" for scorer in run.scorers.values()):
        raise InputError("--race goes by pass_rate, and every scorer is only a measure. Make one of them hard.")
    called = [*run.live_systems.values(), run.user, run.eval.judge if run.criteria else None]
    if any(isinstance(each, ModelConfig) and each.batch for each in called):
        if run.plan.seed is not None:
            raise InputError(
                "--stop-early and --race wait for a few cases at a time, and a batch may take a day. Remove `batch`."
            )
        if request.budget:
            raise InputError("A batch is paid for as a whole, so --budget can't stop it. See its cost with --dry-run.")


def _can_reach_workers(run: RunSpec, request: RunRequest) -> None:
    if run.plan.seed is not None:
        raise InputError(
            "--stop-early and --race take results in order, in one process. Leave out --workers and --dask."
        )
    if request.dask and request.workers > 1:
        raise InputError("--dask uses all of the cluster's workers. Leave out --workers.")
    if request.dask and run.store.objects.is_local and not re.search(r"(^|//)(localhost|127\.|\[::1\])", request.dask):
        raise InputError("Dask workers on other machines can't reach a local store. Add --store s3://bucket/prefix.")
    if "<in memory>:" in str(run.plan.config):
        raise InputError('A function that exists only in memory can\'t reach a worker. Name it as "app.py:answer".')
    written = run.file.expansion.written
    if withheld := [".".join(map(str, path)) for path in written if WITHHELD in written[path] and path[0] != "monitor"]:
        raise InputError(f"{listed(withheld)}: workers never get a secret from the eval file. Write it as ${{VAR}}.")
