"""Finds account, card and identity numbers and IP addresses in text, by their form and their check digits."""

import ipaddress
import re
from collections.abc import Callable
from dataclasses import dataclass

from stdnum import iban, luhn
from stdnum.de import idnr
from stdnum.dk import cpr
from stdnum.fi import hetu
from stdnum.gb import nhs
from stdnum.nl import bsn
from stdnum.no import fodselsnummer
from stdnum.se import personnummer
from stdnum.us import itin, ssn

_LOOK_BACK = 48
_LABEL_END = r"[\w.-]{0,12}?(?:[ .-]?(?:no|nr|number|nummer|id))?[\s\"'.:=#_-]{0,5}(?:(?:is|ist|er|lautet) )?\Z"
_OTHER_LABEL = re.compile(
    r"(?i)(?:#\Z|(?:order|ordre|auftrag|bestell|invoice|faktura|rechnung|tracking|sendung|ticket|receipt|"
    r"kvittering|article|artikel|customer n|kundenu|kundenn|"
    rf"(?<![a-z])(?:ref|sku|cvr|ean|isbn|eur|dkk|usd|kr)){_LABEL_END})"
)
AMOUNT_END = re.compile(r"(?i)[.,]\d|:\d|[-_][a-z]|\s?(?:[€$£%]|(?:kr|kroner|dkk|eur|euros?|usd|dollars?)\b)")

_IBAN = re.compile(r"(?<![A-Za-z0-9])[A-Za-z]{2} ?\d\d(?:(?:[\s.-]{0,2})[A-Za-z0-9]){11,30}")
_IBAN_GROUP = re.compile(r"[A-Za-z0-9]+")
_IPV4 = re.compile(r"(?<![\d.])(?:\d{1,3}\.){3}\d{1,3}(?!\.?\d)")
_IPV6 = re.compile(r"(?i)(?<![0-9a-z])(?:[0-9a-f]{0,4}:){2,8}(?:(?:\d{1,3}\.){3}\d{1,3}|[0-9a-f]{1,4})?(?![0-9a-z])")
_VERSION = re.compile(r"(?i)(?:version|release|build|firmware|section|chapter|§|(?<![a-z])v|[a-z]/)[\s:=.]{0,3}\Z")
_LONG_NUMBER = re.compile(r"\d(?:\W{0,3}\d){6}")
_LETTERS_AND_DIGITS = re.compile(r"\d(?:(?<=[A-Za-z]\d)| ?[A-Z]|(?<=\b[A-Za-z]{2} \d)\d ?\w\w|\d{5}[-+]\d)")
_GAP = r"[ \u00a0\u202f\u2009.\u2010-\u2015-]"
_DASH = r"[-–‑]"


@dataclass(frozen=True)
class _Kind:
    """A number of the right `form` is masked after one of its `names`. Elsewhere it must also be valid."""

    mark: str
    form: re.Pattern[str]
    names: re.Pattern[str]
    is_valid: Callable[[str], bool]

    def masked(self, found: re.Match[str]) -> str:
        text, before = found.string, text_before(found.string, found.start())
        is_other = is_something_else(before, text, found.end())
        if (named := self.names.search(before)) and not _OTHER_LABEL.search(named[0].rstrip("# ")):
            return self.mark
        is_part = before[-1:].isalpha() or text[found.end() : found.end() + 1].isalpha()
        # No amount is as long as a card's number, and no order's number is grouped like one.
        is_surely = self.mark == "[card]" and not (found[0].isdecimal() and (is_part or _OTHER_LABEL.search(before)))
        return self.mark if (is_surely or not (is_part or is_other)) and self.is_valid(found[0]) else found[0]


def _kind(mark: str, form: str, names: str, is_valid: Callable[[str], bool]) -> _Kind:
    whole = rf"(?<![\d+])(?<!\d[.,])(?<![A-Z]-)(?:{form})(?!\d|[.,-]\d)"
    return _Kind(f"[{mark}]", re.compile(whole), re.compile(rf"(?i)(?<![a-z])(?:{names})\D{{0,24}}\Z"), is_valid)


def _digits(written: str) -> str:
    return re.sub(r"\D", "", written)


def _is_card(written: str) -> bool:
    digits = _digits(written)
    if re.fullmatch(r"(?:(?:19|20)\d\d\D?)+", written) or not re.match(r"2[2-7]|[3-6]|1800|2131", digits):
        return False
    # A mistyped number in a card's four groups is as personal as a right one.
    return len(digits) > 12 and (luhn.is_valid(digits) or bool(re.fullmatch(r"[45]\d{3}(\D\d{4}){3}", written)))


def _is_cpr(written: str) -> bool:
    # 01.02.26 1430 is a date and a time.
    return not re.fullmatch(r"\d\d[ .]\d\d[ .]\d\d\s?\d{4}", written) and cpr.is_valid(_digits(written))


def _is_ssn(written: str) -> bool:
    # Nearly any nine digits are valid, so it takes the grouping too.
    return not written.isdecimal() and (ssn.is_valid(_digits(written)) or itin.is_valid(_digits(written)))


def _is_bsn(written: str) -> bool:
    return len(_digits(written)) == 9 and not written.endswith("000") and bsn.is_valid(_digits(written))


_KINDS = (
    _kind(
        "card",
        rf"\d{{12,19}}|\d{{4}}{_GAP}\d{{6}}{_GAP}\d{{4,5}}|\d{{4}}(?:\s?{_GAP}\s?\d{{4}}){{3}}(?:{_GAP}\d{{3}}(?![\d/]))?"
        rf"|\d{{4}}(?:{_GAP}\d{{4}}){{2}}(?:{_GAP}\d{{1,3}})?",
        r"(?:credit|debit|master)?_?cards?(?![a-z])|cardn|cc(?![a-z])|visa|amex|maestro|\w*(?:karten?|kort|kaart)",
        _is_card,
    ),
    _kind("cpr", rf"\d\d([ .]?)\d\d\1\d\d(?: ?{_DASH} ?|[ \u00a0]?)\d{{4}}", r"cpr", _is_cpr),
    _kind(
        "id",
        r"(?:19|20)?\d{6}[-+ ]?\d{4}",
        r"person-?n(?:umme)?r|samordningsn|pnr",
        lambda written: personnummer.is_valid(written.replace(" ", "-")),
    ),
    _kind("id", r"\d{6}[ -]?\d{5}", r"f(?:ø|oe?)dselsn|fnr|d-nummer|person-?n(?:umme)?r", fodselsnummer.is_valid),
    _kind("id", r"\d{11}|(?<!\d )\d\d \d{3} \d{3} \d{3}", r"steuer|id-?nr|identifikationsn|tax.id", idnr.is_valid),
    _kind("ssn", rf"\d{{3}}({_DASH}| |)\d\d\1\d{{4}}", r"ssn|itin(?![a-z])|social.?security", _is_ssn),
    _kind("id", r"\d{8,9}|\d{4}[. ]\d\d[. ]\d{3}|(?<!\d )\d{3}[. ]\d{3}[. ]\d{3}", r"bsn|burgerservice|sofi", _is_bsn),
    # Grouped like an American phone number, which is masked too.
    _kind("id", r"\d{3}[ -]?\d{3}[ -]?\d{4}", r"nhs", lambda written: " " in written and nhs.is_valid(written)),
)
_WITH_LETTERS = (
    _kind("id", r"\d{6}[-+A]\d{3}[\dA-Y]", r"hetu|henkilötunnus", hetu.is_valid),
    # British national insurance, German pension insurance, and the German and Dutch identity card and passport.
    _kind(
        "id",
        r"(?i:\b[a-z]{2} ?\d\d ?\d\d ?\d\d ?[a-d]\b)",
        r"national insurance|nino|ni(?![a-z])",
        lambda written: not re.match(r"(?i)[dfiuv]|.[dfiouv]", written) and (written.isupper() or written.isalnum()),
    ),
    _kind("id", r"\d\d ?[0-3]\d[01]\d{3} ?[A-Z] ?\d\d ?\d", r"versicherungsn|sv-?n", lambda _: True),
    _kind(
        "id", r"\b(?=[A-Z\d]{0,8}\d)[A-Z\d]{9,10}\b", r"\w*ausweis|reisepass|passport|paspoort|passn", lambda _: False
    ),
)


def text_before(text: str, start: int) -> str:
    return text[max(0, start - _LOOK_BACK) : start]


def is_something_else(before: str, text: str, end: int) -> bool:
    """Whether the words around a number call it an order's, an amount or the like."""
    return bool(_OTHER_LABEL.search(before) or AMOUNT_END.match(text, end) or before.rstrip().endswith(("€", "$", "£")))


def has_long_number(text: str) -> bool:
    """Seven digits close together. Most texts have none, and are spared the search for each kind."""
    return bool(_LONG_NUMBER.search(text))


def without_identifiers(text: str) -> str:
    if _LETTERS_AND_DIGITS.search(text):
        text = _without_ibans(text)
        for kind in _WITH_LETTERS:
            text = kind.form.sub(kind.masked, text)
    for kind in _KINDS if has_long_number(text) else ():
        text = kind.form.sub(kind.masked, text)
    return text


def without_addresses(text: str) -> str:
    if "::" in text or text.count(":") >= 7:
        text = _IPV6.sub(_masked_address, text)
    return _IPV4.sub(_masked_address, text) if text.count(".") >= 3 else text


def _masked_address(found: re.Match[str]) -> str:
    # A colon at either end belongs to the sentence.
    written = re.sub(r"^:(?!:)|(?<!:):$", "", found[0])
    try:
        ipaddress.ip_address(written if ":" in written else re.sub(r"\b0+(?=\d)", "", written))
    except ValueError:
        return found[0]
    # `a[1::2]` and `std::abc` are code, and 1.200.000.000 is an amount.
    is_other = len(written) < 7 or not re.search(r"\d", written) or re.fullmatch(r"\d+(\.\d{3}){2}\.000", written)
    is_other = is_other or _VERSION.search(text_before(found.string, found.start()))
    return found[0] if is_other else found[0].replace(written, "[ip]")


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
    if not (15 <= len(number) <= 34 and len(_digits(number)) >= 6):
        return False
    # A mistyped IBAN is as personal as a right one. Lower case or a gap may be prose, so there the check digits count.
    if re.match(r"[A-Z]{2}\d\d", written):
        number = number[:2] + iban.calc_check_digits(number) + number[4:]
    return iban.is_valid(number, check_country=False)
