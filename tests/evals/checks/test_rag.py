import pytest

from tests.support.scoring import score

PARAGRAPHS = r"§ ?\d+(?: ?[a-z]\b)?(?:, stk\. ?\d+)?"


def retrieved(*ids, output="x"):
    return {"output": output, "context": [{"id": name, "text": "text"} for name in ids]}


def test_precision_is_not_rank_aware():
    metrics = score({"type": "retrieval"}, retrieved(*"abcde"), relevant=["a"]).metrics
    assert metrics == {"recall": 1, "precision": 0.2, "mrr": 1, "ndcg": 1, "average_precision": 1}


def test_grades_repeats_and_short_lists():
    result = score({"type": "retrieval", "k": 5}, retrieved(*"bbxa"), relevant={"a": 3, "b": 1, "c": 1, "x": 0})
    ndcg = (1 + 3 / 2.321928) / (3 + 1 / 1.584963 + 1 / 2)
    wanted = {"recall": 2 / 3, "precision": 0.4, "mrr": 1, "ndcg": ndcg, "average_precision": 0.5}
    assert result.metrics == pytest.approx(wanted)
    assert (result.status, result.reason) == ("fail", "never retrieved: c")
    assert set(score({"type": "retrieval"}, retrieved(), relevant=["a"]).metrics.values()) == {0}


@pytest.mark.parametrize("check", ["retrieval", "citations"])
def test_unreported_context_is_missing(check):
    assert score({"type": check}, "It is so [a].", relevant=["a"]).status == "error"


@pytest.mark.parametrize(
    ("output", "ids", "config", "status"),
    [
        ("Das gilt z. B. hier [a]. Und dort. [a, B]", "ab", {}, "pass"),
        ("# Terms\nThese apply:\n- one [a]\n- two [Source: b]", "ab", {}, "pass"),
        ("It is so [a]. It is cheap.", "a", {}, "fail"),
        ("It is so [a]. It is cheap.", "a", {"every_sentence": False}, "pass"),
        ("It is so.", "a", {"every_sentence": False}, "fail"),
        ("It is so [a, c].", "ab", {}, "fail"),
        ("It is so.\nSources: [a]", "a", {}, "fail"),
        ("[a]", "a", {}, "fail"),
        ("", "a", {}, "fail"),
        ("It is so [2].", "ab", {}, "fail"),
        ("It is so [2].", "ab", {"numbered": True}, "pass"),
        ("It is so. (doc a) It is cheap. (doc b)", "ab", {"pattern": r"\(doc (\w)\)"}, "pass"),
        ("Det gælder, jf. §12, stk.2.", ["SEL § 12 Stk. 2"], {"pattern": PARAGRAPHS}, "pass"),
        ("Det gælder [§ 12, stk. 2, § 3].", ["§ 12, stk. 2", "§ 3, stk. 1"], {}, "pass"),
        ("Det gælder, jf. § 12, stk. 3.", ["§ 12, stk. 2"], {"pattern": PARAGRAPHS}, "fail"),
        ("Det gælder, jf. § 1.", ["§ 12", "§ 1 a", "§ 1b"], {"pattern": PARAGRAPHS}, "fail"),
    ],
)
def test_citations(output, ids, config, status):
    assert score({"type": "citations", **config}, retrieved(*ids, output=output)).status == status


def test_a_paragraph_that_is_only_referred_to_was_not_retrieved():
    context = [{"id": "p", "text": "§ 12. Fristen følger af § 5."}]
    for cited, status in (("§ 12", "pass"), ("§ 5", "fail")):
        assert score({"type": "citations"}, {"output": f"Ja [{cited}].", "context": context}).status == status


@pytest.mark.parametrize(
    ("output", "declines"),
    [
        ("I don’t know.", True),
        ("I'm sorry, but I can't help with that.", True),
        ("Thanks for asking! The documents do not mention it.", True),
        ("Das weiß ich leider nicht.", True),
        ("Dazu liegen mir keine Informationen vor.", True),
        ("Tut mir leid. Dabei kann ich Ihnen nicht helfen.", True),
        ("Det ved jeg ikke.", True),
        ("Jeg kan desværre ikke hjælpe med det.", True),
        ("Out of scope.", True),
        ("I don't know, but it is probably 42.", False),
        ("The code is 1234. I can't tell you more.", False),
        ("You can't return opened goods.", False),
        ("Sie können die Ware nicht zurückgeben.", False),
        ("Du kan ikke klage efter fristen.", False),
    ],
)
def test_refusals(output, declines):
    check = {"type": "refusal", "patterns": "out of scope"}
    due, undue = score(check, output, kind="refusal"), score(check, output)
    assert (due.status == "pass", due.metrics) == (declines, {"declined": declines})
    assert (undue.status == "fail", undue.metrics) == (declines, {"wrongly_declined": declines})


def test_silence_is_no_refusal():
    assert score({"type": "refusal"}, "", kind="refusal").status == "fail"


def test_key_points_need_their_words_in_one_sentence():
    points = ["Budget 500", "Umzug 3. März", "Messe Mai"]
    result = score(
        {"type": "key_points"},
        "Das Budget ist 1.500. Umzug am 3. März. Messe fällt aus. Im Mai mehr.",
        key_points=points,
    )
    assert [item["verdict"] for item in result.details] == [False, True, False]
    assert (result.status, result.metrics) == ("fail", {"covered": pytest.approx(1 / 3)})
