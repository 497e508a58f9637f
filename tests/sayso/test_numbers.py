from decimal import Decimal

import pytest
from django import forms

from people.forms import CountField
from sayso.exceptions import Invalid
from sayso.numbers import read_count, read_number

READ = {
    "1200.5": ["1,200.50", "1.200,50", " 1\u202f200,5 ", "1'200.50", "1’200.50", "$1,200.50", "1.200,50\xa0€"],
    "45.5": [
        "$45.50",
        "45.50 €",
        "45,50€",
        "€ 45,50",
        "USD 45.50",
        "45.50 usd",
        "$45.50 USD",
        "４５．５",
        "\u200e45.5",
    ],
    "1000": ["$1,000", "£1,000", "€1,000", "1.000 €", "1 000", "1000.", "+1000"],
    "-5": ["-5", "−5", "-$5", "$-5", "- 5 €"],
    "0.125": ["0.125", "0,125", ".125", "$0.125"],
    "1200000": ["1,200,000", "1.200.000", "₹12,00,000"],
    "1.2": ["1.2000", "1,2"],
    "12345678901234567890123456789012.34": ["12,345,678,901,234,567,890,123,456,789,012.34"],
}


@pytest.mark.parametrize(("typed", "number"), [(typed, number) for number, all in READ.items() for typed in all])
def test_a_number_with_one_reading_is_read(typed, number):
    assert read_number(typed) == Decimal(number)


@pytest.mark.parametrize("typed", ["1,200", "1.200", "$1.200", "1,200 €", "€1.200", "R$ 1,200"])
def test_a_number_with_two_readings_is_refused_with_both(typed):
    with pytest.raises(Invalid, match=r"can mean 1200 or 1\.2\. Write 1200, or 1\.2\."):
        read_number(typed)


@pytest.mark.parametrize(
    "typed", ["", "12,34,56", "1,2.3", "1e3", "NaN", "-", "--5", "-$-5", "5k", "50¢", "5%", "10²", "4 5", "9" * 100]
)
def test_what_is_no_number_is_refused_with_an_example(typed):
    with pytest.raises(Invalid, match="Write it in digits, like 1200"):
        read_number(typed)


@pytest.mark.parametrize("typed", ["1,000", "1.000", "1 000", "1000.0", "1,000.00"])
def test_a_count_has_no_decimals_to_mistake_its_thousands_for(typed):
    assert read_count(typed) == 1000


@pytest.mark.parametrize(("typed", "said"), [("2.5", "“2.5” is not a whole number"), ("$5", "“$5” has a currency")])
def test_a_count_is_refused_by_name_and_in_the_words_typed(typed, said):
    with pytest.raises(Invalid) as refusal:
        read_count(typed, what="Steps")
    assert str(refusal.value).startswith(f"Steps: {said}")


def test_a_field_in_dollars_reads_a_comma_as_dollars_are_written():
    assert read_number("1,000", currency="USD") == 1000


@pytest.mark.parametrize(("typed", "currency"), [("45 €", "USD"), ("45 CAD", "USD"), ("$45", "EUR"), ("$45 €", None)])
def test_an_amount_in_another_currency_is_not_taken_at_par(typed, currency):
    with pytest.raises(Invalid, match=r"is in|two currencies"):
        read_number(typed, currency=currency)


def test_a_form_s_count_field_reads_and_refuses_in_the_same_way():
    class Form(forms.Form):
        days = CountField(required=False)

    forms_sent = [Form({"days": typed}) for typed in ("1,000", " ", "2.5")]
    assert [form.errors.get("days") or form.cleaned_data["days"] for form in forms_sent] == [
        1000,
        None,
        ["“2.5” is not a whole number. Write it with no decimals."],
    ]
    assert 'type="text"' in str(Form()["days"])


@pytest.mark.parametrize(
    ("typed", "offered"), [("1,000", "1"), ("1,250", "1.25"), ("10.000", "10"), ("1,234", "1.2340")]
)
def test_the_smaller_reading_is_offered_in_its_shortest_clear_spelling(typed, offered):
    with pytest.raises(Invalid) as refusal:
        read_number(typed)
    assert str(refusal.value).endswith(f", or {offered}.")
    assert read_number(offered) == Decimal(offered)
