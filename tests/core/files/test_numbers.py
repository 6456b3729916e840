import os
from decimal import Decimal
from pathlib import Path

import pytest
from babel.numbers import format_decimal
from hypothesis import given, settings
from hypothesis import strategies as st

from assay.core.files.numbers import Ambiguous, find_numbers, notation_of, read_number, settle_notation
from assay.core.files.rows import read_rows
from assay.evals.checks.quantities import given_quantity

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def last_number(text):
    return (quantity := given_quantity(text)) and quantity.token


@pytest.mark.parametrize(
    ("text", "number"),
    {
        "25": "25",
        "-5": "-5",
        "1850": "1850",
        "18,50": "18.5",
        "20,5": "20.50",
        "(42)": "42",
        "42!": "42",
        "$2125.": "2125",
        "18,-": "18",
        "−5": "-5",
        "-$5": "-5",
        "$-5": "-5",
        "-EUR 5": "-5",
        "EUR18": "18",
        "答案是-5。": "-5",
        "- 5": "5",
        "COVID-19": "19",
        "it is .5": "0.5",
        "wait...5": "5",
        "0.125": "0.125",
        "1.234,5": "1234.5",
        "1,234,567": "1234567",
        "1,23,456": "123456",
        "1'234.5": "1234.5",
        "1\u202f234,500": "1234.5",
        "1 234 567": "1234567",
        "in 2020 300": "300",
        "5 1000": "1000",
        "1e3": "1000",
        "1.500e-3": "0.0015",
        "１８．５": "18.5",
        "3/4": "0.75",
        "3 / 4": "0.75",
        r"\boxed{\frac{3}{4}}": "0.75",
        "2½": "2.5",
        "1 1/2": "1.5",
        "25 m^2": "25",
        "5 kg CO2": "5",
        "18,50 by 3.4.2026, 2026-04-03 or 03/04/2026 at 12:30 (v1.2)": "18.5",
        "7 [1] [2, 3] [doc-3] [^1] 【4】 [Source 2] [1](https://example.com/9)": "7",
        "[42]": "42",
        "[Answer: 42]": "42",
    }.items(),
)
def test_last_number_needs_no_notation(text, number):
    assert {read_number(last_number(text), notation) for notation in (None, "point", "comma")} == {Decimal(number)}


@pytest.mark.parametrize("text", ["", "none", "See [1].", "#DIV/0!", "x/4", "3/-4", "4/0", "1.2.3", "10^3"])
def test_text_without_a_number(text):
    assert last_number(text) is None


@pytest.mark.parametrize(("text", "last"), {"3-5": "5", "$3-$5": "5", "3€-5€": "5", "1,2,3": "3", "3x4": "4"}.items())
def test_a_range_a_list_or_a_product_is_no_single_number(text, last):
    assert find_numbers(text)[-1] == last and last_number(text) is None


@pytest.mark.parametrize("value", ["N/A", "3-5", True, float("nan")])
def test_a_value_must_be_one_number(value):
    with pytest.raises(ValueError, match="number"):
        read_number(value, "point")


def test_two_readings_need_a_notation():
    assert read_number("2,125", notation_of("en")) == read_number("2.125", notation_of("da_DK")) == 2125
    assert read_number("2,125", notation_of("de-DE")) == read_number(2.125, "comma") == Decimal("2.125")
    with pytest.raises(Ambiguous, match="locale"):
        read_number("1.500", None)
    with pytest.raises(ValueError, match="no known locale"):
        notation_of("german")


def test_only_unambiguous_numbers_settle_the_notation():
    noise = ["1.500", "42", "3.4.2026", "am 3.4. um 14.30 Uhr", "kl. 9.15", "version 3.11", "GPT-4.1", "[1,2]", "1,2,3"]
    assert settle_notation(noise) is None
    assert settle_notation([*noise, "18,50 €"]) == "comma"
    assert settle_notation([*noise, "1,234,567"]) == "point"
    assert settle_notation(["18,50", "0.5"]) is None


@seeded
@given(
    st.integers(-(10**12), 10**12),
    st.integers(0, 5),
    st.sampled_from(["en", "de", "da", "fr", "de_CH", "sv", "en_IN"]),
    st.sampled_from(["{}", "Of 3 items, the total is {}.", "({})", "**{}** [2]", "{} €", "${}!"]),
)
def test_a_number_written_for_a_locale_reads_back(digits, places, locale, sentence):
    number, notation = Decimal(digits).scaleb(-places), notation_of(locale)
    text = sentence.format(format_decimal(number, locale=locale, decimal_quantization=False))
    assert read_number(last_number(text), notation) == number
    assert settle_notation([text]) in (notation, None)
    try:
        assert read_number(last_number(text), None) == number
    except Ambiguous:
        assert read_number(last_number(text), "point") != read_number(last_number(text), "comma")


@seeded
@given(st.text("0011239 ,.-−/'e$[]½:^x\u00a0", max_size=25))
def test_every_token_is_readable(text):
    for token in find_numbers(text):
        assert find_numbers(token) == [token]
        assert read_number(token, "point").is_finite()
        assert read_number(token, "comma").is_finite()


@pytest.mark.skipif("ASSAY_REFERENCE_DATA" not in os.environ, reason="needs the GSM8K model solutions")
def test_gsm8k_verdicts_are_reproduced():
    def value(text):
        token = last_number(text)
        return token and read_number(token, "point")

    path = Path(os.environ["ASSAY_REFERENCE_DATA"], "gsm8k", "example_model_solutions.jsonl")
    rows = [row.cells for row in read_rows(str(path), [])]
    correct = [
        sum(value(row[model]["solution"]) == value(row["ground_truth"]) for row in rows)
        for model in ("6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification")
    ]
    assert correct == [286, 515, 458, 742]
