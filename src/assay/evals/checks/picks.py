"""Which options a reply picks: letters, or labels. One that it only mentions or denies is not picked."""

import re
from collections.abc import Mapping, Sequence

from assay.evals.checks.reading import (
    LONGEST_ANSWER,
    SUPPOSED,
    UNDECIDED,
    comparable,
    final_answer,
    lazily_compiled,
    standing,
    without_latex_text,
)
from assay.evals.checks.words import places

_WORD = "A-Za-z0-9À-ÿ"
# "A" and "I" are words too, unless one of these follows.
_AFTER_A_PICK = r"(?:because|since|as|and|or|is|rather|but|seems|looks|given|which|for|over|weil|fordi)\b"
_LETTER = rf"(?<![{_WORD}°'-])(?:[B-HJ-Z]|[AI](?![ ]++(?!{_AFTER_A_PICK})[A-Za-z]))(?![{_WORD}'/-]|\.[A-Za-z])"
_OPENING = r"""[\s$"'(\[{-]*+(?i:(?:the )?(?:option|choice|letter) )?[("']?"""
_STATED = lazily_compiled(rf"{_OPENING}(?:({_LETTER})|([a-z])(?=[)\]\"'$]|[.,:]?[ \t]*+(?:\n|\Z)|\. )|([A-Z])(?=/))")
# Without a marker, a letter at the start must be set off.
_SET_OFF = lazily_compiled(
    rf"{_OPENING}(?:([A-Z])(?=[)\]\"':,]|\.(?![A-Za-z])| - |!|[ \t]*+(?:\n|\Z)| \([^()\n]*+\)\W*+\Z)"
    r"|([a-z])(?=\)|\W*+\Z))"
)
_OR = (
    r"""[)\]"']?(?:[ ,(]*+(?:or|and|&|/|oder|und|eller|og|或|和)|,|\. (?=or|maybe|perhaps)|\n[-•] """
    r"""| \((?=[A-Z] is also))"""
    r"""[ ,]*+(?:(?:or|maybe|perhaps|possibly|also|option) )*+[("']?"""
)
_ALSO = lazily_compiled(
    rf"(?i:{_OR})([A-Z]|[b-h](?![ ]\w))(?![{_WORD}'])(?!\)? (?:is|are|would|does|has|can"
    rf"|and [A-Z] are)\b(?! (?:also |both )?(?:correct|right)))"
)
_PICKING = lazily_compiled(
    rf"""(?:\b(?i:choose|chose|pick|select|go\ with|going\ with|say|think|it's|it\ is|be|so|therefore,?|thus,?|hence,?
          |probably|likely|definitely|actually|(?:choice|option|guess|one)\ is:?|is(?=\ \(?[A-Z][.)]\ [A-Z]))
        \ (?i:(?:option|choice)\ )?\(?(?P<after>{_LETTER})(?=[)\]:]|[.,!]|[ \t]*+(?:\n|\Z)|\ (?:because|since
            |as|rather|over|or|and)\b))
    | (?P<before>{_LETTER})\)?\ (?:is|seems|looks)\ (?:the\ )?(?:most\ )?(?:correct|right|best|better|answer)\b
    | (?P<graded>{_LETTER})[.):]\ (?:Correct|✅|✓) | ✅\ (?P<ticked>{_LETTER})""",
    re.VERBOSE,
)
_OPTION_LINE = lazily_compiled(r"(?m)^\W{0,3}([A-Za-z])[.):] ")
_LISTED = lazily_compiled(r"(?<!\S)\(?([A-J])[.):] ++([^\n]{1,200}?)(?=[,;]? ++\(?[A-J][.):] |\s*$)", re.MULTILINE)
_THEN_ITS_TEXT = r"""[).:,"\s(-]++(?:which is |that is,? |i\.e\.,? |\w++": ?")?"""
_NEGATION = (
    r"(?i:\b(?:not|never|neither|nor|cannot|hardly|whether|if|rather than|instead of|rule out|far from|anything but"
    r"|nicht|kein\w*|ikke)\b|n't\b|\bno $)"
)
_NEGATED = lazily_compiled(rf"{_NEGATION}(?:(?!\b(?:but|so|sondern|men)\b)[^.,;:!?\n])*+\Z")
_SUPPOSED = lazily_compiled(f"(?i){SUPPOSED}")
_MARKED_WRONG = lazily_compiled(r"(?i)[^\n,]{0,80}?(?: - |: |\(|\. )(?:incorrect|wrong|❌)")
_REJECTED = lazily_compiled(
    r"""(?i)[)\]"']?(?:\?| (?:is|seems|would be) (?:wrong|incorrect|false|not\b|unlikely)| isn't|は誤|不对|是错"""
    r"""|"?: ?"?(?:no|false|0)\b(?![.,]\d| \w))"""
)
# "no" is a word of its own only where no noun follows it.
_NO_AS_ARTICLE = lazily_compiled(
    r" (?!(?:it|i|the|this|that|there|you|we|they|he|she|because|since|as|but|or|and|is|\d+)\b)\w"
)
_ALSO_LABEL = lazily_compiled(_OR)


def picked_letters(text: str) -> list[str]:
    final = final_answer(
        standing(text), lambda said: _STATED.match(without_latex_text(said)), re.compile(_LETTER).search
    )
    said = without_latex_text(_ends(final.text))
    first = (_STATED if final.is_marked else _SET_OFF).match(said)
    if first and not (_REJECTED.match(said, first.end()) or _MARKED_WRONG.match(said, first.end())):
        picks = _with_alternatives(said, first)
        if final.is_marked:
            return picks
        if not UNDECIDED.search(said):
            # A list of the options starts like a pick.
            listed = {letter.upper() for letter in _OPTION_LINE.findall(said)} if _OPTION_LINE.match(said) else ()
            return _picked_in_prose(said[first.end() :]) or sorted({*picks, *listed})
    return _picked_in_prose(said)


def listed_options(question: str) -> dict[str, str]:
    """The options' texts by their letters, where a question lists them."""
    return {letter: comparable(text) for letter, text in _LISTED.findall(question[-5 * LONGEST_ANSWER :])}


def named_beside(text: str, letter: str, options: Mapping[str, str]) -> list[str]:
    """The option whose text is given for the letter. `B (Nice)` picks two, where Nice is C."""
    found = list(re.finditer(rf"(?<![{_WORD}]){letter}{_THEN_ITS_TEXT}", shown := standing(text)[-LONGEST_ANSWER:]))
    said = comparable(shown[found[-1].end() :]) if found else ""
    texts = {other: option.strip(" .)\"'") for other, option in options.items()}
    mentions = _mentions(said, sorted(filter(None, texts.values()), key=len, reverse=True))
    if not mentions or mentions[0][0] or any(label == texts.get(letter) for _, label in mentions):
        return []
    label = mentions[0][1]
    # An explanation may well start with a number that is an option too.
    is_named = not label[0].isdigit() or re.match(r"""[.,)"'}]*(?: because|\Z)|[.,)] """, said[len(label) :])
    return [other for other, option in texts.items() if option == label and is_named]


def _picked_in_prose(said: str) -> list[str]:
    picks = set()
    for found in _PICKING.finditer(said):
        before = said[max(0, found.start() - 120) : found.start()]
        if not (_NEGATED.search(before) or _SUPPOSED.search(before)):
            picks.update(_with_alternatives(said, found))
            # "A or B is correct"
            picks.update(
                re.findall(r"\b([A-Z])\)?,? (?:or|and) \(?$", said[max(0, found.start() - 12) : found.start()])
            )
    return sorted(picks)


def _with_alternatives(said: str, found: re.Match[str]) -> list[str]:
    picks, end = {found[found.lastindex or 0].upper()}, found.end(found.lastindex or 0)
    while also := _ALSO.match(said, end):
        if also[1] not in "AI" or not re.match(rf" (?!{_AFTER_A_PICK})[a-z]", said[also.end() : also.end() + 12]):
            picks.add(also[1].upper())
        end = also.end()
    return sorted(picks)


def picked_labels(text: str, labels: Sequence[str]) -> list[str]:
    """`labels` are comparable, and the longest comes first, so that "not spam" isn't also "spam"."""

    def leading(said: str) -> str | None:
        said = comparable(without_latex_text(said[:LONGEST_ANSWER])).lstrip("\"'([{- ")
        return next((label for start, label in _mentions(said, labels) if start == 0), None)

    if (whole := comparable(text[:LONGEST_ANSWER])) in labels:
        return [whole]
    final = final_answer(standing(text), leading, lambda said: _mentions(comparable(_ends(said)), labels))
    lines = [comparable(line).lstrip("\"'([{- ") for line in without_latex_text(_ends(final.text)).splitlines()]
    said = " ; ".join(filter(None, lines))
    mentions = _mentions(said, labels)
    if mentions and mentions[0][0] == 0:
        end = len(first := mentions[0][1])
        is_set_off = final.is_marked or re.match(r"""[)\]"']?(?:[.,:!]| ;| -| \(|$)""", said[end : end + 4])
        also = _ALSO_LABEL.match(said, end)
        rivals = {label for start, label in mentions if (also and start == also.end()) or said[:start].endswith("; ")}
        corrected = re.search(r"\b(?:wait|actually|correction|on second thought)\b", said)
        if is_set_off and not corrected and not (rivals - {first} and not (final.is_marked and not also)):
            return [first]
    return [] if UNDECIDED.search(said) else sorted({label for _, label in mentions})


def _mentions(said: str, labels: Sequence[str]) -> list[tuple[int, str]]:
    mentions = []
    for label in labels:
        starts = list(places(said, label))
        for start in starts:
            end = start + len(label)
            is_article = label == "no" and _NO_AS_ARTICLE.match(said, end)
            if not (is_article or _REJECTED.match(said, end) or _NEGATED.search(said[max(0, start - 80) : start])):
                mentions.append((start, label))
        said = said.replace(label, "·" * len(label)) if starts and " " in label else said
    return sorted(mentions)


def _ends(text: str) -> str:
    """A pick stands at the start of a long reply, or at its end."""
    return text if len(text) < 10 * LONGEST_ANSWER else f"{text[: 5 * LONGEST_ANSWER]}\n{text[-5 * LONGEST_ANSWER :]}"
