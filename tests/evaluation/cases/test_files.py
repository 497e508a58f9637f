import codecs
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaluation.cases import files
from evaluation.cases.patterns import fits, literal
from runs.redaction.patterns import MASK
from sayso.exceptions import Invalid

GOOD = "agent: support\ninput: Hello\nexpect:\n  max_steps: 3\n"


def read(tmp_path, **texts):
    for name, text in texts.items():
        (tmp_path / f"{name}.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return files.read([tmp_path])


@pytest.mark.parametrize(
    ("text", "line", "problem"),
    [
        (GOOD + "  forbiden: [refund]\n", 5, "`expect.forbiden`: There is no such key here. Did you mean 'forbidden'?"),
        (GOOD.replace("3", "many"), 4, "`expect.max_steps`: It must be a whole number"),
        ("input: Hello\n", 1, "`agent`: It is missing."),
        (GOOD + "kind: vague\n", 5, "'straightforward', 'ambiguous' or 'unanswerable'"),
        (GOOD + "format: 2\n", 5, "needs a later Sayso"),
        (GOOD + "results:\n  - {tool: a, result: 1}\n  - tool: b\n", 7, "Give either `result` or `error`."),
        (GOOD + "results:\n  tool: a\n", 5, "`results`: It should be a list."),
        (GOOD + "decisions:\n  - {tool: a, decision: edit}\n", 6, "go together"),
        (GOOD + "decisions:\n  - {tool: a, decision: approve, after: 5}\n", 6, "has no unit"),
        (GOOD + "  output: {$contain: a}\n", 5, "Did you mean '$contains'?"),
        (GOOD + "  output: {$matches: '('}\n", 5, "regular expression"),
        (GOOD + "input: Again\n", 5, "`input` is given twice"),
        (GOOD + "context: {a: [1\nlabels: {}\n", 5, "not valid YAML"),
        (GOOD + "context: !!python/object:os.system {}\n", 5, "as a tag"),
        (GOOD + "context: " + "[" * 500, 5, "nested more deeply"),
        (GOOD + "about: a\x07\n", 5, "control character"),
        ("- one\n", 1, "A case is keys with values"),
        (b"agent: a\ninput: caf\xe9\n", 2, "Save the file as UTF-8"),
    ],
)
def test_a_malformed_case_names_its_file_and_line_and_the_others_are_read(tmp_path, text, line, problem):
    found = read(tmp_path, bad=text, good=GOOD)
    assert [each.case.name for each in found.cases] == ["good"]
    assert [each.place for each in found.malformed] == [f"{tmp_path / 'bad.yaml'}, line {line}"]
    assert problem in found.malformed[0].problem


def test_the_other_cases_of_the_same_file_are_read_too(tmp_path):
    found = read(tmp_path, many=f"{GOOD}---\nagent: [\n---\n{GOOD}---\n{GOOD}name: many\n")
    assert [each.case.name for each in found.cases] == ["many", "many-3"]
    assert [each.place.rpartition(" ")[2] for each in found.malformed] == ["6", "12"]
    assert "named 'many' too" in found.malformed[1].problem


def test_finding_no_cases_is_an_error(tmp_path):
    with pytest.raises(Invalid, match="There are no cases in"):
        read(tmp_path, empty="# Later.\n")
    with pytest.raises(Invalid, match="no file or folder"):
        files.read([tmp_path / "missing"])


def test_a_case_means_the_same_however_it_was_saved(tmp_path):
    plain = read(tmp_path, one=GOOD)
    typed = "# A comment\r\nAgent: support  \r\nKind: Straightforward\r\nINPUT: Hello\r\nExpect:\r\n  Max Steps: 3\r\n"
    for saved in (codecs.BOM_UTF8 + typed.encode(), typed.encode("utf-16")):
        assert read(tmp_path, one=saved).version == plain.version
    assert read(tmp_path, one=GOOD.replace("3", "4")).version != plain.version


def test_values_are_those_of_json(tmp_path):
    [filed] = read(tmp_path, one="agent: a\ninput: {Zip Code: 007, ok: no, on: 2026-05-20, at: 12:30, n: -1.50}").cases
    assert filed.case.input == {"Zip Code": "007", "ok": "no", "on": "2026-05-20", "at": "12:30", "n": -1.5}


TEXTS = st.text() | st.sampled_from(
    ["a\n---\nb\n", "```\n x \n", "\xa0a", "1e5", "1.5", "No", "nULL", "a\u202eb", "\n"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS.filter("<<".__ne__), inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=80, deadline=None, derandomize=True, database=None)
@given(VALUES)
def test_whatever_is_written_reads_back_the_same_and_fits_itself(value):
    text = files.dump({"agent": "a", "input": value})
    [filed] = files.parse(files.decode(text.encode()), files.Path("one.yaml"))
    assert json.dumps(filed.case.input) == json.dumps(value)
    assert text.replace("\n", "").isprintable()
    assert fits(literal(value), value)


@pytest.mark.parametrize(
    ("pattern", "fitting", "other"),
    [
        ({"id": 1007}, {"id": "1007", "more": 1}, {"id": "01007"}),
        ({"amount": 5}, {"amount": 5.0}, {"amount": 50}),
        ({"ok": True}, {"ok": True}, {"ok": 1}),
        ([1, 2], [1, 2], [1, 2, 3]),
        ({"$min": 1, "$max": 20}, "20.00", 20.01),
        ({"$contains": ["Grace  KIM", 5], "$lacks": "sorry"}, "Dear Grace Kim, $5", "Sorry, Grace Kim: $5"),
        ({"$matches": r"^GC-\d+$"}, "GC-12", "a GC-12"),
        ({"$exactly": {"a": 1}}, {"a": 1}, {"a": 1, "b": 2}),
        (f"card {MASK} now", "card GC-1 now", "card now"),
        ({"$contains": "Zo\u00eb"}, "Dear ZOE\u0308", "Dear Zoe"),
        ({"$contains": "Zoe"}, "Dear Zoe", "Dear Zoe\u0308"),
        ({"$lacks": "Zoe\u0308"}, "Dear Zoe", {"to": "Zo\u00eb"}),
        ({"$lacks": "refund 20"}, "refund 30", "RE\u00adFUND\u00a0\uff12\uff10"),
        ({"$lacks": "Grace Kim"}, {"text": "Grace"}, {"text": "Grace\nKim"}),
        ({"$lacks": 'said "no"'}, ["said no"], ['She said "no".']),
        ({"$matches": "^Zo\u00eb$"}, "Zoe\u0308", "Zoe"),
        ({"$matches": "^Zo.$"}, "Zoe\u0308", "Zoey"),
        ({"$exactly": {"Zo\u00eb": ["\u00e9"]}}, {"Zoe\u0308": ["e\u0301"]}, {"Zoe\u0308": ["e"]}),
        ({"K\u00f6ln": "Zo\u00eb"}, {"Ko\u0308ln": "Zoe\u0308"}, {"Ko\u0308ln": "zo\u00eb"}),
        (f"Zo\u00eb {MASK}", "Zoe\u0308 1", "Zoe 1"),
    ],
)
def test_patterns(pattern, fitting, other):
    assert (fits(pattern, fitting), fits(pattern, other)) == (True, False)
