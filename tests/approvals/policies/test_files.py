from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.policies.files import dump, parse
from approvals.policies.rules import ALLOW_READS, ASK_ANYONE
from approvals.policies.sentences import sentence
from sayso.exceptions import Invalid

EXAMPLE = Path(__file__).with_name("example.yaml").read_text()


def test_export_gives_back_what_was_imported():
    assert dump(parse(EXAMPLE)) == EXAMPLE
    assert parse(dump([])) == ()


def test_awkward_text_survives_an_export():
    rules = parse('- {name: "null", then: deny, tools: "*", when: "args.a == \'x: #\'\\n  || args.b == \'\\u2028\'"}')
    assert parse(dump(rules)) == rules


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", " \t\n"])
def test_files_import_however_they_were_saved(encoding, ending):
    assert parse(("\ufeff" + EXAMPLE.replace("\n", ending)).encode(encoding)) == parse(EXAMPLE)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
def test_an_encoding_that_would_have_to_be_guessed_is_refused(encoding):
    with pytest.raises(Invalid, match="Save the file as UTF-8"):
        parse(EXAMPLE.encode(encoding))


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("then: allow", "Then: Allow"),
        ("timeout: 4h", "timeout: 4 hours"),
        ("timeout: 4h", "timeout: 3 Hours and 60 min"),
        ("24h", "1 day"),
        ("[refund]", "refund"),
        ("[finance]", "Finance"),
        ("quorum: 2", "quorum: '2'"),
        ("self_approval: false", "self-approval: No"),
        ("[{after: 1h, to: [managers]}]", "{after: 1h, to: managers}"),
        ("quorum: 2", "quorum: 2\n    bulk: false"),
        ("policies:\n", "---\n"),
        ("policies:\n", "```yaml\npolicies:\n"),
        ("tools: ", "tools:\xa0"),
        ("\n    ", "\n\xa0\xa0\xa0\xa0"),
    ],
)
def test_files_import_however_they_were_typed(clean, typed):
    assert parse(EXAMPLE.replace(clean, typed)) == parse(EXAMPLE)


@pytest.mark.parametrize(
    ("clean", "typed", "message"),
    [
        ("quorum: 2", "qorum: 2", "line 13: `qorum`.*Did you mean 'quorum'"),
        ("quorum: 2", "quorum: 0", "line 13: `quorum`.*1 to 20"),
        ("quorum: 2", "quorum: 2\n    quorum: 1", "line 14.*twice"),
        ("quorum: 2", "bulk: perhaps", "line 13.*bulk"),
        ("quorum: 2", "allow_tainted: true", "line 13.*no effect with `then: ask`"),
        ("then: allow", "then: allow\n    quorum: 1", "line 6.*no effect with `then: allow`"),
        ("then: allow", "then: deny", "line 6: `limit`.*no effect"),
        ("then: allow", "then: alow", "line 5.*Did you mean 'allow'"),
        ("    then: allow\n", "", "line 2: `then`.*missing"),
        ("large-refunds", "Small-Refunds", "line 8.*also called"),
        ("> 500", ">", "line 10: `when`.*ends too soon"),
        ("args.amount > 500", "", "line 10: `when`.*empty"),
        ("args.amount > 500", "! has(args.amount)", "line 10.*quotes"),
        ("[send_*]", "[]", "line 21.*empty"),
        ("[send_*]", "*", "line 21.*quotes"),
        ("[send_*]", "send_mail send_text", "line 21.*commas"),
        ("[finance]", "[finanse]", "line 12.*Did you mean 'finance'"),
        ("[finance]", "[finance", "line 12.*bracket"),
        ("[managers]", "[bosses]", "line 16: `escalate.to`.*no group 'bosses'"),
        ("    approvers: [finance]\n", "", "line 15.*Any approver may decide already"),
        ("after: 1h", "after: 5h", "line 16.*never be taken"),
        ("timeout: 4h", "timeout: 4", "line 17.*no unit"),
        ("timeout: 4h", "timeout: -4h", "line 17.*like 90s"),
        ("timeout: 4h", "timeout: 1 month", "line 17.*like 90s"),
        ("timeout: 4h", "timeout: 9999d", "line 17.*range"),
        ("on_timeout: cancel", "on_timeout: approve", "line 18.*never approves"),
        ("100.50", "'1,000'", "line 6: `limit.max`.*comma"),
        ("100.50", ".nan", "line 6: `limit.max`"),
        ("    quorum", "\tquorum", "line 13.*tab"),
        ("policies:", "polices:", "line 1.*`policies:`"),
        ("then: deny", "then: deny\n---\npolicies: []", "line 25.*second document"),
        ("café", "caf\0", "line 20.*control character"),
    ],
)
def test_a_mistake_is_refused_with_its_line_and_advice(clean, typed, message):
    with pytest.raises(Invalid, match=f"^rules.yaml, {message}"):
        parse(EXAMPLE.replace(clean, typed), "rules.yaml", groups=["finance", "managers"])


@pytest.mark.parametrize("empty", ["", "\ufeff\n", "# later\n", "policies:\n", "---\n", "{}", "[]"])
def test_an_empty_file_does_not_wipe_the_rules(empty):
    with pytest.raises(Invalid, match=r"policies: \[\]"):
        parse(empty)


def test_aliases_and_merges_work():
    first, second = parse("- &a {name: a, then: ask, quorum: 2}\n- {<<: *a, name: b}")
    assert (first.name, second.name, second.quorum) == ("a", "b", 2)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"#" * 2_000_000, "larger than 1 MB"),
        (b"[" * 5000, "nested"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30)), "aliases"),
        ("&a [*a]", "refers to nothing"),
        (EXAMPLE.encode("cp1252"), "line 20.*UTF-8"),
    ],
    ids=["size", "depth", "aliases", "cycle", "encoding"],
)
def test_what_cannot_be_a_policy_file_is_refused(data, message):
    with pytest.raises(Invalid, match=message):
        parse(data)


@settings(max_examples=300, deadline=None, database=None)
@given(st.integers(0, len(EXAMPLE)), st.integers(0, 9), st.text("{}[]:,-*&!?|>'\"\\ \n\t#%a1.", max_size=4))
def test_a_damaged_file_is_refused_or_read_but_never_crashes(at, cut, put):
    try:
        rules = parse(EXAMPLE[:at] + put + EXAMPLE[at + cut :])
    except Invalid:
        return
    assert parse(dump(rules)) == rules
    assert all(map(sentence, rules))


def test_rules_read_as_sentences():
    assert [sentence(rule) for rule in parse(EXAMPLE)] == [
        "Allow refund when the amount is more than 0 and the amount is at most 20, "
        "up to a total amount of 100.50 per customer in 24 hours.",
        "Ask 2 people in finance about refund when the amount is more than 500. The requester may not decide. "
        "Only amount may be edited. After 1 hour, managers may decide too. "
        "With no answer in 4 hours, the run is cancelled.",
        "Deny anything named like send_* by support when the “to” field does not end with “@example.com”.",
    ]
    assert "only reads" in sentence(ALLOW_READS)
    assert "any approver" in sentence(ASK_ANYONE)


@pytest.mark.parametrize(
    ("when", "words"),
    [
        (
            "!(args.a > 1 && (args.b || tool.reversible))",
            "the a is at most 1 or (the b is false and the action cannot be undone)",
        ),
        ("'vip' in requester.groups", "“vip” is one of the requester’s groups"),
        ("args.a > 1 && args.l.all(n, n > 0)", "`args.a > 1 && args.l.all(n, n > 0)` holds"),
    ],
)
def test_a_condition_is_put_in_words_whole_or_quoted_whole(when, words):
    assert sentence(parse(f'- {{name: a, then: deny, when: "{when}"}}')[0]) == f"Deny any tool when {words}."
