"""Dates as people, spreadsheets and logs write them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from typing import Any

from dateutil import parser

from assay.core.files.cells import as_text
from assay.core.files.numbers import Ambiguous, puts_day_first

_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])")
_EXCEL_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_ZONE_HOURS = {"CET": 1, "MEZ": 1, "CEST": 2, "MESZ": 2}
_LONGEST_DATE = 100


# By month, the German and Danish names that differ from the English ones.
_OTHER_MONTH_NAMES = {
    1: ("januar", "jänner"),
    2: ("februar",),
    3: ("märz", "maerz", "mär", "mrz", "marts"),
    5: ("mai", "maj"),
    6: ("juni",),
    7: ("juli",),
    10: ("oktober", "okt"),
    12: ("dezember", "dez"),
}


class _Words(parser.parserinfo):
    def jump(self, name: str) -> bool:
        return name.lower() in ("den", "d", "der", "um", "uhr", "kl") or super().jump(name)

    def month(self, name: str) -> int | None:
        others = (number for number, names in _OTHER_MONTH_NAMES.items() if name.lower() in names)
        return super().month(name) or next(others, None)


_PARSER = parser.parser(_Words())
# The date alone says which day it is, and German "Mo" or Danish "man" would only confuse the parser.
_WEEKDAY = re.compile(r"^(?:[^\W\d]+(?:day|tag|dag|woch)|mo|di|mi|do|fr|sa|so|man|tirs?|ons|tors?|fre|lør|søn)\b", re.I)


def read_date(value: Any, locale: str | None) -> datetime:
    """A date, in UTC unless it names a zone. Raises Ambiguous for `03/04/2026` without a locale, else ValueError."""
    return read_dates([value], locale)[0]


def read_dates(values: Iterable[Any], locale: str | None) -> list[datetime]:
    """A column of dates. Those with one reading, such as `13/04/2026`, settle the order of day and month in the rest.

    Where they don't, a date with dots has the day first, and any other follows the locale.
    """
    texts = [value.isoformat() if isinstance(value, date) else " ".join(as_text(value).split()) for value in values]
    orders: dict[str, set[bool]] = {".": set(), "/": set(), "-": set()}
    for text in texts:
        if (match := _DAY_AND_MONTH.search(text)) and (day_first := _own_order(match)) is not None:
            orders[match[2]].add(day_first)
    by_locale = puts_day_first(locale) if locale else None
    settled = {
        mark: seen.pop() if len(seen) == 1 else True if mark == "." and not seen else by_locale
        for mark, seen in orders.items()
    }
    return [_read(text, settled) for text in texts]


def _own_order(match: re.Match[str]) -> bool | None:
    """Whether the day comes first, where only one of the two numbers can be a month."""
    first, second = int(match[1]) > 12, int(match[3]) > 12
    return first if first != second else None


def _read(text: str, settled: dict[str, bool | None]) -> datetime:
    try:
        moment = _parse(text, settled)
    except Ambiguous:
        raise
    except ValueError, ArithmeticError:
        raise ValueError(f'"{text[:60]}" is not a date. Write it as 2026-04-03 or 2026-04-03 14:30') from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _parse(text: str, settled: dict[str, bool | None]) -> datetime:
    if len(text) > _LONGEST_DATE:
        raise ValueError(text)
    if re.fullmatch(r"[2-7]\d{4}(?:[.,]\d+)?", text):
        # Excel's count of days, which shows when a date cell has lost its format.
        return _EXCEL_EPOCH + timedelta(seconds=round(float(text.replace(",", ".")) * 86400))
    if re.fullmatch(r"1\d{9}(?:\d{3}|\.\d+)?", text):
        # Unix time, in seconds or milliseconds.
        return datetime.fromtimestamp(float(text) / (1000 if float(text) > 1e11 else 1), UTC)
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    # A web server's log joins the time to the date: 05/Jan/2027:10:00:00.
    text = re.sub(r"^\[?(\d\d)/([A-Za-z]{3})/(\d{4}):([^\]]*)\]?$", r"\1 \2 \3 \4", text)
    text = _DAY_AND_MONTH.sub(lambda match: _as_iso(match, settled[match[2]]), _WEEKDAY.sub("", text), count=1)
    text = re.sub(r"(?<= )(\d\d?)\.(\d\d)(?:\.(\d\d))?(?= |$)", lambda m: f"{m[1]}:{m[2]}:{m[3] or '00'}", text)
    # dateutil reads GMT+2 as POSIX does: two hours behind.
    text = re.sub(r"(?:GMT|UTC)(?=[+-]\d)", "", text).replace(". ", " ")
    # dateutil fills in what is missing from a default, so two defaults show whether anything was.
    one, other = (
        _PARSER.parse(text, default=default, tzinfos=_zone) for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
    )
    if one != other or not re.search(r"^\W*\d{4}\D|[^\W\d]{3}", text):
        raise ValueError(text)
    return one


def _as_iso(match: re.Match[str], day_first: bool | None) -> str:
    if (own := _own_order(match)) is not None:
        day_first = own
    first, second = int(match[1]), int(match[3])
    if day_first is None and first != second and max(first, second) <= 12:
        raise Ambiguous(
            f'"{match[0]}" can have the day or the month first. Set locale, such as en-US or en-GB, or write YYYY-MM-DD'
        )
    day, month = (first, second) if day_first else (second, first)
    year = int(match[4]) if len(match[4]) == 4 else datetime.strptime(match[4], "%y").year
    return date(year, month, day).isoformat()


def _zone(name: str | None, offset: int | None) -> tzinfo:
    if offset is not None:
        return timezone(timedelta(seconds=offset))
    if name and name not in _ZONE_HOURS:
        raise ValueError(name)
    return timezone(timedelta(hours=_ZONE_HOURS.get(name or "", 0)))
