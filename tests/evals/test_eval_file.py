import json
from pathlib import Path

import jsonschema_rs
import pytest

from assay.core.errors import InputError
from assay.core.files.yaml_text import load_yaml, typed
from assay.evals.config import eval_schema
from assay.evals.loading import load_eval
from assay.runs.preparation import prepare
from assay.runs.request import RunRequest

SYSTEM = "systems:\n  s: {model: m, endpoint: 'http://127.0.0.1:9/v1'}\n"
CHECK = "checks:\n  c: {type: equals}\n"


@pytest.fixture
def refusal(tmp_path):
    (tmp_path / "cases.csv").write_text("id,input,expected,tags,product\na,x,y,t,lamp\nb,x2,y,t,\n")

    def message(text, **options):
        (tmp_path / "eval.yaml").write_text("cases: cases.csv\n" + text)
        with pytest.raises(InputError) as raised:
            prepare(RunRequest(eval=str(tmp_path / "eval.yaml"), store=str(tmp_path / "store"), **options))
        assert not (tmp_path / "store").exists()
        return str(raised.value)

    return message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SYSTEM + CHECK + "repeat: 2", 'eval.yaml, line 6: repeat: unknown key "repeat". Did you mean "repeats"?'),
        (SYSTEM + CHECK + "repeats: many", "line 6: repeats: it should be a valid integer"),
        (
            SYSTEM + "checks:\n  c:\n    type: equal",
            'line 6: checks.c.type: unknown type "equal". Did you mean "equals"?',
        ),
        (SYSTEM + "checks:\n  c: {type: equals, rol: measure}", 'Did you mean "role"?'),
        (SYSTEM + "checks:\n  c: {type: regex, value: '('}", "line 5: checks.c: ( is not a regular expression"),
        (SYSTEM + "checks:\n  c: {type: number}", 'case "a" expects "y", which holds no number'),
        (SYSTEM + "checks:\n  pass_rate: {type: equals}", "is a built-in metric"),
        (CHECK + "systems:\n  s: {modle: m}", 'Did you mean "model"?'),
        (CHECK + "systems:\n  s: {model: m, endpoint: '${NO_SUCH_URL}'}", "NO_SUCH_URL is not set"),
        (CHECK + "systems:\n  s: {model: m, endpoint: 'localhost:8000'}", "not an HTTP address"),
        (CHECK + "systems:\n  s: {python: 'app.py:f'}", "app.py could not be imported"),
        (CHECK + "systems:\n  s: {model: anthropic/claude-sonnet-4-5}", "Set ANTHROPIC_API_KEY"),
        (CHECK + SYSTEM.replace("}", ", prompt: '{{ product }}'}"), 'case "b" has no variable "product"'),
        (CHECK + SYSTEM.replace("}", ", prompt: '{{ expected }}'}"), 'case "a" has no variable "expected"'),
        (CHECK + SYSTEM.replace("}", ", prompt: 'Be brief.'}"), "Add {{ input }}"),
        (CHECK + SYSTEM.replace("}", ", prompt: missing.j2}"), "missing.j2: there is no such file"),
        (CHECK + SYSTEM.replace("}", ", prompt: '{{ input.__class__.__mro__ }}'}"), "systems.s"),
        (SYSTEM + "judge:\n  criteria: {q: 'Is {{ product }} named?'}", 'case "b" has no variable "product"'),
        (SYSTEM + CHECK + "gate:\n  pass_rte: {min: 0.9}", 'Did you mean "pass_rate"?'),
        (SYSTEM + CHECK + "gate:\n  pass_rate: {min: 90}", "Write 90 as 0.9"),
        (SYSTEM + CHECK + "gate:\n  pass_rate: {}", "it sets no limit"),
        (SYSTEM + CHECK + "gate:\n  pass_rate: {tags: {other: {min: 1}}}", 'no case has the tag "other"'),
        (SYSTEM + CHECK + "gate:\n  cost_per_case: {max: 1}", "Add `price"),
        (SYSTEM + CHECK + "fields: {expected: product}", 'row 3: no check or criterion applies to the case "b"'),
        (SYSTEM + CHECK + "  d: {type: regex, value: x}\nfields: {expected: null}", "checks.c: it applies to no case"),
    ],
)
def test_a_fault_is_refused_with_its_place_and_fix(refusal, text, message):
    assert message in refusal(text)


def test_options_that_cannot_work_are_refused(refusal):
    assert "Add `price" in refusal(SYSTEM + CHECK, budget=1)
    assert 'no case has the tag "x"' in refusal(SYSTEM + CHECK, tags=["x"])
    assert 'no system "t"' in refusal(SYSTEM + CHECK, systems=["t"])
    assert "Write it as ${VAR}" in refusal(SYSTEM.replace("}", ", api_key: written-out-key}") + CHECK, workers=2)


def test_text_stays_as_typed_and_parameters_are_json(tmp_path, monkeypatch):
    monkeypatch.setenv("HOST", "http://127.0.0.1:9")
    (tmp_path / "e.yaml").write_text(
        "cases: c.csv\nchecks: {a: {type: equals, value: [007, no, 1.50]}}\n"
        "systems: {s: {model: m, endpoint: '${HOST}/v1', api_key: written-out-key, "
        "params: {temperature: 0.50, stop: '1'}}}"
    )
    file = load_eval(tmp_path / "e.yaml")
    assert file.eval.checks["a"].value == ["007", "no", "1.50"]
    assert file.eval.systems["s"].params == {"temperature": 0.5, "stop": "1"}
    assert file.eval.systems["s"].endpoint == "http://127.0.0.1:9/v1"
    assert (file.stored["systems"]["s"]["endpoint"], file.stored["systems"]["s"]["api_key"]) == (
        "${HOST}/v1",
        "[secret]",
    )


def test_a_matrix_is_shorthand_for_systems():
    matrix = {"models": ["a", "b"], "prompts": ["short.j2", "long.j2"], "params": {"temperature": [0, 1], "seed": 7}}
    systems = load_eval({"cases": "c.csv", "checks": {"c": {"type": "equals"}}, "matrix": matrix}).eval.systems
    system = systems["b,long,temperature=1"]
    assert (len(systems), system.model, system.prompt, system.params) == (
        8,
        "b",
        "long.j2",
        {"temperature": 1, "seed": 7},
    )


def test_the_schema_accepts_the_examples_and_refuses_a_typo():
    validator = jsonschema_rs.validator_for(json.loads(json.dumps(eval_schema())))
    examples = [
        typed(load_yaml(path.read_text(), path.name).data)
        for path in Path(__file__).parents[2].glob("configs/*/eval.yaml")
    ]
    assert examples
    for example in examples:
        validator.validate(example)
    assert not validator.is_valid(examples[0] | {"checks": {"c": {"type": "equal"}}})
