"""Keyword search over a regulation. It answers with the best paragraph, and cites it."""

import re
from pathlib import Path

LINES = Path(__file__).with_name("regulativ.txt").read_text(encoding="utf-8").splitlines()
PARAGRAPHS = [dict(zip(("id", "text"), line.split(": ", 1), strict=True)) for line in LINES]


def stems(text):
    return {word[:6] for word in re.findall(r"\w{5,}", text.lower())}


def answer(question, variables):
    def overlap(paragraph):
        return len(stems(question) & stems(paragraph["text"]))

    found = sorted(filter(overlap, PARAGRAPHS), key=overlap, reverse=True)[:5]
    if not found:
        return {"output": "Det kan jeg desværre ikke finde i regulativet.", "context": []}
    return {"output": f"{found[0]['text'].removesuffix('.')}, jf. {found[0]['id']}.", "context": found}
