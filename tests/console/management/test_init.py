"""`sayso init`. The tutorial's test takes its files on to pytest, `sayso eval` and an approved refund."""

import re
import shlex
import sys

import pytest

from console.management.commands import init
from sayso.exceptions import Invalid
from tests.support.services import closed_port


def test_the_printed_commands_work_and_the_first_start_says_how_to_get_in(blank):
    printed = [shlex.split(line)[1:] for line in re.findall(r"(?m)^  (sayso .*)", blank.sayso("init"))]
    _, add_admin, serve, import_policies, run = printed
    assert not (blank.folder / "data").exists()

    serve.remove("--reload")  # It has a test of its own.
    with closed_port() as port:
        server = blank.launch(*serve, OPENAI_BASE_URL=f"http://127.0.0.1:{port}/v1")
        assert f"sayso {' '.join(add_admin)}" in server.log.read_text()
        assert "small-refunds" in blank.sayso(*import_policies)
        assert blank.sayso(*run, "--detach")


def test_a_file_in_the_way_stops_it_before_anything_is_written(tmp_path):
    (tmp_path / "policies.yaml").write_text("mine")
    with pytest.raises(Invalid, match=r"already has policies\.yaml"):
        init.write_to(tmp_path)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"policies.yaml": "mine"}


def test_a_second_time_it_writes_only_what_is_missing_and_keeps_a_gitignore(tmp_path):
    folder = tmp_path / "new" / "shop"
    init.write_to(folder)
    assert init.ignores_data(folder)
    (folder / "agents.py").unlink()
    (folder / ".gitignore").write_text("dist/\n")

    assert init.write_to(folder) == ["agents.py"]
    assert not init.ignores_data(folder)


def test_a_folder_that_is_a_file_is_refused(tmp_path):
    (tmp_path / "shop").touch()
    with pytest.raises(Invalid, match=r"Cannot write to .*shop"):
        init.write_to(tmp_path / "shop")


@pytest.mark.parametrize(("module", "package"), [("pytest", "pytest"), ("openai", "'pydantic-ai-slim[openai]'")])
def test_it_says_what_to_install(module, package, tmp_path, monkeypatch, capsys):
    from console.management.commands.init import Command

    monkeypatch.setitem(sys.modules, module, None)
    Command().handle(folder=str(tmp_path))
    assert f"pip install {package} " in capsys.readouterr().out
