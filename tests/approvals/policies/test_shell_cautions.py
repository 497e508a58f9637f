import pytest

from approvals.policies import catalogue
from approvals.policies.cautions import cautions
from approvals.policies.rules import Rule, Then


def warnings(when, then=Then.ALLOW):
    return cautions(Rule(name="shell", then=then, when=when), [], catalogue.load())


@pytest.mark.parametrize(
    "when",
    [
        'args.command.startsWith("ls")',
        'args.command.trim().lowerAscii().startsWith("ls")',
        'args.command.split(" ")[0] in ["ls"]',
        '!args.command.contains("rm")',
        'args.command.matches("^ls")',
        'args.command.matches("^ls .*$")',
        'args.command.matches("^ls [^;]+$")',
        'args.command.matches("^ls [ -~]+$")',
        r'args.command.matches(r"^ls(\s\w+)*$")',
        'args.command.matches("^ls|cat$")',
        'args.command.matches("^(?m)ls$")',
        'commands(args.command)[0][0] == "ls"',
        'commands(args.command).exists(c, c[0] == "ls")',
        'commands(args.command).all(c, c[0] == "ls") || args.command.startsWith("git ")',
    ],
)
def test_an_allow_that_reads_part_of_a_line_is_warned_of(db, when):
    [warning] = warnings(when)
    assert "; rm -rf x" in warning
    assert "commands(args.command).all(" in warning
    assert warnings(when, Then.DENY) == []


@pytest.mark.parametrize(
    "when",
    [
        'args.command == "ls"',
        'args.command.matches("^(ls|rm) cache/[a-z0-9*-]+[.]tmp$")',
        'commands(args.command).all(c, c[0] == "cat" && c[1].startsWith("src/"))',
        'commands(args.command).all(c, c[0] == "cat") && !args.command.contains(".env")',
        'args.url.startsWith("https://example.com/")',
    ],
)
def test_an_allow_that_judges_the_whole_line_is_not(db, when):
    assert warnings(when) == []
