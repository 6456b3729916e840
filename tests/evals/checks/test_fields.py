import pytest

from tests.support.scoring import finding, score, values


@pytest.mark.parametrize(
    ("expected", "given", "rule", "locale", "status"),
    [
        ("Århus", " århus ", {}, None, "pass"),
        (1250.5, "1.250,50 €", {}, None, "pass"),
        (1500, "1.500", {}, "de", "pass"),
        (1500, "1.500", {}, "en", "fail"),
        (1500, "1.500", {}, None, "error"),
        (5, "5 million", {}, None, "fail"),
        (1, True, {}, None, "fail"),
        (100, 100.01, {}, None, "fail"),
        (100, 100.01, {"tolerance": 0.01}, None, "pass"),
        (200, 202, {"tolerance": "1%"}, None, "pass"),
        (200, 203, {"tolerance": "1%"}, None, "fail"),
        ("007", 7, {}, None, "fail"),
        ("HR-12", "WG-12", {}, None, "fail"),
        ("2026-04-03", "3. April 2026", {}, None, "pass"),
        ("2026-04-03", "03/04/2026", {}, "en-US", "fail"),
        ("2026-04-03", "03/04/2026", {}, None, "error"),
        ("2026-04-03", "2026-04-04", {"tolerance": 1}, None, "pass"),
        ("2026-04-03 10:00", "2026-04-03 11:00", {}, None, "fail"),
        (["a", "b"], ["B", "A"], {}, None, "pass"),
        (["a", "b"], ["a", "a"], {}, None, "fail"),
        ("a", {"b": "a"}, {}, None, "fail"),
        (None, {"b": "a"}, {}, None, "fail"),
        (None, "x", {}, None, "fail"),
        (None, None, {}, None, "pass"),
        (0, None, {}, None, "not_applicable"),
        ("a", "Unknown", {}, None, "not_applicable"),
    ],
)
def test_values(expected, given, rule, locale, status):
    result = score(
        {"type": "fields", "fields": {"f": rule}}, {"output": {"f": given}}, locale, expected={"f": expected}
    )
    assert result.status == status, result.reason


def test_an_abstention_lowers_recall_but_not_precision():
    expected, answer = {"a": 1, "b": {"c": 2, "d": 3}}, '```json\n{"a": 1, "b": {"c": 2}}\n```'
    metrics = score({"type": "fields"}, answer, expected=expected).metrics
    assert (metrics["precision"], metrics["recall"], metrics["abstained"]) == (1, 2 / 3, 1 / 3)
    assert metrics["b.d.recall"] == 0 and "b.d.precision" not in metrics
    assert score({"type": "fields", "require_all": True}, answer, expected=expected).status == "fail"


@pytest.mark.parametrize(
    ("config", "expected", "message"),
    [
        ({}, "Paris", "no JSON object"),
        ({}, {}, "no field"),
        ({"fields": {"amont": "number"}}, {"amount": 1}, 'Did you mean "amount"'),
        ({"fields": {"day": "date"}}, {"day": "soon"}, 'case "a", field "day"'),
        ({"fields": {"name": {"tolerance": 1}}}, {"name": "x"}, "text field"),
    ],
)
def test_what_could_not_be_scored_is_refused(config, expected, message):
    with pytest.raises(ValueError, match=message):
        score({"type": "fields", **config}, "{}", expected=expected)


def test_figures_by_field_and_the_confidence_cut_off(project):
    given = [(1, 0.9), (1, 0.8), (2, 0.8), (1, 0.7), (2, 0.3), (None, 0.99)]
    rows = [{"id": n, "output": {"f": value}, "confidence": sure} for n, (value, sure) in enumerate(given)]
    project.write("answers.jsonl", [*rows, {"id": 6, "output": "no idea"}])
    project.eval(
        [{"id": n, "input": f"report {n}", "expected": {"f": 1}} for n in range(7)],
        systems={"app": {"recorded": "answers.jsonl"}},
        checks={"data": {"type": "fields", "target_precision": "75%"}},
        gate={"data.f.precision": {"min": 0.7}},
    )
    result = project.run()
    assert result.verdict == "fail"
    figures = {"precision": 0.6, "recall": 3 / 7, "right": 3, "wrong": 2, "abstained": 1}
    assert finding(result, "fields").data["fields"] == {"f": figures}
    assert (values(result)["data.f.recall"], values(result)["pass_rate"]) == pytest.approx((3 / 7, 3 / 7))
    assert finding(result, "confidence").data["best"] == {
        "cut_off": 0.7,
        "precision": 0.75,
        "coverage": 4 / 7,
        "kept": 4,
    }

    project.change(checks={"same": {"type": "json"}}, gate={})
    assert "no confidence cut-off reaches 95%" in finding(project.run(), "confidence").message
