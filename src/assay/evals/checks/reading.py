"""Finding the answer in a reply as a reader would: past Markdown and typography, and where it is marked as final."""

import re
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, cast
from unicodedata import normalize

# A final answer is short. Reading no more than this of one keeps a long reply quick.
LONGEST_ANSWER = 2000
MOST_MARKERS = 50

_SAME_TO_A_READER = {
    **{code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)},  # Full-width letters, digits and signs.
    **dict.fromkeys(map(ord, "‐‑‒–−﹣"), ord("-")),
    **dict.fromkeys(map(ord, "‘’‚ʼ"), ord("'")),
    **dict.fromkeys(map(ord, "“”„"), ord('"')),
    **dict.fromkeys(map(ord, "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff")),
    **{ord(ligature): normalize("NFKC", ligature) for ligature in "ﬀﬁﬂﬃﬄ…"},
}
_VARIANT = re.compile(f"[{re.escape(''.join(map(chr, _SAME_TO_A_READER)))}]")
# A star between two operands, as in 2*3 or 2 ** 3, is no emphasis.
_EMPHASIS = re.compile(
    r"""`++ | \*(?: (?<![\d*\s]\*)\**+ | (?<=\d\*)\**+(?![\d(]) | (?<![\d*]\*)\**+(?=\S) )
    | _(?: (?<!\w_)_*+(?=[^\W_]) | (?<=[^\W_]_)_*+(?!\w) )""",
    re.VERBOSE,
)
_STRUCK = re.compile(r"~~[^~\n]{1,500}+~~")
_LINK = re.compile(r"\[([^\[\]\n]{1,200}+)\]\((?=\w++:|[/#])")
_TAG = re.compile(r"</?(?:b|i|u|em|strong|span|code|mark|p|br)\b[^<>]{0,200}+>")
# Before a number, ">" may mean "more than".
_LINE_MARK = re.compile(r"(?m)^[ \t]*+(?:#{1,3}|>++(?![ \t]++[-$€£]?\d))[ \t]")

_BOX = re.compile(r"\\(?:boxed|fbox)\s*+\{")
_BRACE = re.compile(r"(?<!\\)[{}]")
_BETWEEN_BOXES = re.compile(r"[\s$,;]*+(?:\\[()\[\]]|\\quad|\\text\{\s*+(?:or|and)\s*+\}|or|and|[\s$]|\w ?=)*+")
_ANSWER = r"(?:answer|antwort|svar(?:et)?|réponse|respuesta)"
# Each ends where the answer starts. A firm one marks the answer whatever follows it.
_MARKER = re.compile(
    rf"""(?P<firm>\b(?:final|endgültige|endelige?)\ {_ANSWER}(?:\ (?:is|ist|er|would\ be)\b)?[ \t]*+(?::|=|\n
        |(?<=is)|(?<=ist)|(?<=er\ er)|(?<=be))
        | <answer> | <\|begin_of_box\|>)
    | (?P<label>\b(?:{_ANSWER}|correct\ (?:option|choice))"?[ \t]*+[:=] | ^{_ANSWER}[ \t]*+$)
    | \b{_ANSWER}(?:\ to\ (?:\w++\ ){{0,2}}question)?\ (?:is|ist|er|lautet|est|es|(?:would|should|must)\ be)\b:?
    | (?:答案|正解|答え)[是为為は:]++ | 정답은 | (?:^\#\#\#\#|^A:)(?=[^\n]*+\s*+\Z|\ *+[-\d.,]++\ *+$)""",
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)
_MARKER_WORDS = (
    "answer",
    "antwort",
    "svar",
    "réponse",
    "respuesta",
    "答",
    "正解",
    "정답",
    "####",
    "a:",
    "correct ",
    "<|begin",
)
# The start of a sentence about what would be, or about what others believe.
SUPPOSED = (
    r"\b(?:if|at first glance|initially|(?:might|may|could|would|people|many|some"
    r"|often) (?:\w+ )?(?:think|say|assume))\b"
    r"(?:(?!\b(?:but|however)\b)[^.!?\n]|\.\d)*+\Z"
)
_NOT_ITS_OWN = re.compile(
    r"(?i)\b(?:wrong|incorrect|tempting|common|your|their|previous|falsche|forkerte?)[ \"']+(?:\w+ )?\Z"
    r"|(?:\b(?:if|whether|not|unless|suppose|assume|doubt)|n't)\b[\w ']{0,25}\Z"
    rf"|{SUPPOSED}"
)
_HEADLINE = re.compile(r"(?:\w = )?[^\s:]{1,30}(?: \w{1,12}\.?)?")
_AFTERWORD = re.compile(r"\n(?:Check|Verification|Note|Double-check):[^\n]*+\s*+\Z")
_ESCAPED = re.compile(r"\\([-_*.#+])")
HEDGE = re.compile(r"(?i)\W*+(?:or|maybe|perhaps|alternatively)\b")
UNDECIDED = re.compile(
    r"(?i)\bi (?:do not|don't|cannot|can't) (?:know|tell|decide|say|determine|compute|calculate)"
    r"|\bi (?:do not|don't) have (?:\w+ ){0,2}(?:information|data)|\b(?:not sure|no idea|it depends)\b"
)
_CORRECTION = re.compile(
    r"(?i)(?P<firm>\bcorrection\b|\bon second thought|\bi (?:was|am) wrong|\bi made a mistake|\bscratch that"
    r"|\bthat(?:'s| is| was) (?:wrong|incorrect|not right|a (?:slip|mistake))|\bwait\W+no\b|\bno\W+wait\b"
    r"|\bkorrektur\b|\d otherwise\b|\b(?:but|however)\W+(?:that|this|it|i) (?:ignore[sd]"
    r"|forg[eo]ts?|overlook|misse[sd]))"
    r"|\b(?:it's|is) (?:actually|really)\b|\bthe (?:correct|actual|real) (?:result|value|total)\b"
    r"|\b(?:after|on|upon) (?:further |closer )?(?:re-?check|re-?read|reconsider|reflect|review)\w*|\blooking again\b"
    r"|\bre-?reading\b|\bso the (?:total|result) is\b"
    r"|(?:^|(?<=[.!?\n,;(]))\s*+(?:(?:but|oh|hmm)\W+)?(?:wait(?!\W+no\b)|actually|oops|sorry|i mean"
    r"|or rather|make that)\b"
)


class _LazyPattern:
    def __init__(self, pattern: str, flags: int) -> None:
        self._written = pattern, flags

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := getattr(re.compile(*self._written), name))
        return found


def lazily_compiled(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """The checks' patterns take a tenth of a second to compile, and a run needs few of them."""
    return cast(re.Pattern[str], _LazyPattern(pattern, flags))


def comparable(text: str, case_sensitive: bool = False) -> str:
    """Without the differences that a reader can't see: Unicode forms, runs of space, and styles of quote or hyphen."""
    text = _without_variants(text)
    return " ".join((text if case_sensitive else text.casefold()).split())


def _without_variants(text: str) -> str:
    if text.isascii():
        return text
    text = normalize("NFC", text)
    return text.translate(_SAME_TO_A_READER) if _VARIANT.search(text) else text


@lru_cache(maxsize=4)
def rendered(text: str) -> str:
    """The text as it shows once its Markdown is rendered. Several checks ask for the same one in a row."""
    text = _without_variants(text)
    if "](" in text:
        text = _LINK.sub(r"[\1] (", text)
    if "<" in text:
        text = _TAG.sub(lambda tag: " " * (tag[0][1:3] in ("br", "p>", "/p")), text)
    if "*" in text or "_" in text or "`" in text:
        text = _EMPHASIS.sub("", text)
    text = _ESCAPED.sub(r"\1", text) if "\\" in text else text
    return _LINE_MARK.sub("", text) if "# " in text or "> " in text else text


def standing(text: str) -> str:
    """The rendered text, without what is struck through."""
    return rendered(_STRUCK.sub(" ", text) if "~~" in text else text)


@dataclass(frozen=True, slots=True)
class Final:
    """`text` starts at the answer and runs to the end of the reply, or is all that a box holds."""

    text: str
    is_marked: bool = False
    is_boxed: bool = False


def final_answer(text: str, starts_with_one: Callable[[str], object], holds_one: Callable[[str], object]) -> Final:
    """The last marked answer unless a correction follows it, or else the whole text.

    The two functions say whether some text starts with an answer of the check's kind, and whether it holds one at all.
    """
    marked, end = _last_marked(text, starts_with_one)
    if not marked:
        # An answer that stands alone on the first line is marked by that. A closing check or note holds none.
        headline, _, rest = text.lstrip()[:LONGEST_ANSWER].partition("\n")
        is_alone = rest.startswith("\n") and not HEDGE.match(rest)
        if not (is_alone and _HEADLINE.fullmatch(headline.strip()) and starts_with_one(headline)):
            afterword = _AFTERWORD.search(text) if ":" in text else None
            return Final(text[: afterword.start()] if afterword and holds_one(text[: afterword.start()]) else text)
        marked = Final(headline, is_marked=True)
    rest = text[end:][-10 * LONGEST_ANSWER :]
    for correction in reversed(deque(_CORRECTION.finditer(rest), MOST_MARKERS)):
        if correction["firm"] or holds_one(rest[correction.end() :]):
            return Final(rest[correction.end() :].lstrip(" ,.:!-"))
    return marked


def _last_marked(text: str, starts_with_one: Callable[[str], object]) -> tuple[Final | None, int]:
    boxed, box_end = _last_boxes(text) if "\\boxed" in text or "\\fbox" in text else (None, 0)
    tail = text[box_end:]
    markers = _markers(tail)
    for marker in reversed(markers):
        if _NOT_ITS_OWN.search(tail[max(0, marker.start() - 120) : marker.start()]):
            continue
        said = tail[marker.end() :].partition("</answer>")[0].partition("<|end_of_box|>")[0].lstrip(" \t\r\n:")
        if starts_with_one(said[:LONGEST_ANSWER]) or marker["firm"] or (marker["label"] and not boxed):
            return Final(said, is_marked=True), box_end + marker.end()
    return (None, 0) if boxed is None else (Final(boxed, is_marked=True, is_boxed=True), box_end)


@lru_cache(maxsize=4)
def _markers(text: str) -> Sequence[re.Match[str]]:
    """Finding a marker's word first is many times quicker than trying the whole pattern everywhere."""
    lower = text.lower()
    if not (starts := [start for word in _MARKER_WORDS if (start := lower.find(word)) >= 0]):
        return ()
    start = max(0, min(starts) - 16) if len(lower) == len(text) else 0
    return deque(_MARKER.finditer(text, start), MOST_MARKERS)


def _last_boxes(text: str) -> tuple[str | None, int]:
    """What the last box holds, and where it ends. Boxes that stand side by side are one answer of several parts."""
    parts: list[str] = []
    end, next_start = 0, None
    for box in reversed(deque(_BOX.finditer(text), MOST_MARKERS)):
        depth, close = 1, None
        for brace in _BRACE.finditer(text, box.end(), box.end() + LONGEST_ANSWER):
            if not (depth := depth + (1 if brace[0] == "{" else -1)):
                close = brace.start()
                break
        if close is None or (parts and not _BETWEEN_BOXES.fullmatch(text[close + 1 : next_start])):
            if parts:
                break
            continue
        parts.append(text[box.end() : close].strip())
        end, next_start = end or close + 1, box.start()
    return ", ".join(dict.fromkeys(reversed(parts))) if parts else None, end


def without_latex_text(text: str) -> str:
    """`$\\text{B}$` as `B`."""
    text = re.sub(r"\\(?:text(?:bf|it|rm)?|math(?:bf|rm|it)|mbox)\s*+\{([^{}]*+)\}", r"\1", text)
    return re.sub(r"\\[()\[\]]|(?<!\\)\$(?!\d)", "", text)
