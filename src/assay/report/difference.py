"""An old answer beside a new one, with the words that differ marked."""

import re
from difflib import SequenceMatcher

from assay.core.masking import mask
from assay.report.document import Block, Tone, line
from assay.results.compare.answers import AnswerPair

MOST_WORDS = 2000
# Of a stretch that is the same in both, so many words stay at each end.
CONTEXT = 8


def difference_lines(old: str | None, new: str | None, indent: str = "  ") -> list[Block]:
    if old == new:
        return [line((f"{indent}the text is the same", "quiet"))]
    before, after = (re.findall(r"\S+\s*", mask(text or "(no answer)")) for text in (old, new))
    cut = " …" * (max(len(before), len(after)) > MOST_WORDS)
    before, after = before[:MOST_WORDS], after[:MOST_WORDS]
    steps = SequenceMatcher(None, [word.rstrip() for word in before], [word.rstrip() for word in after]).get_opcodes()
    sides: list[tuple[str, str, Tone, list[tuple[bool, list[str]]]]] = [
        ("old", "[-{}-]", "bad", [(step[0] == "equal", before[step[1] : step[2]]) for step in steps]),
        ("new", "{{+{}+}}", "good", [(step[0] == "equal", after[step[3] : step[4]]) for step in steps]),
    ]
    return [
        line(
            (f"{indent}{name}  ", "quiet"),
            *(
                _shortened(words, CONTEXT)
                if is_same
                else (f"{marks.format(_shortened(words, 5 * CONTEXT).strip())} ", tone)
                for is_same, words in stretches
                if words
            ),
            cut,
        )
        for name, marks, tone, stretches in sides
    ]


def _shortened(words: list[str], kept: int) -> str:
    text = "".join(words if len(words) <= 2 * kept + 1 else [*words[:kept], "… ", *words[-kept:]])
    return (text if len(text) < 2000 else f"{text[:1000]} … {text[-1000:]}").rstrip() + " "


def pair_lines(pair: AnswerPair, heading: str) -> list[Block]:
    return [
        line(heading, (f"  {pair.old_outcome} → {pair.new_outcome}", "quiet")),
        *difference_lines(pair.old, pair.new),
    ]
