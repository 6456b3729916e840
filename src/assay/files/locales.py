"""What a locale settles: the decimal mark, and whether the day comes before the month."""

from functools import cache
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from babel import Locale

Notation = Literal["point", "comma"]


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


def _parse(locale: str) -> "Locale":
    from babel import Locale, UnknownLocaleError

    try:
        return Locale.parse(locale.strip().replace("-", "_"))
    except (UnknownLocaleError, ValueError):
        raise ValueError(f'"{locale}" is no known locale. Use one such as en, en-GB, de or da') from None
