import unicodedata

import pytest

from runs.search import words

ADDRESS = "Write to <Bob.Smith+x@Example.com>, please."


def finds(query, text):
    held, wanted = set(words.terms(text)), words.wanted(query)
    return bool(wanted) and all(any(held.issuperset(spelling) for spelling in word) for word in wanted)


@pytest.mark.parametrize(
    ("text", "queries"),
    [
        ("Two batteries, refunded", ["battery", "Refunds", "two BATTERY"]),
        ("Chloé Martin", ["chloe", unicodedata.normalize("NFD", "CHLOÉ"), '"Martin, Chloé"']),
        ("Søren in Łódź, Straße 5", ["soren lodz", "strasse", "STRAẞE"]),
        ("Σοφία, İpek, Nguyễn, राहुल", ["ΣΟΦΙΑ", "ipek", "nguyen", "राहुल"]),
        ("Order ORD-1001.", ["ord-1001", "ORD1001", "1001", "#1001", "1,001", "ord 1001", "ORD\u20111001", "١٠٠١"]),
        ("ORD1001", ["ORD-1001", "1001"]),
        ("Order ORD-2026-00417.", ["ORD202600417", "ord-2026-00417", "ORD/2026/00417", "00417"]),
        ("ORD202600417", ["ORD-2026-00417"]),
        ("ORD-2026-00417-2", ["ORD-2026-00417"]),
        ("To GB29 NWBK 6016 1331 9268 19 by noon", ["GB29NWBK60161331926819", "gb29 nwbk 6016 1331 9268 19"]),
        ("DE89370400440532013000", ["DE89 3704 0044 0532 0130 00"]),
        ("#1001", ["1001", "\uff11\uff10\uff10\uff11"]),
        ("$1,001.00 or 12.50", ["1001", "1,001", "1001.0", "12.5", "12.50"]),
        ("101,102,103", ["102"]),
        (ADDRESS, ["bob.smith+x@example.com", "BOB.SMITH@example.com", "smith", "Bob Smith", "@example.com"]),
        (ADDRESS, ["<bob.smith+x@example.com>,", "bob.smith", "Mailto:bob.smith@example.com"]),
        ("Call +1 (415) 555-0132 2 times", ["4155550132", "415-555-0132", "415.555.0132", "555 0132", "+14155550132"]),
        ("4155550132", ["(415) 555-0132", "+1 415 555 0132", "tel:+14155550132"]),
        ("020 7946 0958", ["+44 20 7946 0958", "+44 (0)20 7946 0958", "02079460958", "0044 2079460958"]),
        ("06.12.00.56.70", ["+33 6 12 00 56 70", "06.12.00.56.70"]),
        ("1002 was sent with 1001 on 2026-03-31 14:00", ["1001 1002", "2026-03-31"]),
        ("请给王小明退款订单1001", ["王小明", "王", "退款 1001"]),
        ("山田太郎さんのデータ", ["山田", "データ", "ﾃﾞｰﾀ"]),
        ("김민수에게 환불", ["김민수"]),
        ("9f1c2ab4-77e0-4c1d-abc1-000123456789", ["9F1C2AB4-77E0-4C1D-ABC1-000123456789", "9f1c2ab4"]),
    ],
)
def test_a_text_is_found_as_people_type_it(text, queries):
    assert [query for query in queries if not finds(query, text)] == []
    assert not finds(f"{queries[0]} missing", text)


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("a17s", "a17"),
        ("10011", "1001"),
        ("ORD-2026-00418", "ORD-2026-00417"),
        ("DE89 3704 0044 0532 0130 01", "DE89370400440532013000"),
        ("ORD-2002 for 1001", "ORD-1001"),
        ("bob@example.org and ann@example.com", "bob@example.com"),
        (ADDRESS, "smith@example.com"),
        (ADDRESS, "bob.smith+y@example.com"),
        ("20000000001", "10000000001"),
        ("+1 415 555 0133", "415 555 0132"),
        ("小王很明白", "王小明"),
        ("••••••", "••••••"),
    ],
)
def test_what_is_only_alike_is_not_found(text, query):
    assert not finds(query, text)
