import re
from pathlib import Path

EXAMPLE = Path(__file__).with_name("example.yaml")
ASCII = {"PYTHONIOENCODING": "ascii:replace"}


def test_import_replaces_the_whole_list_or_changes_nothing(migrated, tmp_path):
    def sayso(*arguments, given=b"", **variables):
        done = migrated.attempt(*arguments, input=given, **variables)
        return done.returncode, done.stdout, done.stderr

    code, _, error = sayso("policy", "import", EXAMPLE)
    assert (code, error.count("\n")) == (1, 1)
    assert "example.yaml, line 12: `approvers`: There is no group 'finance'" in error
    sayso("user", "add", "fay", "--role", "approver", "--group", "finance", "--group", "managers")
    code, said, warned = sayso("policy", "import", "-", given=EXAMPLE.read_text().encode("utf-16"), **ASCII)
    assert code == 0
    assert said.startswith("Imported 3 policies as version 1.")
    assert "only 1 person in finance may" in warned
    assert sayso("policy", "import", "-")[0] == 1
    assert "cannot be read" in sayso("policy", "import", tmp_path / "missing.yaml")[2]
    code, exported, warned = sayso("policy", "export", **ASCII)
    assert (code, re.sub(r"(?m)^(based_on| +id): .*\n", "", exported), warned) == (0, EXAMPLE.read_text(), "")
