"""Comparing mathematics with Math-Verify. This runs in a worker process, which a timeout can end."""

import logging
import re
from dataclasses import replace
from functools import lru_cache
from typing import Any

from math_verify import LatexExtractionConfig, parse, verify
from sympy import Eq, FiniteSet, Symbol

logging.getLogger("math_verify").setLevel(logging.CRITICAL)

# Math-Verify rounds to six decimals, which would make all small numbers equal.
MOST_RELATIVE_ERROR = 1e-5

_WHOLE = [
    LatexExtractionConfig(
        boxed_match_priority=0, normalization_config=replace(LatexExtractionConfig().normalization_config, units=False)
    )
]
_AS_LATEX = {"π": r"\pi ", "∞": r"\infty ", "∪": r"\cup ", "∩": r"\cap ", "≤": r"\leq ", "≥": r"\geq ", "≠": r"\neq "}
_AS_LATEX |= {
    "×": r"\times ",
    "·": r"\cdot ",
    "÷": r"\div ",
    "±": r"\pm ",
    "°": r"^\circ ",
    "∈": r"\in ",
    "²": "^2",
    "³": "^3",
}
_REWRITES = [
    (r"\\([lg]eq)slant", r"\\\1"),
    (r"\\[()\[\]](?<!\\\\.)|(?<!\\)\$|\\q?quad|(?<!\\)\\[ ,;]|\\[Bb]igg?[lr]?(?![a-z])", " "),
    (r"(?:√|(?<![\\a-z])sqrt) ?(?:\(([^()]*)\)|(\d+|[a-z]))", r"\\sqrt{\1\2}"),
    (r"(?:\^|\*\*)\(([^()]*)\)", r"^{\1}"),
    (r"(?<![\\a-z])pi\b", r"\\pi"),
    (r"\\text\{ *(?:and|or) *\}| (?:and|or) ", ","),
    *(
        (rf"(?<=\d)\s*(?:\\text\{{ *{word}s? *\}}|{word}s?\b)", rf"\\times 10^{{{power}}}")
        for word, power in {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}.items()
    ),
    # A unit or a noun after a number. Math-Verify's own rule would also drop the t of 2t, and the rest of a list.
    (r"(?<=[\d}])\s*\\(?:text|mathrm|mbox)\{ *[A-Za-z][A-Za-z /.]*\}(?:\^\{?[23]\}?)?(?=\s*(?:,|$))", ""),
    (r"(?<=\d) +(?:[A-Za-z]{3,}|[ckm][mgl])(?: [A-Za-z]{2,})*\.?\s*$", ""),
    (r"\\approx *-?[\d.]+\s*$|\.\s*$", ""),
]


def same(case: Any, answer: Any) -> bool:
    return any(_same(expected, answer.text) for expected in case.expected)


def _same(expected: str, given: str) -> bool:
    wanted, found = _parsed(expected), _parsed(given)
    if wanted is None or found is None:
        return "".join(_latex(expected).split()) == "".join(_latex(given).split())
    if isinstance(found, Eq) and not found.free_symbols and not verify(*found.args, timeout_seconds=None):
        return False
    if getattr(wanted, "is_number", False) and getattr(found, "is_number", False) and not _are_near(wanted, found):
        return False
    return bool(verify(wanted, _without_names(found, wanted), timeout_seconds=None, allow_set_relation_comp=True))


def _are_near(wanted: Any, found: Any) -> bool:
    first, second = (abs(complex(number.doit().evalf())) for number in (wanted, found))
    return bool(max(first, second) > 0.1 or first == second or abs(first - second) <= MOST_RELATIVE_ERROR * first)


def _without_names(found: Any, wanted: Any) -> Any:
    """`x = 2, y = 3` as `2, 3`, where what is expected names nothing."""
    if isinstance(found, FiniteSet) and isinstance(wanted, FiniteSet) and not wanted.has(Eq):
        return FiniteSet(
            *(part.rhs if isinstance(part, Eq) and isinstance(part.lhs, Symbol) else part for part in found.args)
        )
    return found


def _latex(text: str) -> str:
    text = text.translate(str.maketrans(_AS_LATEX))
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return text.strip()


@lru_cache(maxsize=4096)
def _parsed(text: str) -> Any:
    """The whole text as one expression, or None. Left to itself, Math-Verify would settle for a piece of it."""
    found = parse(f"\\boxed{{{_latex(text)}}}", _WHOLE, "no_fallback", "first_match", parsing_timeout=None)
    return found[0] if found else None
