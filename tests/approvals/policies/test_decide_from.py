import pytest

from approvals.policies import catalogue, files, store
from approvals.policies.cautions import all_cautions
from approvals.policies.options import as_options
from approvals.policies.sentences import sentence
from people.admin_chain import latest
from people.roles import COMMAND_LINE
from sayso.exceptions import Invalid


def rule(options):
    return files.parse(f"policies: [{{name: r, {options}}}]")[0]


@pytest.mark.parametrize("written", ["[slack]", "slack", "[Slack, slack]"])
def test_it_is_read_as_people_write_it(written):
    assert as_options(rule(f"then: ask, decide_from: {written}"))["decide_from"] == ["slack"]


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ("then: ask, decide_from: [slak]", "Did you mean 'slack'"),
        ("then: ask, decide_from: [console]", "always open"),
        ("then: allow, decide_from: [slack]", "no effect with `then: allow`"),
        ("then: ask, decide_from: slack, tools: ask_person, quorum: 2", "no effect on a question"),
        ("then: ask, decide_from: slack, tools: [ask_person, refund], when: 'true'", "No condition applies"),
    ],
)
def test_what_could_not_work_is_refused(options, problem):
    with pytest.raises(Invalid, match=problem):
        rule(options)


def test_its_sentence_says_that_content_is_sent():
    assert "arguments and warnings are sent there" in sentence(rule("then: ask, decide_from: slack"))
    questions = rule("then: ask, decide_from: slack, tools: ask_person, agents: support")
    assert sentence(questions) == "Questions from support may be answered in Slack, so their words are sent there."


def test_it_is_stored_where_the_previous_release_does_not_look(cast):
    saved = store.save(COMMAND_LINE, [rule("then: ask, decide_from: slack")])
    assert saved.rules[0].decide_from == ("slack",)
    assert "decide_from" not in latest(store.SAVED)["rules"][0]


def test_the_editor_says_that_content_leaves_and_keeps_the_choice(signed_in, example):
    ada = signed_in("ada")
    assert "This content then leaves Sayso" in ada.get("/policies/edit/").text
    typed = {"name": "r", "then": "ask", "more_tools": "ask_person", "decide_from": "on", "do": "review"}
    page = ada.post("/policies/edit/", typed | {"based_on": store.current().version})
    assert "Questions from any agent may be answered in Slack" in page.text
    saved = store.save(COMMAND_LINE, [rule("then: ask, decide_from: slack, tools: ask_person")])
    assert ada.get("/policies/edit/", {"name": "r"}).context["form"]["decide_from"].value() is True
    assert [text for _, text in all_cautions(saved.rules, catalogue.load())] == [
        "Slack is not set up here, so nothing is sent there until it is."
    ]
