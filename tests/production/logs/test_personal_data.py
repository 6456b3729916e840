import json
from collections import Counter

import phonenumbers
import pytest
from hypothesis import given
from hypothesis import strategies as st

from assay.production.logs.personal_data import mask_personal, mask_within


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Write to Anna.Berg+shop@mail.example.dk.", "Write to [email]."),
        ("<jørgen@bæk.example>, o'brien@example.ie", "<[email]>, [email]"),
        ("?user=anna%40example.com&x=1", "?user=[email]&x=1"),
        ("IBAN DE89 3704 0044 0532 0130 00 and 12 more", "IBAN [iban] and 12 more"),
        ("dk5000400440116243 or GB29NWBK60161331926819.", "[iban] or [iban]."),
        ("mistyped: DE88 3704 0044 0532 0130 00", "mistyped: [iban]"),
        ("I am 010190-1234, she is 3112991235.", "I am [cpr], she is [cpr]."),
        ("CPR-nr. 320190 1234", "CPR-nr. [cpr]"),
        ("Ring på 20123456 efter kl. 16", "Ring på [phone] efter kl. 16"),
        ("Try 20 12 34 56 or +45 2012 3456 2 times", "Try [phone] or [phone] 2 times"),
        ("+4520123456, 0045 20123456, (+45) 20 12 34 56", "[phone], [phone], [phone]"),
        ("Büro: 030 / 1234567, +49 (0)30 1234567, 0171-2345678", "Büro: [phone], [phone], [phone]"),
        ("(415) 555-2671 or 415-555-2671 (020 7946 0958)", "[phone] or [phone] ([phone])"),
        ("On 2026-03-01 20 12 34 56 rang", "On 2026-03-01 [phone] rang"),
        ("+45 12 34 56 78", "[phone]"),
        ("4111 1111 1111 1111, 4111-1111-1111-1112 and 378282246310005.", "[card], [card] and [card]."),
        ("Order 5555 5555 5555 4444 exp 12/27", "Order [card] exp 12/27"),
        ("Kortnummer: 630427373399", "Kortnummer: [card]"),
        ("From 192.168.100.200:8080 and [2001:db8::8a2e:370:7334]:443", "From [ip]:8080 and [[ip]]:443"),
        ("US 536-90-4399, SSN 536904399", "US [ssn], SSN [ssn]"),
        ("UK AB 12 34 56 C, NHS number 943 476 5919", "UK [id], NHS number [id]"),
        ("SE 19811218-9876, 811218-9876 and 880320-0016", "SE [id], [id] and [id]"),
        ("NO 15108695088 or 151086 95088", "NO [id] or [id]"),
        ("DE 36 574 261 809, 65 170839 J 003, Ausweis T22000129", "DE [id], [id], Ausweis [id]"),
        ("NL 111222333 or 1112.22.333, FI 131052-308T", "NL [id] or [id], FI [id]"),
        ("key sk-proj-abcDEF1234567890abcdEFGH12 ok", "key [secret] ok"),
        ("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjM0NSJ9.c2lnbmF0dXJlMTIz", "[secret]"),
        ("Cookie: sid=abc; theme=dark\nmy password: hunter2222", "Cookie: [secret]\nmy password: [secret]"),
        (r'got {"to": "a\nDE89370400440532013000\t4111111111111111"', r'got {"to": "a\n[iban]\t[card]"'),
        (
            r'got {"api_key": "only-letters", "by": "j\u00f8rgen\u0040example.dk',
            'got {"api_key": "[secret]", "by": "[email]',
        ),
        ("password: Xk9&mQ2;vL77 or my password is Hunter2!x ok", "password: [secret] or my password is [secret] ok"),
        ("Refund to 4111111111111111 EUR 50, anna&#64;example.com", "Refund to [card] EUR 50, [email]"),
        ("Order 48213377, phone 20123456", "Order 48213377, phone [phone]"),
    ],
)
def test_personal_data_is_masked(text, masked):
    assert mask_personal(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        "1.234.567,89 kr., $12,345,678.90, 20 123 456 kr, 25000000 EUR and +1250000.50",
        "2026-03-01 14:30:00, 01.03.2026, 01/03/2026 10.15, 01.02.26 1430, 2026-03-01T14:30:00+0100, 2019 2020",
        "Order 48213377, order no. 0101901234, invoice 010190-1234, #0101901234",
        "ORD-2026-000123, Bestellung 030 1234567",
        "Tracking 00340434161094042557, 1Z999AA10123456784, ISBN 978-3-16-148410-0, 48213377",
        "version 10.2.3, version 10.2.3.4, Chrome/120.0.0.0, a[1::2], std::abs",
        "1.200.000.000, 3.14159265358, 10 20 30 40 50 60 70, 3 @ 4.50, 1772375400",
        "We called on 01.03.2026 about order 48213377 and 1.500.000 kr",
        "My password is wrong. Basic authentication/authorization, logo@2x.png, git@github.com:a/b.git",
        "550e8400-e29b-41d4-a716-446655440000",
    ],
)
def test_other_numbers_stay(text):
    assert mask_personal(text) == text


def test_a_key_says_what_its_digits_are():
    logged = {"phone": 20123456, "order_id": "0101901234", "to": [{"anna@example.dk": "010190-1234"}], "sum": 20123456}
    assert mask_within(logged) == logged | {"phone": "[phone]", "to": [{"[email]": "[cpr]"}]}


def test_every_country_s_mobile_number_is_masked():
    for region in phonenumbers.SUPPORTED_REGIONS:
        if number := phonenumbers.example_number_for_type(region, phonenumbers.PhoneNumberType.MOBILE):
            for form in (phonenumbers.PhoneNumberFormat.E164, phonenumbers.PhoneNumberFormat.INTERNATIONAL):
                assert mask_personal(f"It is {phonenumbers.format_number(number, form)}.") == "It is [phone]."


@given(st.datetimes(), st.decimals(0, 10**10, places=2))
def test_dates_and_amounts_are_never_masked(moment, amount):
    moment = moment.replace(year=2000 + moment.year % 25 * 4)
    text = f"On {moment:%d.%m.%Y} ({moment:%Y-%m-%d %H:%M}, {moment:%m/%d/%Y}) we paid {amount:,} or {amount}."
    assert mask_personal(text) == text


def test_all_that_stands_under_a_secret_s_name_is_masked():
    logged = {"Authorization": "opaque", "api_key": 12345678, "cookies": {"sid": "x"}, "max_tokens": 5, "key": "colour"}
    masked = dict.fromkeys(("Authorization", "api_key", "cookies"), "[secret]")
    assert mask_within({"request": logged}) == {"request": logged | masked}
    assert json.loads(mask_within(json.dumps(logged))) == logged | masked
    headers = [["cookie", "a"], {"name": "X-Api-Key", "value": "b"}, ["accept", "c"]]
    assert mask_within(headers) == [["cookie", "[secret]"], {"name": "X-Api-Key", "value": "[secret]"}, ["accept", "c"]]


def test_public_personal_data_is_masked(reference_data):
    found, masked = Counter(), Counter()
    for line in (reference_data / "personal-data/texts.jsonl").read_text().splitlines():
        row = json.loads(line)
        for span in row["spans"]:
            found[span["type"]] += 1
            masked[span["type"]] += span["value"] not in mask_personal(row["text"])
    for kind in ("CREDIT_CARD", "EMAIL_ADDRESS", "IBAN_CODE", "IP_ADDRESS", "US_SSN"):
        assert masked[kind] == found[kind] > 0, kind
    assert masked["PHONE_NUMBER"] >= 0.9 * found["PHONE_NUMBER"]


@pytest.mark.parametrize("name", ["gsm8k/test", "xquad/passages.de", "xquad/passages.en", "xquad/questions.en"])
def test_ordinary_text_is_left_alone(reference_data, name):
    rows = list(map(json.loads, (reference_data / f"{name}.jsonl").read_text().splitlines()))
    assert sum(mask_within(row) != row for row in rows) <= len(rows) / 100
