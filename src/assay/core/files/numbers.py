"""Numbers as people and models write them, and what a locale settles."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING, Literal, NamedTuple
from unicodedata import normalize

if TYPE_CHECKING:
    from babel import Locale

Notation = Literal["point", "comma"]

CONTEXT = 40

# Scripts that put spaces between words. In Chinese, a sign or digit follows a letter directly.
_LETTER = "A-Za-zÀ-ÖØ-öø-ɏͰ-ӿ"
_GROUP_MARK = "['’ \u00a0\u202f\u2009]"
_CURRENCY = r"(?:[A-Z]{0,2}\\?[$€£¥₹]|EUR|USD|GBP|CHF|DKK|SEK|NOK|[Kk]r\.?)"
# The hyphen in 3€-5€ is no minus.
_NOT_AFTER_PRICE = r"(?<!\d[$€£])(?<!\d\s€)"
_DIGITS = rf"(?:(?!0)\d{{1,3}}(?:{_GROUP_MARK}\d{{3}}(?!\d))++|\d++)(?:[.,]\d++)*+"
_TOKEN = re.compile(
    rf"""
      \d{{4}}-\d\d-\d\d(?!\d) | \d\d?-\d\d?-\d{{4}}(?!\d) | \d++(?::\d++)++(?:[.,]\d++)?  # dates and times
    | \d*+\^\{{?-?\d++ | \d++[²³](?!\w)                                              # powers, as in m^2
    | (?<=[{_LETTER})])/\d++ | {_DIGITS}/[-−]\d++                                    # x/4, #DIV/0!, 3/-4
    | (?:(?:(?<![\d{_LETTER})\]%°-]){_NOT_AFTER_PRICE}(?P<minus>[-–])|(?P<true_minus>−))(?:{_CURRENCY}\s?)?
        | {_CURRENCY}(?:{_NOT_AFTER_PRICE}(?P<inner_minus>-))? | (?<=\d)x
        | (?P<word>(?<![{_LETTER}])[{_LETTER}]++(?=\d)))??
      (?P<number>
          \d{{1,2}}\ \d/\d{{1,2}}(?![\d/]|[.,]\d)
        | (?:{_DIGITS}|(?<![\d{_LETTER}.)\]])\.\d++)(?:[eE][-+−]?\d{{1,3}}(?!\w))?(?:\ ?/\ ?{_DIGITS})*+
      )
    """,
    re.VERBOSE,
)
_TWO_READINGS = re.compile(r"(?!0)\d{1,3}[.,]\d{3}")
_ONE_READING: dict[Notation | None, re.Pattern[str]] = {
    None: re.compile(rf"\d++(?:{_GROUP_MARK}\d{{3}})*+"),
    "point": re.compile(
        rf"\d*+(?:{_GROUP_MARK}\d{{3}})*+\.\d++|(?!0)(?:\d{{1,3}}(?:,\d{{3}})++|\d\d?(?:,\d\d)+,\d{{3}})(?:\.\d++)?"
    ),
    "comma": re.compile(rf"\d++(?:{_GROUP_MARK}\d{{3}})*+,\d++|(?!0)\d{{1,3}}(?:\.\d{{3}})++(?:,\d++)?"),
}

_SOURCE = r"(?:\^[\w-]++|\d{1,4}(?:[-–]\d{1,4})?|[^\W\d][\w.#/:-]*+(?:(?<!:) \d++)?)"
_CITATION = re.compile(
    rf"\[(?i:(?:sources?|quellen?|kilder?|doc|ref): ?)?{_SOURCE}(?:[,;] ?{_SOURCE})*+\]|【[^【】]*+】|https?://\S++"
)
# By the word that a token carries: the factor, and how it is written after a number.
_SCALES = {
    " dozen": (12, r" dozens?"),
    " hundred": (100, r" hundred"),
    " thousand": (10**3, r"[kK]| (?i:thousand|tausend|tusinde?|tsd)"),
    " lakh": (10**5, r" lakhs?"),
    " million": (10**6, r"MM?|mn| ?(?i:million(?:s|en|er)?|mio)"),
    " crore": (10**7, r" crores?"),
    # The German and Danish Billion is a thousand times the English one.
    " billion": (10**9, r"B| ?(?:billions?|bn|(?i:milliard(?:en?|er)?|mrd|mia))"),
    " trillion": (10**12, r"T| ?(?:(?i:trillions?)|tn|[Bb]illione[nr])"),
}
_SCALE = re.compile("(?:" + "|".join(f"({words})" for _, words in _SCALES.values()) + r")\b")
_EAST_ASIAN_SCALES = {
    "百": 2,
    "백": 2,
    "千": 3,
    "천": 3,
    "万": 4,
    "萬": 4,
    "만": 4,
    "亿": 8,
    "億": 8,
    "억": 8,
    "兆": 12,
    "조": 12,
}
_EAST_ASIAN = re.compile(
    rf"(?<![\d.,])(?:\d[\d,]{{0,20}}+(?:\.\d++)?[{''.join(_EAST_ASIAN_SCALES)}]++ ?)++(?:\d{{1,4}}+(?![\d.,]\d))?"
)
_PLAIN_SIGNS = str.maketrans("．，－‐‑‒﹣٫٬⁄", ".,-----.,/")
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺−", "0123456789-+-")
_LATEX_FRACTION = re.compile(
    r"(\d ?)?\\[dtc]?frac\s*+(?:\{\s*+(-?[\d.,]++)\s*+\}|(\d))\s*+(?:\{\s*+([\d.,]++)\s*+\}|(\d))"
)
_POWER_OF_TEN = re.compile(
    r"(?<=\d) ?(?:[×x*·⋅]|\\times|\\cdot) ?10(?:(?:\^|\*\*) ?(?:[{(] ?([-+−]?\d{1,3}) ?[})]|([-+−]?\d{1,3}))"
    r"|([⁻⁺]?[⁰¹²³⁴-⁹]{1,3}))"
)
_SPELT_MINUS = re.compile(r"(?i)(?<![\d)%] )\b(?:minus|negative) (?=[$€£]?\d)|(?<=[={] )- (?=\d)|(?<=[={])- (?=\d)")
# An amount in brackets is a negative one to an accountant, unless it explains the words before it.
_ACCOUNTING = re.compile(
    rf"""(?P<lead>(?:\A|[:=|]|\b(?:is|are|was|were|of))\s*+|(?=[$€£]\())(?P<currency>[$€£]?)\(\s*+
    (?P<amount>{_CURRENCY}\ ?[\d.,]++(?:\ ?(?:[kKMB]|[mb]n?|thousand|[mb]illion))?
    |[\d.,]++\ ?{_CURRENCY}|(?<=[$€£]\()[\d.,]++|\d{{1,3}}(?:,\d{{3}})++(?:\.\d\d)?)
    \s*+\)(?!\ ?[-+*/×^]\ ?[\d$€£(])""",
    re.VERBOSE,
)


# Where a dotted number is a version, a section, a time of day or a date without its year.
_LABEL_BEFORE = re.compile(
    rf"(?:\b(?:version|v|python|release|section|chapter|abschnitt|kapitel|afsnit|stk|nr|kl)\.? ?|§ ?|[{_LETTER}]-)$",
    re.IGNORECASE,
)
_TIME_OR_DATE = re.compile(r"\d\d?\.\d\d ?(?:Uhr|[ap]\.?m)\b|(?:[0-2]?\d|3[01])\.(?:0?[1-9]|1[0-2])\.", re.IGNORECASE)


class Ambiguous(ValueError):
    """A number or date has two readings, and no locale chooses between them."""


@cache
def notation_of(locale: str) -> Notation:
    """The decimal mark of a locale such as `de`, `de-DE` or `da_DK`. Raises ValueError for an unknown one."""
    from babel.numbers import get_decimal_symbol

    return "comma" if get_decimal_symbol(_parse(locale)) == "," else "point"


@cache
def puts_day_first(locale: str) -> bool:
    pattern = _parse(locale).date_formats["short"].pattern
    return bool(pattern.find("d") < pattern.find("M"))


def _parse(locale: str) -> Locale:
    from babel import Locale, UnknownLocaleError

    try:
        return Locale.parse(locale.strip().replace("-", "_"))
    except UnknownLocaleError, ValueError:
        raise ValueError(f'"{locale}" is no known locale. Use one such as en, en-GB, de or da') from None


def find_numbers(text: str) -> list[str]:
    """Each number's sign and digits, for `read_number`. A fraction counts; dates, times and versions don't."""
    return [found.token for found in numbers_in(text)]


class Found(NamedTuple):
    """A number, with the text on each side of its digits and its scale."""

    token: str
    before: str
    after: str


def numbers_in(text: str) -> Iterator[Found]:
    for token, match in _tokens(text):
        scale, start = _SCALE.match(match.string, match.end()), match.start("number")
        word = list(_SCALES)[scale.lastindex - 1] if scale and scale.lastindex else ""
        end = scale.end() if scale else match.end()
        # Each number of a list such as 1,2,3 has its neighbours before it.
        start = start if token.removeprefix("-") == match["number"] else match.end() - len(token)
        yield Found(token + word, match.string[max(0, start - CONTEXT) : start], match.string[end : end + CONTEXT])


def without_citations(text: str) -> str:
    return _CITATION.sub(" ; ", text) if "[" in text or "【" in text or "://" in text else text


def with_minus_signs(text: str) -> str:
    """`($500)` as `-$500`."""
    return _ACCOUNTING.sub(r"\g<lead>-\g<currency>\g<amount>", text) if "(" in text else text


def read_number(value: str | int | float, notation: Notation | None) -> Decimal:
    """The one number in a value. Only forms with two readings, such as `1.500`, depend on the notation."""
    if not isinstance(value, str):
        if isinstance(value, bool) or not (number := Decimal(str(value))).is_finite():
            raise ValueError(f"{value} is not a number")
        return number
    tokens = find_numbers(value)
    if len(tokens) != 1:
        raise ValueError(f'"{value[:60]}" {"holds several numbers" if tokens else "is not a number"}')
    number = _unsigned(tokens[0].removeprefix("-"), notation)
    return number.copy_negate() if number and tokens[0].startswith("-") else number


def settle_notation(texts: Iterable[str]) -> Notation | None:
    """The notation that the numbers with one reading agree on. None if there are none, or they disagree."""
    seen: set[Notation | None] = set()
    for text in texts:
        for token, match in _tokens(without_citations(text)):
            digits, start = token.removeprefix("-"), match.start("number")
            if (
                len(digits) == match.end("number") - start
                and not _TWO_READINGS.fullmatch(digits)
                and (notations := [each for each in _notations(digits) if each])
                and not _LABEL_BEFORE.search(match.string, max(0, start - 12), start)
                and not _TIME_OR_DATE.match(match.string, start)
            ):
                seen.update(notations)
    return seen.pop() if len(seen) == 1 else None


def _tokens(text: str) -> Iterator[tuple[str, re.Match[str]]]:
    for match in _TOKEN.finditer(_without_typesetting(text)):
        # Digits at the end of a word, as in CO2 or v1.2, are part of that word.
        if not (number := match["number"]) or match["word"]:
            continue
        sign = "-" if match["minus"] or match["true_minus"] or match["inner_minus"] else ""
        # Commas that are neither groups nor a decimal mark make a list: 1,2,3.
        for part in [number] if "/" in number or _is_number(number) else number.split(","):
            if _is_number(part):
                yield sign + part, match
            sign = ""


def _without_typesetting(text: str) -> str:
    if not text.isascii():
        text = re.sub(r"(?<=\d)，(?!\d{3}(?!\d))", "; ", text).translate(_PLAIN_SIGNS)
        text = re.sub(r"(\d ?)?([¼-¾⅐-⅞])", lambda m: _fraction(m[1], normalize("NFKC", m[2]).replace("⁄", "/")), text)
        text = _EAST_ASIAN.sub(_east_asian, text)
    if "\\" in text or "{" in text:
        text = text.replace("{,}", ",").replace("\\!", "").replace("\\,", "\u202f").replace("\\%", "%")
        text = _LATEX_FRACTION.sub(lambda m: _fraction(m[1], f"{m[2] or m[3]}/{m[4] or m[5]}"), text)
    if "10" in text:
        text = _POWER_OF_TEN.sub(lambda m: "e" + m[m.lastindex or 0].translate(_SUPERSCRIPTS), text)
    text = with_minus_signs(text)
    if text.endswith("-") and re.fullmatch(r"[\d.,]*\d-", text):
        return f"-{text[:-1]}"
    return _SPELT_MINUS.sub("-", text) if "- " in text or "inus " in text or "egative " in text else text


def _east_asian(number: re.Match[str]) -> str:
    """1万5000 as 15000. A larger scale multiplies the smaller ones before it."""
    total = group = Decimal(0)
    for digits, scale in re.findall(r"([\d.]*+)(\D?)", number[0].replace(",", "").replace(" ", "")):
        power = _EAST_ASIAN_SCALES.get(scale, 0)
        if power < 4:
            group += Decimal(digits or 0).scaleb(power)
        else:
            total, group = total + (group + Decimal(digits or 0)).scaleb(power), Decimal(0)
    return f"{total + group:f}" + " " * number[0].endswith(" ")


def _fraction(whole: str | None, fraction: str) -> str:
    return f"{whole.strip()} {fraction}" if whole else fraction


def _notations(digits: str) -> list[Notation | None]:
    """The notations in which the digits are well formed; [None] for those without a point or comma."""
    return [notation for notation, form in _ONE_READING.items() if form.fullmatch(digits)]


def _is_number(token: str) -> bool:
    try:
        _unsigned(token, "point")
    except ValueError:
        return False
    return True


def _unsigned(token: str, notation: Notation | None) -> Decimal:
    if token.isdecimal():
        return Decimal(token)
    for scale, (factor, _) in _SCALES.items():
        if token.endswith(scale):
            return _unsigned(token.removesuffix(scale), notation) * factor
    if token.count("/") == 1:
        above, below = (part.strip() for part in token.split("/"))
        whole, above = above.split() if re.fullmatch(r"\d+ \d", above) else ("0", above)
        try:
            return Decimal(whole) + _unsigned(above, notation) / _unsigned(below, notation)
        except ArithmeticError:
            raise ValueError(f'"{token}" is not a number') from None
    digits, _, exponent = token.lower().replace("−", "-").partition("e")
    notations = _notations(digits)
    if not notations or "/" in exponent:
        raise ValueError(f'"{token}" is not a number')
    if len(notations) == 1:
        notation = notations[0]
    elif exponent:
        notation = "comma" if "," in digits else "point"
    elif notation is None:
        raise Ambiguous(f'"{token}" can be a decimal or a number in the thousands. Set locale, such as en or de')
    mark = "," if notation == "comma" else "."
    return Decimal(re.sub(rf"[^\d{mark}]", "", digits).replace(",", ".") + f"e{exponent or 0}")
