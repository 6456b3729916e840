"""A small help-desk app: keyword search over the articles beside it, answering with one cited sentence."""

import math
import re
from collections import Counter
from pathlib import Path

FILLER = {"a", "an", "and", "are", "be", "by", "can", "do", "doe", "for", "how", "i", "if", "in", "is", "it", "my"}
FILLER |= {"of", "on", "or", "the", "to", "what", "when", "which", "will", "with", "you", "your"}


def keywords(text):
    words = (re.sub(r"(ing|ed|s)$", "", word) if len(word) > 3 else word for word in re.findall(r"\w+", text.lower()))
    return set(words) - FILLER


SENTENCES = [
    {"id": path.stem, "text": sentence}
    for path in sorted(Path(__file__).with_name("articles").glob("*.md"))
    for sentence in path.read_text(encoding="utf-8").splitlines()
    if sentence and not sentence.startswith("#")
]
USES = Counter(word for sentence in SENTENCES for word in keywords(sentence["text"]))


def relevance(question, sentence):
    return sum(math.log(1 + len(SENTENCES) / USES[word]) for word in keywords(question) & keywords(sentence["text"]))


def answer(question, variables):
    found = sorted((s for s in SENTENCES if relevance(question, s)), key=lambda s: -relevance(question, s))[:3]
    if not found:
        return {"output": "I could not find that in the help articles.", "context": []}
    return {"output": f"{found[0]['text']} [{found[0]['id']}]", "context": found}
