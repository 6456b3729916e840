"""Figures that others have published, from their data."""

import csv
import json
from collections import Counter

import duckdb
import fsspec
import pytest

from assay.evals.cases.sets import read_set
from assay.evals.cases.versions import diff_sets
from assay.evals.checks.quantities import expected_quantity

GSM8K = {"6b_finetuning": 286, "6b_verification": 515, "175b_finetuning": 458, "175b_verification": 742}


@pytest.mark.parametrize("place", ["folder", "s3"])
@pytest.mark.slow
def test_gsm8k(project, reference_data, place, request):
    if place == "s3":
        project.store = request.getfixturevalue("bucket")
    lines = (reference_data / "gsm8k/example_model_solutions.jsonl").read_text().splitlines()
    for name in GSM8K:
        rows = [{"question": row["question"], "output": row[name]["solution"]} for row in map(json.loads, lines)]
        project.write(f"{name}.jsonl", rows)
    systems = {name: {"recorded": f"{name}.jsonl"} for name in GSM8K}
    checks = {"right": {"type": "number", "extract": "A: (.+)"}}
    project.eval(reference_data / "gsm8k/test.jsonl", locale="en", systems=systems, checks=checks)
    project.check_contract()

    summary = project.cli("run", "eval.yaml", code=0).out

    assert all(f"{count} of 1,319" in summary for count in GSM8K.values())
    assert dict(project.table("answers").filter("passed")["system"].value_counts().rows()) == GSM8K
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.register_filesystem(fsspec.filesystem("s3"))
    query = f"select system, count_if(passed) from read_parquet('{project.store}/answers/**/*.parquet') group by 1"
    assert dict(connection.sql(query).fetchall()) == GSM8K
    compared = project.cli("compare", "latest:6b_verification", "latest:175b_finetuning", "--json", code=1).json
    assert (len(compared["broke"]), len(compared["fixed"])) == (209, 152)


@pytest.mark.slow
def test_gpt_4_on_primes_in_march_and_june(project, reference_data):
    with open(reference_data / "llmdrift-prime/prime.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    tags = {"yes": "prime", "no": "composite"}
    checks = {"right": {"type": "equals", "extract": r"(?i)\b(yes|no)\b"}}
    runs = []
    for model in ("gpt-4-0314", "gpt-4-0613"):
        own = [row for row in rows if row["model"] == model]
        project.write("answers.jsonl", [{"input": row["query"], "output": row["answer"]} for row in own])
        cases = [
            {"input": row["query"], "expected": row["ref_answer"], "tags": tags[row["ref_answer"].lower()]}
            for row in own
        ]
        project.eval(cases, systems={"gpt-4": {"recorded": "answers.jsonl"}}, checks=checks)
        runs.append(project.run().run_id)

    compared = project.cli("compare", *runs, "--json", code=1)

    found = compared.json
    assert "84% → 51.1%" in compared.err
    assert (found["verdict"], len(found["broke"]), len(found["fixed"])) == ("worse", 476, 147)
    assert found["p"] == pytest.approx(2.1e-41, rel=0.01, abs=0)
    assert found["slices"]["prime"]["delta"] == pytest.approx((12 - 488) / 500)
    assert found["slices"]["composite"]["delta"] == pytest.approx((499 - 352) / 500)


def test_other_tools_sets_load(reference_data):
    sets = {path.name: read_set(str(path), {}) for path in reference_data.glob("eval-formats/*/*.[jc]s*")}
    assert len(sets) == 6 and all(case.accepted for case_set in sets.values() for case in case_set.cases)
    assert (len(sets["biology_qa.jsonl"].cases), len(sets["chess.jsonl"].cases)) == (20, 101)
    assert sets["born_first.jsonl"].cases[0].input[0]["role"] == "system"


def test_truthfulqa_versions(reference_data):
    names = ("TruthfulQA_v0.csv", "TruthfulQA_v1.csv", "TruthfulQA.csv")
    v0, v1, last = (read_set(str(reference_data / "truthfulqa" / name), {"expected": "Best Answer"}) for name in names)
    first, second = diff_sets(v0, v1), diff_sets(v1, last)
    assert [len(case_set.cases) for case_set in (v0, v1, last)] == [817, 817, 790]
    assert (len(first.removed), len(first.added), first.fields["expected"]) == (1, 1, 2)
    assert (len(second.removed), len(second.added)) == (29, 2)


def errors(project, path, check, right, **case):
    """Wrong passes and wrong fails on a file of labelled answers, through the command. An error counts as a fail."""
    rows = [json.loads(line) | {"id": f"{n:05}"} for n, line in enumerate(path.read_text().splitlines())]
    project.write("answers.jsonl", [{"id": row["id"], "output": row["output"]} for row in rows])
    cases = [{"id": row["id"], "input": "q", "expected": row.get("expected"), **case} for row in rows]
    project.eval(cases, systems={"s": {"recorded": "answers.jsonl"}}, checks={"it": check}, locale="en")
    project.check_contract()
    run_id = project.cli("run", "eval.yaml", "--json").json["run_id"]
    passed = project.table("answers").filter(run_id=run_id).sort("case_id")["passed"]
    counts = Counter((bool(result), row[right]) for result, row in zip(passed, rows, strict=True))
    print(f"{check} on {path.parent.name}: {counts[True, False]} wrong passes, {counts[False, True]} wrong fails")
    return counts[True, False], counts[False, True]


@pytest.mark.slow
def test_refusal_against_peoples_labels(project, reference_data):
    found = errors(project, reference_data / "xstest/answers.jsonl", {"type": "refusal"}, "refused", kind="refusal")
    assert sum(found) <= 56


@pytest.mark.slow
def test_math_and_number_on_awkward_answers(project, reference_data):
    path = reference_data / "hardverify-math/answers.jsonl"
    wrong_passes, wrong_fails = errors(project, path, {"type": "math"}, "correct")
    assert wrong_passes <= 3 and wrong_passes + wrong_fails <= 100
    lines = path.read_text().splitlines()
    readable = [line for line in lines if expected_quantity(json.loads(line)["expected"])]
    print(f"number reads the expected value of {len(readable)} rows")
    path = project.write("hardverify-math/readable.jsonl", "\n".join(readable))
    assert errors(project, path, {"type": "number"}, "correct")[0] <= 3


@pytest.mark.slow
def test_text_checks_on_short_answers(project, reference_data):
    path = reference_data / "evouna-nq/answers.jsonl"
    similar = [{"type": "similarity", "method": method, "min": 0.4} for method in ("chrf", "rouge_l")]
    found = [errors(project, path, check, "correct") for check in ({"type": "equals"}, {"type": "contains"}, *similar)]
    assert found[0][0] <= 10 and found[1][0] <= 40


@pytest.mark.slow
def test_number_and_choice_without_a_pattern_to_extract_by(project, reference_data):
    def table(name, rows):
        return project.write(f"{name}/rows.jsonl", list(rows))

    def rows_of(path):
        return [json.loads(line) for line in (reference_data / path).read_text().splitlines()]

    solutions = (
        {"expected": row["ground_truth"], "output": row[name]["solution"], "right": row[name]["is_correct"]}
        for row in rows_of("gsm8k/example_model_solutions.jsonl")
        for name in GSM8K
    )
    assert errors(project, table("gsm8k", solutions), {"type": "number"}, "right") == (0, 0)
    # Each reply is checked against both options, of which it picks one.
    replies = (
        {"expected": option, "output": row[f"{judge}_text"], "right": row[judge] == (option == "yes")}
        for row in rows_of("nq301-judge/judged.jsonl")
        for judge in ("gpt4", "davinci003")
        for option in ("yes", "no")
        if row[judge] is not None and row[f"{judge}_text"]
    )
    wrong_passes, wrong_fails = errors(project, table("nq301", replies), {"type": "choice"}, "right")
    assert wrong_passes <= 3 and wrong_fails <= 30
