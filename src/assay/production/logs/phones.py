"""Finds phone numbers in text, and leaves amounts, dates and order numbers alone."""

import re

import phonenumbers

from assay.production.logs.identifiers import AMOUNT_END, is_something_else, text_before

_DATE = r"(?:(?:19|20)\d\d([./-])[01]\d\1[0-3]\d|[0-3]?\d([./-])[0-3]?\d\2(?:19|20)\d\d|[0-3]\d\.[01]\d\.\d\d(?!\.\d))"
_BETWEEN = r"[ \u00a0\u202f()./‑–-]{1,3}+"
# A date is matched only so that its digits are not taken for a phone number's.
_DATE_OR_DIGITS = re.compile(rf"{_DATE}(?!\d)|(?P<digits>(?:\(?\+ ?|\()?\d++(?:{_BETWEEN}(?!{_DATE}(?!\d))\d++)*+)")
_GROUP = re.compile(r"(?:\(?\+ ?|\()?\d+")
_MOST_GROUPS = 9

_PHONE_WORD = re.compile(
    r"(?i)(?:phone|telefon|mobil|handy|whatsapp|anruf|erreich|(?<![a-z])(?:tel|tlf|fax|sms|cell|call|ring|ruf|dial|"
    r"reach me|text me|contact|answering|messages? (?:to|on|at)|desk:|my number|mit nummer|meine nummer))"
    r"[^\d;!?]{0,30}\Z"
)
# Without a country code or a word such as "phone", only a number that is written and numbered like one counts.
_NATIONAL_FORMS = (
    (re.compile(r"[2-9]\d(\s)\d\d\1\d\d\1\d\d|(?!(?:19|20)\d\d\s(?:19|20)\d\d)[2-9]\d{3}\s\d{4}"), ("DK",)),
    (re.compile(r"(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[.-]\d{4}|(?:1 )?\(?\d{3}\)? \d{3} \d{4}"), ("US",)),
    (re.compile(r"\(?0[1-9]\d{0,4}[\s)/‑–-]{1,3}\d[\d\s‑–-]{4,}|01[5-7]\d{8,9}|07\d{9}"), ("DE", "GB")),
)


def without_phones(text: str) -> str:
    return _DATE_OR_DIGITS.sub(_without_phones, text)


def _without_phones(found: re.Match[str]) -> str:
    """A run of digits may hold a phone number and more, so each stretch of its groups is tried, the longest first."""
    if not found["digits"] or len(found[0]) < 7:
        return found[0]
    text = found.string
    groups = list(_GROUP.finditer(text, found.start(), found.end()))
    parts: list[str] = []
    done, first = found.start(), 0
    while first < len(groups):
        start = groups[first].start()
        lasts = range(min(len(groups), first + _MOST_GROUPS) - 1, first - 1, -1)
        # Only the start of a run, or what follows a phone number, can be one: the rest is a list of numbers.
        can_start = not first or (bool(parts) and start - done <= 3) or text[start] in "(0"
        last = next((last for last in lasts if _is_phone(text, start, groups[last].end())), None) if can_start else None
        if last is not None:
            opening = "(" if text[start] == "(" and ")" not in text[start : groups[last].end()] else ""
            parts += [text[done:start], opening, "[phone]"]
            done = groups[last].end()
        first = (first if last is None else last) + 1
    return "".join([*parts, text[done : found.end()]])


def _is_phone(text: str, start: int, end: int) -> bool:
    written, before = text[start:end], text_before(text, start)
    digits = re.sub(r"\D", "", written)
    if not 7 <= len(digits) <= 17 or re.match(r"[.,:-]\d", text[end : end + 2]):
        return False
    is_called_so = bool(_PHONE_WORD.search(before))
    if "+" in written:
        is_amount = bool(AMOUNT_END.match(text, end))
        return not is_amount and _fits(written, None, strictly=not is_called_so and " " not in written)
    if is_something_else(before, text, end) or re.search(r"\d[.,:-]\Z", before):
        return False
    if is_called_so:
        return len(digits) <= 15 and not re.fullmatch(r"\d{1,3}(\.\d{3})+|\d+\.\d+", written)
    if re.search(r"\w-?\Z", before) or text[end : end + 1].isalpha():
        return False
    if digits.startswith("00"):
        return _fits(f"+{digits[2:]}", None)
    # A further pair would make it a list of numbers.
    forms = _NATIONAL_FORMS[1:] if re.match(r" \d\d\b", text[end : end + 4]) else _NATIONAL_FORMS
    shaped = written if ")" in written else written.removeprefix("(")
    return any(_fits(digits, region) for form, regions in forms if form.fullmatch(shaped) for region in regions)


def _fits(number: str, region: str | None, strictly: bool = True) -> bool:
    try:
        parsed = phonenumbers.parse(number, region)
    except phonenumbers.NumberParseException:
        return False
    # Made-up and newly issued numbers have the right length without being in the plan.
    return (
        phonenumbers.is_valid_number(parsed) if strictly and region != "US" else phonenumbers.is_possible_number(parsed)
    )
