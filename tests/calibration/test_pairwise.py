import json
import re

import pytest

from tests.support.judging import change_judge


def choosing(choose):
    """A judge that names `choose(first, second)`."""

    def reply(call):
        first, second = re.findall(r"<\w+_answer-\w+>\n(.*?)\n</", call.text, re.DOTALL)
        return json.dumps({"pairwise": {"reason": "because", "better": choose(first, second)}})

    return reply


@pytest.mark.slow
def test_a_winner_needs_both_orders_and_a_calibrated_judge(project, endpoint):
    outputs = {"a": ["good"] * 18 + ["poor", "poor", "same"], "b": ["poor"] * 18 + ["good", "weak", "same"]}
    for name, texts in outputs.items():
        project.write(f"{name}.jsonl", [{"id": f"c{n}", "output": text} for n, text in enumerate(texts)])
    project.eval(
        [{"id": f"c{n}", "input": f"question {n}", "expected": "good"} for n in range(21)],
        systems={name: {"recorded": f"{name}.jsonl"} for name in outputs},
        checks={"right": {"type": "equals"}},
        judge=endpoint.model(pairwise="Which is better?"),
    )
    run = project.run().run_id
    endpoint.reply = choosing(lambda first, second: "second" if second == "good" else "first")
    refused = project.cli("pairwise", f"{run}:a", f"{run}:b", code=3)
    assert "judge.pairwise.labels" in refused.out and not endpoint.calls
    rows = [f"old {n},good,poor,a\n" if n % 2 else f"old {n},poor,good,B\n" for n in range(30)]
    project.write("pairs.csv", "input,output_a,output_b,winner\n" + "".join(rows))
    change_judge(project, pairwise={"question": "Which is better?", "labels": "pairs.csv"})
    result = project.cli("pairwise", f"{run}:a", f"{run}:b", "--json", code=1).json
    assert [result[count] for count in ("a_wins", "b_wins", "ties", "flipped")] == [18, 1, 1, 1]
    assert (result["verdict"], result["b_won"], len(endpoint.calls)) == ("worse", ["c18"], 60 + 40)
    assert project.table("pairwise").filter(outcome="flipped").select("a_first", "b_first").rows() == [("a", "b")]
    endpoint.served_model, endpoint.reply = "m-2", choosing(lambda first, second: "first")
    biased = project.cli("pairwise", f"{run}:a", f"{run}:b", "--json", code=3).json
    assert "(m-2) is not trusted" in biased["reason"]
