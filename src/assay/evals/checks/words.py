"""Where a text holds some words whole, and not as a piece of a word or a number, or denied."""

import re
from collections.abc import Collection, Iterator
from unicodedata import category

# Past this many near misses the text is noise, and looking on would only take time.
MOST_PLACES = 20_000
# Scripts from Thai to Tibetan, and those of East Asia, put no spaces between words.
_UNSPACED = (range(0x0E00, 0x10A0), range(0x1780, 0x1800), range(0x2E80, 0xD7B0), range(0x20000, 0x32000))
_TENS = "(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
_IN_WORD_BEFORE = re.compile(rf"(?i)\b(?:non|not|no|un|anti|ex|semi|pseudo|half|nicht|ikke|{_TENS})-$|\w_$")
_IN_WORD_AFTER = re.compile(
    r"(?i)'t\b|_\w|\+\+|#(?!\w)|-(?:free|less|frei|fri|one|two|three|four|five|six|seven|eight|nine)\b"
)
_IN_NUMBER_BEFORE = re.compile(r"(?:\d[.,:/'^-]|(?<![\w.)\]])\.|(?<![\w-])-[$€£]?|√)$")
_IN_NUMBER_AFTER = re.compile(r"[.,:/'^-]\d|[¼-¾]| (?i:hundred|thousand|[mb]illion|trillion)\b")
_GROUP_BEFORE, _GROUP_AFTER = re.compile(r"(?<![\d.,])\d{1,3} $"), re.compile(r" \d{3}(?![\d\w])")
_DENIED = re.compile(
    r"(?i)(?:\b(?:not|never|cannot|no longer|neither|nor|rather than|instead of|nicht|kein\w{0,2}|ikke)|n't)"
    r"(?: (?:be|a|an|the|in|at|on|(?!only|just|merely)\w+ly|considered|quite|ein\w{0,2}|en|et))* [\"']?$"
)
_DENIED_AFTER = re.compile(r"(?i)(?::| \|) \W{0,3}(?:no|false)\b(?! \w)")
_DOUBTED = re.compile(r"(?i)\b(?:whether|either|(?:n't|not) (?:know|think|sure|believe))\b[^.,;!?\n]*+$")
_KNOWLEDGE = r"(?:idea|clue|information|details|data|records?|mention)"
_UNKNOWN = re.compile(
    r"(?i)(?:(?:(?:n't|not|unable to) (?:have|find|contain|provide|see)|\b(?:have|has|found|is) no)"
    rf"(?: \w+){{0,2}} {_KNOWLEDGE}"
    r"|(?:document|source|article|context|passage|text)s?(?: \w+)? (?:do|does|did)(?:n't| not) (?:mention|say|specify)"
    r"|\bi(?: \w+)? (?:couldn't|could not|can't|cannot|unable to) find)\b"
    r"(?:(?!\b(?:but|however|except|beyond|other than)\b)[^.,;:!?\n])*+$"
)
_NO_KNOWLEDGE = re.compile(rf" {_KNOWLEDGE}\b")
# "It is Paris, Lyon or Nice" and "maybe Paris or Lyon" are guesses. "You can get a refund or an exchange" is none.
_OR, _MAYBE = "(?:or|oder|eller)", "(?:maybe|perhaps|possibly|(?:it )?(?:could|might|may)(?: also)? be)"
_ITEM = rf"(?!{_OR} )[^\s,.;:!?()]++(?: (?!{_OR} )[^\s,.;:!?()]++)?"
_BOUND = r"(?:so|more|less|fewer|above|below|over|under|higher|lower|older|younger|later|earlier|not|mehr|mere)\b"
_GUESSED = re.compile(
    rf"(?i)(?:(?:\A|\b(?:is|was|it's|ist|entweder|enten|{_MAYBE}|probably|one of):? )"
    rf"(?P<listed>{_ITEM}(?:, {_ITEM})*+(?:,? {_OR} (?:{_MAYBE} )?| \(or {_MAYBE} )(?!{_BOUND}){_ITEM})"
    rf"|\b{_MAYBE} (?P<hedged>{_ITEM}(?:[.,;] {_MAYBE} {_ITEM})++))"
    r"(?=[.!?,;)](?!\d)|\Z)"
)
_GUESSING = (" or ", "(or ", " oder ", " eller ", "maybe", "perhaps", "possibly", " be ")
_RULED_OUT = re.compile(r"(?i) (?:is not|isn't|was not|wasn't|is wrong|is incorrect)\b(?! only| just)")


def places(text: str, words: str) -> Iterator[int]:
    """Where the words start, each time that they occur whole."""
    start = -1
    for _ in range(MOST_PLACES if words else 0):
        if (start := text.find(words, start + 1)) < 0:
            return
        end = start + len(words)
        before, after = text[max(start - 12, 0) : start], text[end : end + 12]
        if not (_goes_on_before(words, before) or _goes_on_after(words, after)):
            yield start


def has_words(text: str, words: str) -> bool:
    return next(places(text, words), None) is not None


def affirms(text: str, words: str, *, as_answer: bool = False, as_known: bool = False) -> bool:
    """Whether the words occur whole and undenied.

    `as_answer` also rules out a guess and "X is not…", and `as_known` "I have no information about X".
    """
    for start in places(text, words):
        end = start + len(words)
        is_denied = _DENIED.search(text, max(start - 40, 0), start) or _DENIED_AFTER.match(text, end)
        is_doubted = as_answer and (_DOUBTED.search(text, max(start - 60, 0), start) or _RULED_OUT.match(text, end))
        is_unknown = as_known and (
            _UNKNOWN.search(text, max(start - 100, 0), start) or (words == "no" and _NO_KNOWLEDGE.match(text, end))
        )
        if not (is_denied or is_doubted or is_unknown):
            return True
    return False


def without_guesses(text: str, accepted: Collection[str]) -> str:
    """Without each list of alternatives that has a wrong one among them."""

    def kept(guess: re.Match[str]) -> str:
        options = re.split(rf",? \(?{_OR} |[.,;] ", guess["listed"] or guess["hedged"])
        return guess[0] if all(any(has_words(option, value) for value in accepted) for option in options) else " "

    # An expected value may itself be such a list.
    if any(word in text for word in _GUESSING) and not any(re.search(rf" {_OR} ", value) for value in accepted):
        return _GUESSED.sub(kept, text)
    return text


def _goes_on_before(words: str, before: str) -> bool:
    if not before or not _is_in_word(words[0]):
        return False
    if words[0].isdigit():
        is_group = re.match(r"\d{3}(?!\d)", words) and _GROUP_BEFORE.search(before)
        return bool(_is_in_word(before[-1]) or is_group or _IN_NUMBER_BEFORE.search(before))
    return _is_in_word(before[-1]) or (before[-1] in "-_" and bool(_IN_WORD_BEFORE.search(before)))


def _goes_on_after(words: str, after: str) -> bool:
    if not after or not _is_in_word(words[-1]):
        return False
    if words[-1].isdigit():
        is_group = re.search(r"(?<![\d.,])\d{1,3}$", words) and _GROUP_AFTER.match(after)
        return bool(_is_in_word(after[0]) or is_group or _IN_NUMBER_AFTER.match(after))
    # A raised digit after a word is a footnote.
    return (_is_in_word(after[0]) and category(after[0]) != "No") or bool(_IN_WORD_AFTER.match(after))


def _is_in_word(character: str) -> bool:
    if character.isascii():
        return character.isalnum()
    return category(character)[0] in "LNM" and not any(ord(character) in script for script in _UNSPACED)
