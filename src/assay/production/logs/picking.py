"""Picking a few varied requests from logs of any size, in bounded memory."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from rapidfuzz import fuzz

from assay.evals.cases.case import Case
from assay.production.logs.ledger import mark
from assay.production.logs.requests import Request
from assay.production.logs.similar import words

POOL_SIZE = 1500
# Requests that share less than each of these with all that are picked go first. Past the last, they are duplicates.
OVERLAPS = (0.2, 0.35, 0.5, 0.7)
# Of 100. This catches a typing error, which changes a whole word.
SAME_SPELLING = 88
# Words that nearly every request has are the app's own template.
TEMPLATE_SHARE, FEWEST_FOR_TEMPLATE = 0.9, 20
_LONGEST_COMPARED = 400


@dataclass(frozen=True)
class Found:
    request: Request
    place: str
    # With every number as 0, since two requests that differ only in an order's number ask the same.
    words: tuple[str, ...]
    lot: int


class Pool:
    """A random sample of distinct requests. One that is asked often gets a lot each time, and so tends to be early."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, ...], Found] = {}
        self._numbers, self._worst_kept = count(), 2**63

    def add(self, request: Request, place: str) -> None:
        if (lot := mark(next(self._numbers))) >= self._worst_kept:
            return
        question = Case(input=request.input).question
        key = tuple(re.sub(r"\w*\d\w*", "0", word) for word in words(question)) or (question,)
        if key not in self._found or lot < self._found[key].lot:
            self._found[key] = Found(request, place, key, lot)
        if len(self._found) >= 2 * POOL_SIZE:
            kept = self.in_order()[:POOL_SIZE]
            self._found, self._worst_kept = {found.words: found for found in kept}, kept[-1].lot

    def in_order(self) -> list[Found]:
        return sorted(self._found.values(), key=lambda found: found.lot)


class Picker:
    def __init__(self, every: Sequence[Found]) -> None:
        having = Counter(word for found in every for word in set(found.words))
        is_telling = len(every) >= FEWEST_FOR_TEMPLATE
        self._template = {word for word, n in having.items() if is_telling and n >= TEMPLATE_SHARE * len(every)}
        self._picked: list[tuple[set[str], str]] = []

    def pick(self, pool: Sequence[Found], size: int) -> list[Found]:
        """Up to `size` more, of which none is a near-duplicate of any that this has picked."""
        picked: list[Found] = []
        for most in OVERLAPS:
            for found in pool:
                if len(picked) >= size:
                    return picked
                own = [word for word in found.words if word not in self._template] or found.words
                distinct, text = set(own), " ".join(own)[:_LONGEST_COMPARED]
                if all(
                    len(distinct & other) < most * len(distinct | other) and fuzz.ratio(text, spelt) < SAME_SPELLING
                    for other, spelt in self._picked
                ):
                    self._picked.append((distinct, text))
                    picked.append(found)
        return picked
