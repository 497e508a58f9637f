import random
import shutil
import subprocess
from collections import defaultdict

import pytest

from approvals.policies.conditions.evaluation import check, evaluate
from approvals.policies.conditions.library import InvalidCondition
from approvals.policies.conditions.shell import commands
from approvals.policies.conditions.values import Unevaluable
from approvals.policies.matching import match
from approvals.policies.rules import CallFacts, Rule, Then
from approvals.policies.sentences import sentence

LOOKING = Rule(name="look", then=Then.ALLOW, when='commands(args.command).all(c, c[0] in ["ls", "cat"])')
NO_RM = Rule(name="no rm", then=Then.DENY, when='commands(args.command).exists(c, c[0] == "rm")')
ANYTHING = Rule(name="anything", then=Then.ALLOW)

NOT_PLAIN = {
    "runs a command inside another": ["ls $(rm x)", "ls `rm x`", 'ls "$(rm x)"', "cat <(rm x)"],
    "reads a variable": ["ls $HOME", 'ls "${x}"', "$x", "ls $((1+1))"],
    "redirects": ["ls > x", "ls 2>&1", "> x ls", "ls &> x", "cat < x", "cat <<E\nx\nE", "cat <<< x", "ls |& cat"],
    "sets a variable": ["PATH=. ls", "PATH=.; ls", "export PATH=.; ls", "unset PATH"],
    "defines a function": ["ls() { rm x; }; ls", "function ls { rm x; }"],
    "has a loop or a test": ["for x in a; do ls; done", "if ls; then ls; fi", "[[ -f x ]]", "! ls"],
    "expand": [
        "ls *", "ls a?", "ls [ab]", "ls ~", "ls ~root", "ls a=~", "ls a=b:~", "ls {a,b}", "ls {1..3}",
        "ls !!", 'ls "!x"', "ls $'\\x41'", "ls =ls",
    ],
    "shell's own": ["time rm x", "coproc rm x", "eval ls", "alias ls=rm", "printf -v PATH .", "test -v 'a[$(rm x)]'"],
    "every shell reads alike": ["l\\\ns", "ls\n\\rm x", "ls \\  x", "ls\u00a0x", "ls\u2028rm", "^a^b", 'ls $"a"'],
    "control character": ["ls\r", "ls\rrm x", "ls # a\rrm x", "ls\x0brm", "ls\x0crm", "ls\x00; rm x", "ls \ud800"],
    "does not parse": ["ls 'x", "ls &&", "(ls", "; ls"],
    "has no command": ["", " \t\n", "# ls"],
    "longer than 10,000": ["ls " + "x" * 10_000],
    "more than 10 times": ["cat " + "<<A " * 11],
}  # fmt: skip


def outcome(rules, line):
    return match(rules, CallFacts(agent="coder", tool="bash", effect="write", args={"command": line})).rule.then


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("ls -l | cat", [["ls", "-l"], ["cat"]]),
        ("a; b && c || d & e\nf &", [["a"], ["b"], ["c"], ["d"], ["e"], ["f"]]),
        ("(a; b) && { c; }", [["a"], ["b"], ["c"]]),
        ("""'r'"m" \\-rf a\\ b '' "c;d" '$(e) *'""", [["rm", "-rf", "a b", "", "c;d", "$(e) *"]]),
        (r'a "\$x \"y\" \n \\"', [["a", '$x "y" \\n \\']]),
        ("a \\\n  -l &&\n  b", [["a", "-l"], ["b"]]),
        ("a x#y # ; b \\\nc", [["a", "x#y"], ["c"]]),
        ('git commit -m "Fix it!" -m "é\n😀"', [["git", "commit", "-m", "Fix it!", "-m", "é\n😀"]]),
        ("git diff HEAD~1 HEAD^ --stat=80", [["git", "diff", "HEAD~1", "HEAD^", "--stat=80"]]),
        ('grep "a$" x', [["grep", "a$", "x"]]),
        (r"find . -exec a {} \;", [["find", ".", "-exec", "a", "{}", ";"]]),
    ],
)
def test_a_line_gives_the_words_of_each_command(line, expected):
    assert commands(line) == expected


@pytest.mark.parametrize("reason", NOT_PLAIN)
def test_a_line_that_is_not_plain_says_why_and_neither_is_allowed_nor_dodges_a_deny(reason):
    for line in NOT_PLAIN[reason]:
        with pytest.raises(Unevaluable) as raised:
            commands(line)
        assert reason in str(raised.value), line
        assert (outcome([LOOKING], line), outcome([NO_RM, ANYTHING], line)) == (Then.ASK, Then.DENY), line


def test_every_command_of_a_line_is_judged():
    assert outcome([LOOKING], "ls | cat") is outcome([NO_RM, ANYTHING], "echo 'a; rm x'") is Then.ALLOW
    for line in ("ls; rm -rf x", "ls\nrm x", "ls & rm x", "ls || (r''m x)"):
        assert (outcome([LOOKING], line), outcome([NO_RM, ANYTHING], line)) == (Then.ASK, Then.DENY)


@pytest.mark.parametrize("value", [None, 5, ["ls"]])
def test_what_is_not_text_is_not_allowed(value):
    assert outcome([LOOKING], value) is Then.ASK


def test_a_long_or_deep_line_is_read_whole():
    assert len(commands("a&&" * 3000 + "b")) == 3001
    assert commands("( " * 2000 + "a" + " )" * 2000) == [["a"]]


def test_a_condition_cannot_parse_lines_without_end():
    with pytest.raises(Unevaluable, match="too much"):
        evaluate("args.lines.all(l, size(commands(l)) == 1)", {"args": {"lines": ["a" * 9000] * 100}})


@pytest.mark.parametrize("source", ["commands(args.a)", "commands() == []", "args.a.commands() == []"])
def test_a_misuse_is_refused_when_it_is_saved(source):
    with pytest.raises(InvalidCondition, match=r"true or false|wrong number"):
        check(source, yes_or_no=True)


def test_the_usual_conditions_are_put_into_words():
    assert sentence(LOOKING) == "Allow any tool when every program in the command is one of “ls” and “cat”."
    assert sentence(NO_RM) == "Deny any tool when some program in the command is “rm”."


# Against real shells. The only commands are the functions a and b, which write down their words, and PATH is empty.
# Bash writes line by line, so each of its processes has a log of its own.

STAND_INS = r"""
note() { text=; for word; do text="$text$word$US"; done; printf '%s\036' "$text" >> "$LOG.$BASHPID"; return "$STATUS"; }
a() { note a "$@"; }; b() { note b "$@"; }
US=$(printf '\037'); PATH=/nonexistent; number=0
for line; do
  number=$((number + 1))
  for STATUS in 0 1; do
    LOG=../logs/$number; (set --; eval "$line"; wait) </dev/null 2>> "../$number.errors" | read -r _
  done
done
"""
WORDS = [
    "x",
    "-y",
    "1",
    "é",
    "=",
    "x=",
    ":",
    ",",
    "'p q'",
    '"p q"',
    "''",
    '""',
    "\\ ",
    "\\\\",
    "\\'",
    '"\\x\\""',
    "'\n'",
]
ODD = [*"'\"\\#~*?[]{}()!$^%&;|\n\t =", "\\\n", "{}", "..", "\u00a0", "\r", "$x", "$'", " #", "a", "b"]
JOINERS = [";", "; ", " && ", "&&", " || ", " | ", "|", " & ", "\n", " \\\n && ", " &&\n", " # c\n", "\n\n"]


def generated(chance):
    def command(depth):
        if depth < 2 and chance.random() < 0.15:
            return chance.choice(["(%s)", "( %s\n)", "{ %s; }", "{\n%s\n}"]) % sequence(depth + 1)
        words = ["".join(chance.choices(WORDS, k=chance.randint(1, 2))) for _ in range(chance.randint(0, 2))]
        return chance.choice([" ", " ", "\t", " \\\n"]).join([chance.choice(["a", "b", "'a'", "\\b"]), *words])

    def sequence(depth):
        return command(depth) + "".join(chance.choice(JOINERS) + command(depth) for _ in range(chance.randint(0, 2)))

    line = sequence(0)
    for _ in range(chance.randint(0, 3)):
        at = chance.randint(0, len(line))
        line = line[:at] + chance.choice(ODD) + line[at:]
    return line


@pytest.mark.parametrize("program", ["bash", "dash"])
def test_the_words_are_those_that_a_real_shell_passes(program, tmp_path, sized):
    chance, read = random.Random(program), {}
    while len(read) < sized(120, full=1500):
        line = generated(chance)
        try:
            found = commands(line)
        except Unevaluable:
            continue
        if all(words[0] in ("a", "b") for words in found):
            read[line] = {tuple(words) for words in found}
    (folder := tmp_path / "folder").mkdir()
    (tmp_path / "logs").mkdir()
    (folder / "x").touch()  # For a glob to match.
    shell = [shutil.which(program), "-c", STAND_INS, program, *read]
    subprocess.run(shell, cwd=folder, env={"HOME": str(folder)}, capture_output=True, timeout=600)

    logs = defaultdict(str)
    for path in (tmp_path / "logs").iterdir():
        logs[int(path.name.partition(".")[0])] += path.read_bytes().decode()
    for number, (line, expected) in enumerate(read.items(), 1):
        ran = {tuple(entry.split("\x1f")[:-1]) for entry in logs[number].split("\x1e")[:-1]}
        assert (tmp_path / f"{number}.errors").read_text() == "", line
        # Every command succeeds in one pass and fails in the other, which reaches all unless && and || are mixed.
        assert ran <= expected if "&&" in line and "||" in line else ran == expected, line
