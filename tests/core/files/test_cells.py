from assay.core.files.cells import as_bool, as_list, as_structure, as_text


def test_as_text():
    values = ["007", True, 5.0, 100, 1e21, 1e-7, -0.0, {"by": ["Århus", 1]}]
    texts = ["007", "true", "5", "100", "1" + "0" * 21, "0.0000001", "0", '{"by": ["Århus", 1]}']
    assert [as_text(value) for value in values] == texts


def test_as_structure_parses_only_arrays_and_objects():
    assert as_structure(' ["a", {"b": 1}]') == ["a", {"b": 1}]
    for text in ("42", '"a"', "[1] says so", "{{ 7*7 }}", "[" * 5000):
        assert as_structure(text) == text


def test_as_list():
    for value in (["a b", 7], '["a b", 7]', "a b, 7,", "a b;7", "a b | 7", "a b\n7", "['a b', '7']"):
        assert as_list(value) == ["a b", "7"]
    assert as_list(None) == []


def test_as_bool():
    assert {as_bool(value) for value in (" Yes", "WAHR", "sand", "pass", 1, 1.0, True)} == {True}
    assert {as_bool(value) for value in ("n", "Nej", "falsch", "FAIL", 0, False)} == {False}
    assert {as_bool(value) for value in ("maybe", "", 2, None, "N/A")} == {None}
