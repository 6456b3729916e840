import pytest

from assay.core.errors import InputError
from assay.core.files.yaml_text import Plain, load_yaml, typed, untyped


def test_scalars_stay_as_typed_until_asked():
    data = load_yaml("[no, 007, 1.50, 2026-04-03, 5, '5', !!str 5, True, null, ~, 'null', 1e999]", "e.yaml").data
    assert data == ["no", "007", "1.50", "2026-04-03", "5", "5", "5", "True", None, None, "null", "1e999"]
    assert [type(each) for each in data[4:7]] == [Plain, str, str]
    assert typed(data) == ["no", "007", 1.5, "2026-04-03", 5, "5", "5", True, None, None, "null", "1e999"]
    assert Plain not in {type(each) for each in typed(data) + untyped(data)}


def test_merges_and_lines():
    document = load_yaml("base: &base\n  a: 1\n  b: 2\nuse:\n  <<: *base\n  b:\n    - x\n    - y\n---\n", "e.yaml")
    assert document.data["use"] == {"a": "1", "b": ["x", "y"]}
    paths = [[], ["use"], ["use", "a"], ["use", "b", 1], ["use", "b", 9], ["use", "nothing", "here"]]
    assert [document.line(path) for path in paths] == [1, 4, 2, 8, 6, 4]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\na: 2", 'line 2: the key "a" is already set in line 1'),
        ("a:\n\tb: 1", "line 2.*not tabs"),
        ("a: 1\nb: {url: ${URL}}", "line 2.*Put quotes"),
        ("a: {{ input }}", "line 1.*Put quotes"),
        ("a: {{ input }} please", "line 1.*Put quotes"),
        ('a: "open\nb: 1\nc: 2', "line 1.*close every quote"),
        ('a: "\\d+"', "single quotes"),
        ("a: Where is order #42?", "drops the text"),
        ("a: !important", "YAML tag"),
        ("a: &a [*a]", "no finished anchor"),
        ("a: 1\n---\nb: 2", "line 3: a second document"),
        ("a: æøå\nb: \x1b", "line 2.*control"),
    ],
)
def test_faults_name_line_and_fix(text, message):
    with pytest.raises(InputError, match=message):
        load_yaml(text, "e.yaml")
