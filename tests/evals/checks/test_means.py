"""Checks that give a number: `similarity`, and a user's own."""

import pytest

import assay
from assay import Score
from tests.support.project import numbered_cases
from tests.support.scoring import finding, score, values


@pytest.mark.parametrize(
    ("method", "text", "value"),
    [("rouge_l", "the cat lay on the mat", 5 / 6), ("rouge_l", "", 0), ("chrf", "The **cat** sat on the mat.", 1)],
)
def test_similarity(method, text, value):
    check = {"type": "similarity", "method": method, "min": 0.9}
    result = score(check, text, expected="The cat sat on the mat.")
    assert (result.value, result.status == "pass") == (pytest.approx(value), value > 0.9)


def test_embeddings_are_fetched_in_bulk_and_count_against_the_budget(project, endpoint):
    def embed(call):
        data = [
            {"index": n, "embedding": [1, 1] if "far" in text else [1, 0]} for n, text in enumerate(call.body["input"])
        ]
        return {"data": data[::-1], "usage": {"prompt_tokens": 1000}}

    endpoint.reply = embed
    check = {"type": "similarity", "method": "embedding", "min": 0.9, "price": {"input": 1000, "output": 0}}
    check |= endpoint.model(api_key="a-key-for-embeddings-123")
    project.write(
        "app.py", "def f(text, variables):\n    return {'output': 'far' if '1' in text else 'near', 'cost': 0}\n"
    )
    project.eval(numbered_cases(40), systems={"app": {"python": "app.py:f"}}, checks={"alike": check})
    result = project.run()
    assert values(result)["alike.mean"] == pytest.approx((27 + 13 * 0.5**0.5) / 40)
    assert [call.path for call in endpoint.calls] == ["/v1/embeddings"] * 2
    assert "a-key-for" not in str(project.table("runs").rows())
    assert project.run(budget=0.5).verdict == "incomplete" and len(endpoint.calls) == 3


def run(project, number, gate=None, baseline=None, **check):
    def measure(case, answer):
        return number(int(answer.text))

    cases = [{"id": f"c{n:02}", "input": str(n)} for n in range(20)]
    config = {"cases": cases, "repeats": 1, "gate": gate or {}, "systems": {"app": lambda text, variables: text}}
    checks = {"mine": {"type": "python", "function": measure, **check}}
    return assay.run(config | {"checks": checks}, store=project.store, baseline=baseline)


@pytest.mark.slow
def test_a_number_on_any_scale_has_a_mean_that_is_gated_and_compared(project):
    gate = {"mine.mean": {"min": -5}}
    first = run(project, lambda n: n - 10, gate, role="measure")
    mean = first.summary.systems["app"].metrics["mine.mean"]
    assert (first.verdict, mean.value, round(mean.low, 2), round(mean.high, 2)) == ("pass", -0.5, -3.27, 2.27)
    assert run(project, lambda n: n - 15, gate, role="measure").verdict == "fail"
    worse = run(project, lambda n: n - 12, gate, first.run_id, role="measure")
    assert worse.verdict == "fail" and "mine.mean went from -0.5 to -2.5" in worse.summary.reason
    assert "-2 (-2 to -2)" in project.cli("compare", first.run_id, worse.run_id, code=1).out


def test_a_number_passes_only_by_a_limit_and_no_answer_leaves_its_mean(project):
    assert values(run(project, lambda n: n, min=5, max=14))["pass_rate"] == 0.5
    assert run(project, lambda n: 0).verdict == "incomplete"
    assert run(project, lambda n: float("nan"), max=1).verdict == "incomplete"
    assert run(project, lambda n: n > 0 and 9, {"mine.mean": {"min": 5}}, min=1).verdict == "incomplete"


def test_the_output_says_whether_the_share_or_the_mean_is_gated(project):
    share = run(project, lambda n: Score.of(True, value=0.2), {"mine": {"min": 0.5}})
    assert "its mean (0.2), gate mine.mean" in finding(share, "share_is_gated").message
    assert run(project, lambda n: Score.of(True, value=0.2), {"mine.mean": {"min": 0.5}}).verdict == "fail"
    assert "mine.mean" not in values(run(project, lambda n: Score.of(True)))
