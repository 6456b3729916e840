"""How alike two inputs are, by the words that they share."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from unicodedata import normalize

import numpy as np
import polars as pl

from assay.core.hashing import digest
from assay.core.sentences import ANY_WORD
from assay.core.transcript import read_transcript
from assay.evals.cases.case import Case

COMMON_SHARE = 0.1


def words(text: str) -> list[str]:
    return ANY_WORD.findall(normalize("NFKC", text).casefold())


def input_key(case: Case) -> str:
    """The same for inputs that differ only in letter case, spacing, punctuation, or in being written as a message."""
    is_plain = isinstance(case.input, str) or [message.role for message in read_transcript(case.input)] == ["user"]
    return _text_key(case.question if is_plain else case.input_text)


def _text_key(text: str) -> str:
    return digest(words(text) or text, length=8)


def _asked(case: Case) -> list[str]:
    return [message.text for message in read_transcript(case.messages) if message.role == "user"]


def _letters(text: pl.Expr) -> pl.Expr:
    """Its letters and digits alone, also where it is written as JSON."""
    return text.str.normalize("NFKC").str.replace_all(r"\\+[nrt]|[^\pL\pN]", "").str.to_uppercase()


class Holdout:
    """Knows the logged requests that ask what a holdout case asks, in any of their turns. Those stay hidden too."""

    def __init__(self, cases: Iterable[Case]) -> None:
        # The longest message stands for a conversation, since many share a "yes".
        longest = (max(_asked(case), key=len, default="") for case in cases if case.split == "holdout")
        self._texts = [text for text in longest if text]
        self._keys = set(map(_text_key, self._texts))

    def __bool__(self) -> bool:
        return bool(self._keys)

    def may_cover(self, stored_input: pl.Expr) -> pl.Expr:
        """True at least where it covers the request. This spares `covers` nearly all rows of a large log."""
        own = pl.select(_letters(pl.lit(pl.Series(self._texts, dtype=pl.String)))).to_series()
        return _letters(stored_input).str.contains_any(own.to_list())

    def covers(self, request: Case) -> bool:
        return bool(self._keys) and any(_text_key(text) in self._keys for text in _asked(request))


class CaseIndex:
    def __init__(self, cases: Sequence[Case]) -> None:
        self._ids = [case.id for case in cases]
        own = [set(words(case.question)) for case in cases]
        self._sizes = np.array(list(map(len, own)), np.int32)
        having = defaultdict(list)
        for position, case_words in enumerate(own):
            for word in case_words:
                having[word].append(position)
        # A common word is quicker to add as a whole column than position by position.
        self._columns = {
            word: np.bincount(having.pop(word), minlength=len(cases)).astype(np.int32)
            for word in [word for word, positions in having.items() if len(positions) > COMMON_SHARE * len(cases)]
        }
        self._having = {word: np.array(positions) for word, positions in having.items()}

    def nearest(self, text: str) -> tuple[float, str | None]:
        """The overlap, from 0 to 1, and the case's id."""
        own = set(words(text))
        shared = np.zeros(len(self._ids), np.int32)
        for word in own:
            if word in self._columns:
                shared += self._columns[word]
            elif word in self._having:
                shared[self._having[word]] += 1
        if not shared.any():
            return 0.0, None
        overlaps = shared / (self._sizes + len(own) - shared)
        best = int(overlaps.argmax())
        return float(overlaps[best]), self._ids[best]
