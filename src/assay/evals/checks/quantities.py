"""The one number that a text gives as its answer, with its unit. A piece of an expression or a range is none."""

import re
from dataclasses import dataclass

from assay.core.files.numbers import Found, numbers_in, with_minus_signs, without_citations
from assay.evals.checks.reading import (
    LONGEST_ANSWER,
    UNDECIDED,
    final_answer,
    lazily_compiled,
    standing,
    without_latex_text,
)

# Each line is one unit. Units are told apart, and never converted.
_UNITS = {
    name: names.split()[0]
    for names in """\
$ usd us$ dollar dollars
€ eur euro euros
£ gbp
¥ jpy cny yen yuan 円 元
₹ inr rupee rupees
chf franc francs franken
dkk
sek
nok
cad c$ ca$
aud a$ au$
cent cents ¢ ct
% percent prozent procent pct
mg milligram milligrams
µg μg mcg microgram micrograms
g gram grams gramm
kg kilo kilos kilogram kilograms kilogramm
tonne tonnes ton tons tonnen
lb lbs
oz ounce ounces
mm millimeter millimeters millimetre millimetres
cm centimeter centimeters centimetre centimetres zentimeter
m meter meters metre metres
km kilometer kilometers kilometre kilometres
inch inches
ft foot feet
yd yard yards
mi mile miles
ml milliliter milliliters millilitre millilitres
l liter liters litre litres
gal gallon gallons
ms millisecond milliseconds
s sec secs second seconds sekunden sekunder
min mins minute minutes minuten minutter
h hr hrs hour hours stunde stunden timer
day days tag tage tagen dag dage
week weeks woche wochen uge uger
month months monat monate monaten måned måneder
year years yr yrs jahr jahre jahren år
km/h kph kmh
mph
m/s
m² m^2 sqm
m³ m^3
cm² cm^2
cm³ cm^3
km² km^2
°c celsius
°f fahrenheit
kb kilobytes
mb megabytes
gb gigabytes
tb terabytes
w watt watts
kw kilowatts
mW milliwatts
MW megawatts
kwh
mg/kg
µg/kg μg/kg mcg/kg
mg/ml
mg/l
mg/dl
g/l""".splitlines()
    for name in names.split()
}
# Each of these may be either of two units.
_AMBIGUOUS = {"kr": {"dkk", "sek", "nok"}, "kroner": {"dkk", "nok"}, "pound": {"£", "lb"}, "pounds": {"£", "lb"}}
_AMBIGUOUS |= {"dollars": {"$", "cad", "aud"}}
_UNIT_BEFORE = lazily_compiled(r"(?i)((?:\b[a-z]{1,2})?\\?[$€£¥₹]|\b(?:eur|usd|gbp|chf|dkk|sek|nok|kr))\.? ?-?$")
_UNIT_AFTER = lazily_compiled(
    r"(?i)[\s~\\-]*+(?:degrees )?(°[cf]|[%$€£¥₹¢円元]|[^\W\d]++(?:/(?:[hs]|kg|[md]?l)\b|\^[23])?)"
)

_OPERATOR = r"(?:[-+*/×÷·±^−]|\\(?:times|cdot|div|pm)|plus|minus|times|x)"
_PIECE_BEFORE = lazily_compiled(
    rf"""(?:[√∛^_±<>≤≥≠] | \\(?:sqrt|pm|[lg]eq?|neq?|[dtc]?frac|binom) | \b(?:sqrt|log|ln|sin|cos|tan|exp) | \}}\s*\{{
        | \b(?:root\ of|(?:more|less|fewer|greater)\ than)
        | (?:[\d)}}π%²³€$£]|\\pi|(?<![\w'])[b-z])\ ?{_OPERATOR} | \d(?:\ \w+|%)?\ (?:or|to|oder|bis|eller|til)
        | (?:\bbetween\ \S+|\d,\ ?\S*\d,?)\ and | \d,(?!\ ) | [(\[{{]\s*-?[\d./]+, | \d,\ [\d.]+,
    )[\s{{(]*-?[$€£]?$""",
    re.VERBOSE,
)
_PIECE_AFTER = lazily_compiled(
    rf"""\ ?(?:[π√]|\\(?:pi|sqrt|[dtc]?frac)|pi\b) | [xyzi]\b | \^(?!\{{?\\circ) | [⁰¹²³⁴-⁹] | \(\S
    | \ ?{_OPERATOR}\ ?(?:[\d(π√]|\\(?:pi|sqrt|[dtc]?frac)|[xyzn]\b) | ,\ ?-?\d[\d.]*+\s*+(?:$|[,)\]])
    | (?:\ \w+|%)?,?\ \(?(?:or|oder|eller)\ (?:maybe\ |perhaps\ |possibly\ )?[$€£]?-?\d | \ (?:to|bis|til
        |and)\ [$€£]?-?\d | \+\.?\s*\Z | \ and\ a\ (?:half|quarter) | \ ?(?:degrees|°[CF]?)\ below\ zero""",
    re.VERBOSE,
)
_BOUND = lazily_compiled(r"(?i)\W*(?:at least|at most|up to)\b")
# Units that make one amount together, as in "2 hours 30 minutes". Neither number alone is that amount.
_COMPOUNDS = {("h", "min"), ("min", "s"), ("day", "h"), ("year", "month"), ("ft", "inch"), ("lb", "oz")}
_COMPOUNDS |= {("$", "cent"), ("€", "cent"), ("m", "cm"), ("kg", "g")}
_NEXT_PART = lazily_compiled(r" ?([^\W\d]+),? (?:and )?\d+ ?([^\W\d]+)")
_PART_BEFORE = lazily_compiled(r"\d ?([^\W\d]+),? (?:and )?$")
_DENIED = lazily_compiled(r"(?i)(?:\b(?:not|rather than|instead of|nicht|ikke)|n't)(?: be)? [$€£]?-?$")
# A power, a time or a ratio is no number here, and the number before it is not the answer either.
_UNREADABLE = lazily_compiled(r"\d[\^²³]|\\sqrt|√")
_STARTS = lazily_compiled(
    r"(?i)(?!1[.)] [^\n]*+\n\s*+2[.)] )(?:[\s$€£¥₹\\\[({\"'~≈=-]|about|around|approx\w*+\.?|roughly"
    r"|exactly|minus|negative|eur|usd|[dt]?frac"
    r"|\w ?=)*+\.?\d"
)
_EXPLANATION = lazily_compiled(
    r"(?i)\.\s|\n|;|,? (?:because|since|as|which|where|given|for|weil|da|fordi)\b|, (?=[^\W\d])(?!or\b)"
    r"| - (?=[^\W\d])"
)
_BOLD_NUMBER = lazily_compiled(r"\*\*([^*\n\d]{0,3}+\d[^*\n:]{0,30}+)\*\*")
_GOES_ON = lazily_compiled(r"[=+*/×-]|\b(?:or|to|and|so|but|then|plus|minus|total|makes|leaves|left|leaving)\b|\.\s+\S")
_ASIDE = lazily_compiled(r"(?<=\s)\((?!or\b)[^()]{0,200}+\)")
_BRACKETED = lazily_compiled(r"\s*+[\[【]++([\d.,-]++)[\]】]++")
_HOW_MANY = lazily_compiled(
    r"(?i)\b(?:how many|wie ?viele|hvor mange) (?:(?:more|fewer|total|business|working|calendar|whole|full) )?(\w+)"
)
_IN_UNIT = lazily_compiled(r"(?i)(?:\b(?:in|into|to|i) (?:degrees )?|\()([^\s?.,;:()]++)(?=[?.,;:)]|\Z)")
_ABOUT_RATES = lazily_compiled(r"(?i)\b(?:how many|wie ?viele|hvor mange) (?:\w+ ){1,2}(?:per|an|a|pro|i|om) ")
_HOW_MUCH_MONEY = lazily_compiled(r"(?is)\A(?=.*[$€£]).*\b(?<!by )how much\b(?! of)")
_ABOUT_SHARES = lazily_compiled(r"(?i)per ?cent|prozent|procent|\bin %|\(%\)|\b(?:rate|share|chance|probability)\b")


@dataclass(frozen=True, slots=True)
class Quantity:
    token: str
    # Empty where it has no unit that is known.
    units: frozenset[str]

    def has_other_unit(self, other: Quantity) -> bool:
        return bool(self.units and other.units and not self.units & other.units)

    def misses_unit_of(self, question: str) -> bool:
        """`18 minutes` doesn't say how many hours, nor `18%` how many eggs."""
        told = question[-LONGEST_ANSWER:]
        sentences = re.split(r"(?<=[.?!])\s+", told.strip())
        asking = " ".join(sentences[next((n for n, each in enumerate(sentences) if "?" in each), -1) :])
        counted = _HOW_MANY.findall(asking)
        names = [*counted, *_IN_UNIT.findall(asking)]
        if (units := frozenset().union(*map(_units_named, names))) and not _ABOUT_RATES.search(asking):
            return not units & self.units and not (self.units == {"%"} and _ABOUT_SHARES.search(told))
        is_amount = counted or _HOW_MUCH_MONEY.search(told)
        return bool(is_amount) and self.units == {"%"} and not _ABOUT_SHARES.search(told)


def given_quantity(text: str) -> Quantity | None:
    """The marked final answer, or else the last number."""
    return _read(text, is_expected=False)


def expected_quantity(text: str) -> Quantity | None:
    """The marked final answer, or else the only number."""
    return _read(text, is_expected=True)


def _read(text: str, *, is_expected: bool) -> Quantity | None:
    if text.isdecimal() and len(text) < LONGEST_ANSWER:
        return Quantity(text, frozenset())
    final = final_answer(standing(text), _STARTS.match, re.compile(r"\d").search)
    said = final.text[:-LONGEST_ANSWER] + with_minus_signs(final.text[-LONGEST_ANSWER:])
    if (final.is_marked or is_expected) and (UNDECIDED.match(said) or _BOUND.match(said)):
        return None
    if bracketed := _BRACKETED.match(said) if final.is_marked else _BRACKETED.fullmatch(said.rstrip(" .!\n")):
        said = bracketed[1]
    if final.is_marked and _STARTS.match(said[:LONGEST_ANSWER]):
        stated = _plain(said[:LONGEST_ANSWER])
        stated = stated if final.is_boxed else _EXPLANATION.split(_ASIDE.sub("", stated), maxsplit=1)[0]
        found = list(numbers_in(re.split(r"=|≈|\\approx", stated)[-1] if final.is_boxed else stated))
        # With a sum in it, what follows "Answer:" is the working.
        if final.is_boxed or not re.search(r"\d.*=", stated):
            is_alone = not final.is_boxed or (len(found) == 1 and not _is_unread(stated, found[0]))
            return _whole(found[0]) if found and is_alone and not _UNREADABLE.match(stated.lstrip("$ "), 0) else None
    elif final.is_boxed:
        found = list(numbers_in(_plain(said)))
        return _whole(found[0]) if len(found) == 1 and not _is_unread(said, found[0]) else None
    # Writers set their result in bold. In the last paragraph, that outranks a number which only follows it.
    if "**" in text and len(bold := _BOLD_NUMBER.findall(text[-LONGEST_ANSWER:].rstrip().rpartition("\n")[2])) == 1:
        shown = standing(bold[0])
        if (start := said.rfind(shown, -LONGEST_ANSWER)) >= 0 and not _GOES_ON.search(said, start + len(shown)):
            said = said[: start + len(shown)] + re.split(r"\d", said[start + len(shown) :], maxsplit=1)[0]
    # Only the end can hold the last number.
    tail = _plain(said if len(said) < 5 * LONGEST_ANSWER else said[-5 * LONGEST_ANSWER :].partition(" ")[2])
    found = list(numbers_in(_ASIDE.sub("", tail))) if "(" in tail and not is_expected else []
    found = [each for each in found or numbers_in(tail) if not _DENIED.search(each.before)]
    if not found or (is_expected and (len(found) > 1 or _is_unread(tail, found[0]))):
        return None
    is_undecided = UNDECIDED.search(re.split(r"\.\s|\n|\bbut\b", tail.rstrip(". \n"))[-1])
    return None if is_undecided or _UNREADABLE.search(found[-1].after) else _whole(found[-1])


def _plain(text: str) -> str:
    return without_citations(without_latex_text(text) if "\\" in text or "$" in text else text)


def _is_unread(text: str, found: Found) -> bool:
    """Whether the number stands in some mathematics that is not read, as in `n^2 + 1` or `5!`."""
    rest = re.sub(
        r"\^\{?\\circ\}?|\\(?:[$%!,; ]|[dtc]?frac|times|cdot|text\w*|approx|left|right)|(?<=[ms])\^\{?[23]|10\^",
        "",
        text,
    )
    return bool(
        re.search(r"[\\^√π∞<>≤≥+]", rest.lstrip("+"))
        or found.after.startswith("!")
        or re.match(r" ?[a-fjnpqr]\b", found.after)
    )


def _whole(found: Found) -> Quantity | None:
    before = found.before.removesuffix("-") if found.token[0] == "-" else found.before
    if _PIECE_BEFORE.search(before) or _PIECE_AFTER.match(found.after):
        return None
    after, earlier, later = _UNIT_AFTER.match(found.after), _PART_BEFORE.search(before), _NEXT_PART.match(found.after)
    pairs = [later.groups() if later else (), (earlier[1], after[1]) if earlier and after else ()]
    if any(tuple(_UNITS.get(name.lower()) for name in pair) in _COMPOUNDS for pair in pairs):
        return None
    written = [unit[1].replace("\\", "") for unit in (after, _UNIT_BEFORE.search(found.before)) if unit]
    return Quantity(found.token, next(filter(None, map(_units_named, written)), frozenset()))


def _units_named(name: str) -> frozenset[str]:
    name = name if name in _UNITS else name.lower()
    return frozenset(_AMBIGUOUS.get(name) or ([_UNITS[name]] if name in _UNITS else ()))
