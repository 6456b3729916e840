"""An old answer beside a new one, with the words that differ marked."""

import re
from difflib import SequenceMatcher

from assay.core.masking import mask
from assay.report.document import Block, Tone, line
from assay.results.compare.answers import AnswerPair

MOST_WORDS = 2000
# Of a stretch that is the same in both, so many words stay at each end.
CONTEXT = 8


def stretches(old: str | None, new: str | None) -> list[list[tuple[bool, list[str]]]]:
    """Of the old text and of the new: runs of words, each with whether both texts have it."""
    before, after = (re.findall(r"\S{1,200}\s{0,200}", mask(text or "(no answer)")) for text in (old, new))
    old_words, new_words = ([word.rstrip() for word in words[:MOST_WORDS]] for words in (before, after))
    steps = SequenceMatcher(None, old_words, new_words).get_opcodes()
    spans = [(kind, a, b) for kind, a, b, _, _ in steps], [(kind, a, b) for kind, _, _, a, b in steps]
    return [
        [(kind == "equal", words[start:end]) for kind, start, end in own if start < end]
        + [(True, ["… (the rest is not compared)"])] * (len(words) > MOST_WORDS)
        for words, own in zip((before, after), spans, strict=True)
    ]


def difference_lines(old: str | None, new: str | None, indent: str = "  ") -> list[Block]:
    if old == new:
        return [line((f"{indent}the text is the same", "quiet"))]
    sides: list[tuple[str, str, Tone]] = [("old", "[-{}-]", "bad"), ("new", "{{+{}+}}", "good")]
    return [
        line(
            (f"{indent}{name}  ", "quiet"),
            *(
                _shortened(words, CONTEXT)
                if is_same
                else (f"{marks.format(_shortened(words, 5 * CONTEXT).strip())} ", tone)
                for is_same, words in own
            ),
        )
        for (name, marks, tone), own in zip(sides, stretches(old, new), strict=True)
    ]


def _shortened(words: list[str], kept: int) -> str:
    text = "".join(words if len(words) <= 2 * kept + 1 else [*words[:kept], "… ", *words[-kept:]])
    return (text if len(text) < 2000 else f"{text[:1000]} … {text[-1000:]}").rstrip() + " "


def pair_lines(pair: AnswerPair, heading: str) -> list[Block]:
    return [
        line(heading, (f"  {pair.old_outcome} → {pair.new_outcome}", "quiet")),
        *difference_lines(pair.old, pair.new),
    ]
