"""How like a logged input is to the nearest case: the share of their words that both have."""

import re
from collections import defaultdict
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np

from assay.cases.case import Case

# Chinese and Japanese put no spaces between words, so each sign counts as one.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+")


def words(text: str) -> list[str]:
    return _WORD.findall(normalize("NFKC", text).casefold())


class CaseIndex:
    def __init__(self, cases: Sequence[Case]) -> None:
        self._ids = [case.id for case in cases]
        own = [set(words(case.question)) for case in cases]
        self._sizes = np.array(list(map(len, own)))
        having = defaultdict(list)
        for position, case_words in enumerate(own):
            for word in case_words:
                having[word].append(position)
        self._having = {word: np.array(positions) for word, positions in having.items()}

    def nearest(self, text: str) -> tuple[float, str | None]:
        """The overlap, from 0 to 1, and the case's id."""
        own = set(words(text))
        if not (found := [self._having[word] for word in own if word in self._having]):
            return 0.0, None
        shared = np.bincount(np.concatenate(found), minlength=len(self._ids))
        overlaps = shared / (self._sizes + len(own) - shared)
        best = int(overlaps.argmax())
        return float(overlaps[best]), self._ids[best]
