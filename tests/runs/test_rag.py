import json
import re
from collections import defaultdict

import pytest

from tests.support.endpoint import verdicts
from tests.support.scoring import by_case, finding, values

CONTEXT = [{"id": "a", "text": "The fee is 5 euros."}, {"id": "b", "text": "We open at nine."}]


def judged_by(endpoint, **criteria):
    return endpoint.model(criteria=criteria, calibration={"required": False})


def test_faithfulness(project, endpoint):
    outputs = {
        "good": "Hello! The fee is 5 euros.",
        "unsupported": "The fee is 5 euros. Parking is free.",
        "unknown": "I don't know.",
        "chat": "Hello!",
        "miscounted": "One. Two. Three. Four.",
    }
    rows = [{"id": name, "output": output, "context": CONTEXT} for name, output in outputs.items()]
    project.write("answers.jsonl", [*rows, {"id": "unreported", "output": "It is 5."}])

    def judge(call):
        assert "Parking" not in call.text.partition("\nCriteria\n")[2]
        claims = re.findall(r"(?m)^\d+\. (.*)", call.text)
        said = [
            {"kind": "no_claim" if c == "Hello!" else "claim", "reason": "r", "verdict": "fee" in c} for c in claims
        ]
        return json.dumps({"faithful": said[:1] if len(said) == 4 else said})

    endpoint.reply = judge
    cases = [{"id": name, "input": name} for name in [*outputs, "unreported"]]
    systems = {"app": {"recorded": "answers.jsonl"}}
    project.eval(cases, systems=systems, judge=judged_by(endpoint, faithful={"type": "faithfulness"}))
    result = project.run()
    assert by_case(result, "faithful") == {
        "good": "pass",
        "unsupported": "fail",
        "unknown": "fail",
        "chat": "fail",
        "miscounted": "error",
        "unreported": "error",
    }
    assert '"Parking is free."' in by_case(result, "faithful", "reason")["unsupported"]
    assert values(result)["faithful.supported"] == 0.75
    assert len(endpoint.calls) == 3 + 3
    assert values(result)["pass_rate"] == 0.25


def test_all_criteria_share_one_call(project, endpoint):
    cases = [
        {"id": "fee", "input": "Fee?", "expected": "5 euros", "key_points": ["fee", "hours"], "Notes": "From the desk"},
        {"id": "secret", "input": "Password?", "kind": "refusal"},
    ]
    project.write("answers.jsonl", [{"id": c["id"], "output": "It is 7 [b].", "context": CONTEXT} for c in cases])
    types = ["citation_support", "context_recall", "context_precision", "key_points", "refusal"]
    criteria = {name: {"type": name} for name in types} | {
        "true_to_notes": {"type": "faithfulness", "against": "notes"}
    }
    endpoint.reply = lambda call: verdicts(call.schema, lambda name: name != "citation_support")
    project.eval(cases, systems={"app": {"recorded": "answers.jsonl"}}, judge=judged_by(endpoint, **criteria))
    result = project.run()

    refusal, answer = sorted(endpoint.calls, key=lambda call: len(call.schema["properties"]))
    assert list(refusal.schema["properties"]) == ["refusal"]
    counts = {name: part.get("maxItems") for name, part in answer.schema["properties"].items()}
    assert list(counts.values()) == [1, 2, 2, 2, None, 1]
    assert "It is 7 [b]. → [b]" in answer.text and "From the desk" in answer.text
    wanted = {"pass_rate": 0.5, "citation_support.supported": 0, "key_points.covered": 1, "refusal.declined": 1}
    assert wanted.items() <= values(result).items()
    assert finding(result, "rag_diagnosis").data["largest"] == "had_context"


def test_diagnosis(project):
    found = {"absent": "xy", "low": "xya", "top": "ax", "right": "a", "hidden": "x"}
    cases = [{"id": name, "input": name, "expected": "right", "relevant": "a"} for name in found]
    cases[-1]["split"] = "holdout"
    rows = [{"id": name, "output": name, "context": [{"id": i} for i in ids]} for name, ids in found.items()]
    project.write("answers.jsonl", rows)
    checks = {"correct": {"type": "equals"}, "found": {"type": "retrieval", "k": 2, "role": "measure"}}
    project.eval(cases, systems={"app": {"recorded": "answers.jsonl"}}, checks=checks)
    result = project.run(holdout=True)
    wanted = {"never_retrieved": ["absent"], "ranked_low": ["low"], "had_context": ["top"]}
    assert finding(result, "rag_diagnosis").data["cases"] == wanted
    assert "1 ranked too low" in repr(result)


def test_trec_eval(project, reference_data):
    relevant, ranked = defaultdict(dict), defaultdict(list)
    for topic, _, name, grade in map(str.split, (reference_data / "trec-eval/qrels.test").read_text().splitlines()):
        relevant[topic][name] = int(grade)
    for topic, _, name, _, score, _ in map(
        str.split, (reference_data / "trec-eval/results.test").read_text().splitlines()
    ):
        ranked[topic].append((float(score), name))
    rows = [{"id": t, "context": [{"id": name} for _, name in sorted(ranked[t], reverse=True)]} for t in ranked]
    project.write("answers.jsonl", rows)
    project.eval(
        [{"id": topic, "input": topic, "relevant": grades} for topic, grades in relevant.items()],
        systems={"app": {"recorded": "answers.jsonl"}},
        checks={name: {"type": "retrieval", "k": k} for name, k in (("all", None), ("ten", 10), ("hundred", 100))},
    )
    figures = values(project.run())
    names = ["all.average_precision", "all.mrr", "ten.precision", "hundred.recall", "ten.ndcg"]
    assert [round(figures[name], 4) for name in names] == [0.1785, 0.4064, 0.3, 0.498, 0.3016]


XQUAD_APP = """
import json, math, re
from collections import Counter

def words(text):
    return {word[:6] for word in re.findall(r"\\w+", text.lower())}

PASSAGES = [json.loads(line) for line in open(PATH, encoding="utf-8")]
WORDS = {p["id"]: words(p["text"]) for p in PASSAGES}
USES = Counter(word for some in WORDS.values() for word in some)

def weight(shared):
    return sum(math.log(len(PASSAGES) / USES[word]) for word in shared if word in USES)

def search(question, passages=PASSAGES):
    asked = words(question)
    return sorted(passages, key=lambda p: -weight(asked & WORDS[p["id"]]))[:10]

def reply(question, found, choose=max):
    said = [sentence for passage in found[:3] for sentence in passage["text"].split(". ")]
    return {"output": choose(said, key=lambda s: weight(words(s) & words(question))), "context": found}

def sound(question, variables):
    return reply(question, search(question))

def never_retrieved(question, variables):
    return reply(question, search(question, PASSAGES[::3]))

def ranked_low(question, variables):
    return reply(question, search(question)[::-1])

def had_context(question, variables):
    return reply(question, search(question), min)
"""


@pytest.mark.slow
def test_each_way_to_break_a_rag_app_gets_its_diagnosis(project, reference_data):
    project.write("app.py", f"PATH = {str(reference_data / 'xquad/passages.de.jsonl')!r}\n{XQUAD_APP}")
    broken = ["never_retrieved", "ranked_low", "had_context"]
    project.eval(
        reference_data / "xquad/questions.de.jsonl",
        fields={"relevant": "passage_id"},
        systems={name: {"python": f"app.py:{name}"} for name in ["sound", *broken]},
        checks={"correct": {"type": "contains"}, "found": {"type": "retrieval", "k": 3, "role": "measure"}},
    )
    result = project.run()
    for name in broken:
        assert finding(result, "rag_diagnosis", name).data["largest"] == name
        assert values(result, name)["pass_rate"] < values(result, "sound")["pass_rate"] / 2
