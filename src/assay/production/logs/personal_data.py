"""Masks e-mail addresses and phone, IBAN and CPR numbers, and leaves amounts, dates and order numbers alone."""

import re
from typing import Any

import phonenumbers
from stdnum import iban
from stdnum.dk import cpr

_EMAIL = re.compile(r"(?<![\w.%+-])[\w.%+-]+(?:['’][\w.%+-]++)?(?:@|%40)(?:[\w-]++\.)+[^\W\d_]{2,}")
_IBAN = re.compile(r"(?<![A-Za-z0-9])[A-Za-z]{2} ?\d\d(?:[ \u00a0\u202f\n.-]?[A-Za-z0-9]){11,30}")
_IBAN_GROUP = re.compile(r"[A-Za-z0-9]+")
_CPR = re.compile(
    r"(?<![\d+])(?<!\d[.,])(?<![A-Z]-)"
    r"(\d\d)([ .]?)(\d\d)\2(\d\d)( ?[-–‑] ?|[ \u00a0]?)(\d{4})(?!\d|[.,-]\d)"
)
_DATE = r"(?:(?:19|20)\d\d([./-])[01]\d\1[0-3]\d|[0-3]?\d([./-])[0-3]?\d\2(?:19|20)\d\d|[0-3]\d\.[01]\d\.\d\d(?!\.\d))"
_BETWEEN = r"[ \u00a0\u202f()./‑–-]{1,3}+"
# A date is matched only so that its digits are not taken for a phone number's.
_DATE_OR_DIGITS = re.compile(rf"{_DATE}(?!\d)|(?P<digits>(?:\(?\+ ?|\()?\d++(?:{_BETWEEN}(?!{_DATE}(?!\d))\d++)*+)")
_GROUP = re.compile(r"(?:\(?\+ ?|\()?\d+")
_MOST_GROUPS = 9

_LABEL_END = r"[\w.-]{0,12}?(?:[ .-]?(?:no|nr|number|nummer|id))?[\s\"'.:=#_-]{0,5}(?:(?:is|ist|er|lautet) )?\Z"
_OTHER_LABEL = re.compile(
    r"(?i)(?:#\Z|(?:order|ordre|auftrag|bestell|invoice|faktura|rechnung|tracking|sendung|ticket|receipt|"
    r"kvittering|article|artikel|customer n|kundenu|kundenn|"
    rf"(?<![a-z])(?:ref|sku|cvr|ean|isbn|eur|dkk|usd|kr)){_LABEL_END})"
)
_PHONE_WORD = re.compile(
    r"(?i)(?:phone|telefon|mobil|handy|whatsapp|anruf|erreich|(?<![a-z])(?:tel|tlf|fax|sms|cell|call|ring|ruf|reach me|"
    r"text me|my number|mit nummer|meine nummer))[^\d;!?]{0,30}\Z"
)
_AMOUNT_END = re.compile(r"(?i)[.,]\d|:\d|[-_][a-z]|\s?(?:[€$£%]|(?:kr|kroner|dkk|eur|euros?|usd|dollars?)\b)")
# Without a country code or a word such as "phone", only a number that is written and numbered like one counts.
_NATIONAL_FORMS = (
    (re.compile(r"[2-9]\d(\s)\d\d\1\d\d\1\d\d|(?!(?:19|20)\d\d\s(?:19|20)\d\d)[2-9]\d{3}\s\d{4}"), ("DK",)),
    (re.compile(r"(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[.-]\d{4}|(?:1 )?\(?\d{3}\)? \d{3} \d{4}"), ("US",)),
    (re.compile(r"\(?0[1-9]\d{0,4}[\s)/‑–-]{1,3}\d[\d\s‑–-]{4,}|01[5-7]\d{8,9}|07\d{9}"), ("DE", "GB")),
)
_LOOK_BACK = 48


def mask_personal(text: str, label: str = "") -> str:
    """`label` is the name of the text's column or key, which may say what its digits are."""
    if "@" in text or "%40" in text:
        text = _EMAIL.sub("[email]", text)
    if not re.search(r"\d\d", text):
        return text
    prefix = f"{label}: "
    text = _DATE_OR_DIGITS.sub(_without_phones, _CPR.sub(_without_cpr, prefix + _without_ibans(text)))
    return text.partition(": ")[2] if ": " not in label else text.removeprefix(prefix)


def mask_within(value: Any, label: str = "") -> Any:
    """Every text, key and whole number in a JSON value."""
    match value:
        case str():
            return mask_personal(value, label)
        case dict():
            names = {key: mask_personal(key) for key in value}
            return {names[key]: mask_within(item, names[key]) for key, item in value.items()}
        case list():
            return [mask_within(item, label) for item in value]
        case int() | float() if abs(value) >= 10**6 and value == int(value):
            masked = mask_personal(str(int(value)), label)
            return masked if "[" in masked else value
    return value


def _without_ibans(text: str) -> str:
    parts, done, start = [], 0, 0
    while found := _IBAN.search(text, start):
        # The match runs on into the following words, so it is cut back a group at a time.
        ends = [group.end() for group in _IBAN_GROUP.finditer(text, found.start(), found.end())]
        end = next((end for end in reversed(ends) if _is_iban(text[found.start() : end])), None)
        if end:
            parts += [text[done : found.start()], "[iban]"]
            done = end
        start = end or found.start() + 1
    return "".join([*parts, text[done:]])


def _is_iban(written: str) -> bool:
    number = "".join(_IBAN_GROUP.findall(written))
    # A mistyped IBAN is as personal as a right one. Lower case or a gap may be prose, so there the check digits count.
    if re.match(r"[A-Z]{2}\d\d", written):
        number = number[:2] + iban.calc_check_digits(number) + number[4:]
    return len(number) >= 15 and iban.is_valid(number, check_country=False)


def _without_cpr(found: re.Match[str]) -> str:
    before = found.string[max(0, found.start() - _LOOK_BACK) : found.start()]
    if re.search(r"(?i)(?:cpr|person-?n(?:umme)?r)\D{0,20}\Z", before):
        return "[cpr]"
    is_part = before[-1:].isalpha() or found.string[found.end() : found.end() + 1].isalpha()
    # 01.02.26 1430 is a date and a time.
    if is_part or (found[2] and not found[5].strip()) or _is_something_else(before, found.string, found.end()):
        return found[0]
    return "[cpr]" if cpr.is_valid(found[1] + found[3] + found[4] + found[6]) else found[0]


def _is_something_else(before: str, text: str, end: int) -> bool:
    return bool(
        _OTHER_LABEL.search(before) or _AMOUNT_END.match(text, end) or before.rstrip().endswith(("€", "$", "£"))
    )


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
    written, before = text[start:end], text[max(0, start - _LOOK_BACK) : start]
    digits = re.sub(r"\D", "", written)
    if not 7 <= len(digits) <= 17 or re.match(r"[.,:-]\d", text[end : end + 2]):
        return False
    is_called_so = bool(_PHONE_WORD.search(before))
    if "+" in written:
        is_amount = bool(_AMOUNT_END.match(text, end))
        return not is_amount and _fits(written, None, strictly=not is_called_so and " " not in written)
    if _is_something_else(before, text, end) or re.search(r"\d[.,:-]\Z", before):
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
