"""Sentences, split where a reader would: sentencex, mended for legal abbreviations, lists and citation markers."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from unicodedata import normalize

Span = tuple[int, int]

# One set may hold several languages, so each text's own small words choose the rules.
_SMALL_WORDS = {
    "en": {"the", "is", "of", "and", "to", "it", "you", "are", "not", "that", "this", "with"},
    "de": {"die", "das", "ist", "und", "nicht", "sie", "für", "von", "zu", "im", "nach", "ein", "eine", "es", "gilt"},
    "da": {"og", "det", "ikke", "på", "af", "til", "skal", "kan", "efter", "stk", "jf", "en", "et", "er", "med"},
}
# Chinese and Japanese put no spaces between words, so each sign counts as one.
ANY_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+")
_WORD = re.compile(r"[^\W\d]+")
_MARKER = re.compile(r"\[[^\[\]\n]{1,200}\](?:\([^()\s]{1,500}\))?|【[^【】\n]{1,200}】")
# A line that goes on in lower case was only wrapped.
_LINE_BREAK = re.compile(r"\n(?![ \t]*+[a-zäöüæøå](?![.)]\s))|(?<=[.!?:\n])\n")
_BULLET = re.compile(r"\s*+(?:[-*•–]|\d{1,2}[.)]|[a-z]\))\s++")
_MONTH = (
    r"(?i:jan|feb|mär|mar|apr|ma[ijy]|jun|jul|aug|sep|o[kc]t|nov|de[zc])(?:uar|ruar|z|ts|il|i|ust|tember|ober|ember)?\b"
)
_DATE = re.compile(rf"\s*+\d\d?\. {_MONTH}")
_NEVER_LAST = re.compile(
    r"""(?<![\w.])(?:
        (?i:gem|vgl|bzw|zzgl|inkl|ggf|evtl|sog|insb|bzgl|einschl|urt|beschl|az|lit|rn|rz|ziff|buchst|abs|drs
          |jf|jfr|iht|ift|ifm|mhp|vedr|ekskl|dvs|hhv|pga|entspr|bl\.a|f\.eks|lovbek|lbk|cf|e\.g|i\.e|viz|vs
          |z\.\ ?b|d\.\ ?h|i\.\ ?v\.\ ?m|i\.\ ?s\.\ ?[dv]|u\.\ ?a)
      | (?i:der|die|das|des|dem|am|im|zum|zur|vom|beim)\ \d\d?
    )\.$""",
    re.VERBOSE,
)
_BEFORE_NUMBER = re.compile(r"(?i)(?<![\w.])(?:paras?|secs?|subs|arts?|ch|cl|reg|sch|pp?|stk|nr|kap|pkt|ca|kl|s)\.$")
# These end a sentence when a capital follows, which sentencex never lets an abbreviation do.
_MAY_BE_LAST = re.compile(r"(?<![\w.])(?:kr|osv|mv|m\.v|m\.m|pkt)\. ++(?=[A-ZÆØÅ][a-zæøå ])")
# Nor does it let a sentence begin with §.
_BEFORE_PARAGRAPH = re.compile(r"(?:(?:[^\W\d]{5}|(?<![\w.])[a-zäöüæøå]{3,4}|\d)\.|[!?]) ++(?=§)")


def sentences(text: str) -> list[str]:
    text = normalize("NFC", text)
    found = [text[start:end] for start, end in sentence_spans(text)]
    # A text that is all in brackets, such as a JSON array, still says something.
    return found or ([text.strip()] if any(map(str.isalnum, text)) else [])


def sentence_spans(text: str, markers: Iterable[Span] = ()) -> list[Span]:
    """A marker such as `[1]` after a full stop belongs to the sentence before it. `markers` names further ones."""
    bare = _blanked(text, [*markers, *(marker.span() for marker in _MARKER.finditer(text))])
    words = _WORD.findall(bare[:2000].lower())
    language = max(_SMALL_WORDS, key=lambda name: sum(word in _SMALL_WORDS[name] for word in words))
    spans: list[Span] = []
    for start, end in pairwise([0, *(found.end() for found in _LINE_BREAK.finditer(bare)), len(bare)]):
        if not _DATE.match(text, start, end) and (bullet := _BULLET.match(text, start, end)):
            start = bullet.end()
        line = bare[start:end].replace("\n", " ").replace("\r", " ")
        for first, last in pairwise([0, *_starts(line, language), len(line)]):
            piece = text[start + first : start + last]
            span = start + last - len(piece.lstrip()), start + first + len(piece.rstrip())
            if any(map(str.isalnum, line[first:last])):
                spans.append(span)
            elif spans and any(map(str.isalnum, piece)):
                spans[-1] = spans[-1][0], span[1]
    return spans


def _blanked(text: str, spans: list[Span]) -> str:
    if not spans:
        return text
    characters = list(text)
    for start, end in spans:
        characters[start:end] = " " * (end - start)
    return "".join(characters)


def _starts(line: str, language: str) -> Iterator[int]:
    """Where each sentence after the first begins."""
    from sentencex import get_sentence_boundaries  # type: ignore[import-untyped]

    starts = {boundary["start_index"] for boundary in get_sentence_boundaries(language, line)}
    starts |= {found.end() for rule in (_MAY_BE_LAST, _BEFORE_PARAGRAPH) for found in rule.finditer(line)}
    for start in sorted(starts - {0}):
        before = line[max(0, start - 40) : start].rstrip()
        while line[start : start + 1].isspace():
            start += 1
        goes_on = line[start : start + 1].isdigit() and _BEFORE_NUMBER.search(before)
        if not (goes_on or _NEVER_LAST.search(before)):
            yield start
