"""Expected JSON against given JSON, where a sheet or YAML file has turned `5` and `true` into text."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any
from unicodedata import normalize

from assay.core.files.cells import as_text
from assay.core.masking import excerpt

_JSON_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d{1,3})?")
_LABEL = re.compile(
    r"(?:(?<![A-Za-z])|(?=[A-Z]))(?i:version|release|revision|section|chapter|clause|paragraph|article|code|id)s?"
    r"(?:[ _]?(?i:number|no))?(?:\[\d+\])*$"
)


@dataclass(frozen=True, slots=True)
class Likeness:
    # An empty object is never a subset: `bookings: {}` says that there are none.
    allow_more_keys: bool = False
    any_order: bool = False

    def difference(self, wanted: Any, given: Any, path: str = "") -> str | None:
        """The first place where they differ. A null is the same as an absent key."""
        if isinstance(wanted, dict) and len(wanted) == 1 and isinstance(choices := wanted.get("any_of"), list):
            if any(not self.difference(choice, given, path) for choice in choices):
                return None
            return f"{path}{': ' * bool(path)}expected any of {shown(choices)}, got {shown(given)}"
        if isinstance(wanted, dict) and isinstance(given, dict):
            for key in wanted if self.allow_more_keys and wanted else {**wanted, **given}:
                if found := self.difference(wanted.get(key), given.get(key), f"{path}.{key}" if path else key):
                    return found
            return None
        if isinstance(wanted, list) and isinstance(given, list) and len(wanted) == len(given):
            if not self.any_order:
                pairs = enumerate(zip(wanted, given, strict=True))
                return next(filter(None, (self.difference(*pair, f"{path}[{n}]") for n, pair in pairs)), None)
            if len(pair_up(wanted, given, lambda one, other: not self.difference(one, other, path))) == len(wanted):
                return None
        elif _same_scalar(wanted, given, is_label=names_a_label(path)):
            return None
        return f"{path}{': ' * bool(path)}expected {shown(wanted)}, got {shown(given)}"


def shown(value: Any) -> str:
    return "nothing" if value is None else excerpt(as_text(value)) or '""'


def names_a_label(path: str) -> bool:
    """Whether a field's digits are a name, so that 3.10 is not 3.1."""
    return bool(_LABEL.search(path))


def _same_scalar(wanted: Any, given: Any, *, is_label: bool) -> bool:
    if isinstance(wanted, str) and isinstance(given, str):
        return wanted == given or normalize("NFC", wanted) == normalize("NFC", given)
    if not (isinstance(wanted, str | int | float) and isinstance(given, str | int | float)):
        return wanted is None and given is None
    first, second = as_text(wanted), as_text(given)
    if not is_label and _JSON_NUMBER.fullmatch(first) and _JSON_NUMBER.fullmatch(second):
        return Decimal(first) == Decimal(second)
    return first.lower() == second.lower()


def pair_up[Wanted, Given](
    wanted: Sequence[Wanted], given: Sequence[Given], fits: Callable[[Wanted, Given], bool]
) -> dict[int, int]:
    """As many one-to-one pairs as there can be, from each given index to its wanted one.

    Taking the first fit is not enough: a bare `search` could use up the only call that `search(q=a)` fits.
    """
    candidates = [[index for index, other in enumerate(given) if fits(one, other)] for one in wanted]
    pairs: dict[int, int] = {}

    def place(one: int, tried: set[int]) -> bool:
        for index in sorted(candidates[one], key=pairs.__contains__):
            if index not in tried:
                tried.add(index)
                if index not in pairs or place(pairs[index], tried):
                    pairs[index] = one
                    return True
        return False

    for one in range(len(wanted)):
        place(one, set())
    return pairs
