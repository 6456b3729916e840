from datetime import UTC, date, datetime

import pytest

from assay.core.files.dates import read_date, read_dates
from assay.core.files.numbers import Ambiguous

APRIL_3 = datetime(2026, 4, 3, tzinfo=UTC)


def test_forms_with_one_reading():
    days = ["2026-04-03", "2026/4/3", "3.4.2026", "03.04.26", "3. 4. 2026", "April 3rd, 2026", "3-Apr-26", 46115]
    days += ["Freitag, 3. April 2026", "fredag den 3. april 2026", "Fri, 03 Apr 2026", date(2026, 4, 3)]
    assert {day: read_date(day, None) for day in days} == dict.fromkeys(days, APRIL_3)
    times = ["2026-04-03T16:30:00+02:00", "3.4.2026, 14:30 Uhr", "3. april 2026 kl. 14.30", "Apr 3, 2026 2:30 PM"]
    times += ["2026-04-03 16:30 GMT+2", "2026-04-03 16:30 CEST", "2026-04-03 14:30:00 UTC", 1775226600, 1775226600000]
    assert {each: read_date(each, None) for each in times} == dict.fromkeys(times, APRIL_3.replace(hour=14, minute=30))
    assert [read_date(day, None).month for day in ("3. März 2026", "3. maj 2026", "3. Okt. 2026")] == [3, 5, 10]


def test_the_column_or_the_locale_settles_the_order():
    assert read_date("03/04/2026", "en-GB") == read_date("04/03/2026", "en") == APRIL_3
    assert read_dates(["03/04/2026", "13/04/2026"], None)[0] == APRIL_3
    assert read_dates(["04/03/2026", "04/13/2026"], "de")[0] == APRIL_3
    for column in (["03/04/2026"], ["03/04/2026", "13/04/2026", "04/13/2026"]):
        with pytest.raises(Ambiguous, match="03/04/2026"):
            read_dates(column, None)


@pytest.mark.parametrize("value", ["", "soon", "April 2026", "3 April", 2026, "3 4 2026", "31.2.2026", "14:30", True])
def test_nothing_is_filled_in(value):
    with pytest.raises(ValueError, match="not a date"):
        read_date(value, "de")
