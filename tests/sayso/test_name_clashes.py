"""Another package with the name of one of Sayso's is explained, by the commands, `doctor` and `sayso.testing`."""

import os
import shutil
import subprocess
import sys

import pytest

from sayso.name_clashes import HOME, OWN_PACKAGES, blocking_clashes, possible_clashes
from tests.support.processes import refusal

OPEN_A_SANDBOX = "from sayso.testing import sandbox\nwith sandbox(): pass"


def write(file, text=""):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def python(*arguments, cwd, **variables):
    env = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run([sys.executable, *arguments], cwd=cwd, env=env, capture_output=True, text=True, check=False)
    return done.stdout + done.stderr


def install_pypis_runs(site, *, code=True):
    """Leave what `pip install runs` leaves."""
    write(site / "runs-1.3.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: runs\nVersion: 1.3.0\n")
    write(site / "runs-1.3.0.dist-info/RECORD", "runs/__init__.py,,\n")
    if code:
        write(site / "runs/__init__.py", "import xmod\n")


@pytest.fixture
def site(tmp_path_factory):
    """A site-packages with as much of Sayso as runs before a clash is reported."""
    folder = tmp_path_factory.mktemp("environment") / "site-packages"
    shutil.copytree(HOME / "sayso", folder / "sayso")
    for name in OWN_PACKAGES:
        write(folder / name / "__init__.py", (HOME / name / "__init__.py").read_text())
    return folder


def test_saysos_own_packages_are_no_clash():
    assert [*blocking_clashes(), *possible_clashes(HOME)] == []


def test_the_fixture_names_each_package_of_the_users_that_hides_one_of_saysos(tmp_path):
    write(tmp_path / "people/__init__.py")
    write(tmp_path / "evaluation/__init__.py")
    write(tmp_path / "test_mine.py", "import people\ndef test_it(sayso): ...\n")

    said = python("-m", "pytest", "-p", "sayso.testing.plugin", cwd=tmp_path, PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)

    for name in ("people", "evaluation"):
        assert f"{tmp_path / name} has the name of Sayso's own package '{name}', and hides it. Rename it" in said
    assert "No module named" not in said


def test_a_command_names_a_module_on_the_path_that_hides_the_console(blank):
    write(blank.folder / "console.py")

    message = refusal(blank, "migrate", PYTHONPATH=str(blank.folder))

    assert "console.py has the name of Sayso's own package 'console', and hides it. Rename it" in message


def test_doctor_warns_of_a_package_in_the_project_and_not_of_a_folder_of_data(blank):
    write(blank.folder / "people/__init__.py")
    write(blank.folder / "runs/monday.csv")

    [warning] = [line for line in blank.attempt("doctor").stdout.splitlines() if "packages" in line.split()[:2]]

    assert warning.startswith(f"warning  packages  {blank.folder / 'people'} has the name of Sayso's own package")


def test_pypis_runs_installed_over_saysos_is_named_everywhere(blank, site):
    install_pypis_runs(site)

    doctor = blank.attempt("doctor", PYTHONPATH=str(site))
    command = refusal(blank, "serve", PYTHONPATH=str(site))
    testing = python("-c", OPEN_A_SANDBOX, cwd=blank.folder, PYTHONPATH=site)

    assert (doctor.returncode, doctor.stdout.split()[:2], doctor.stderr) == (1, ["FAILED", "packages"], "")
    for said in (doctor.stdout, command, testing):
        assert "overwritten or partly removed by the installed package 'runs'" in said
        assert "`pip uninstall runs` and then install Sayso again" in said


def test_uninstalling_pypis_runs_takes_a_file_of_saysos_along_and_that_is_named(blank, site):
    (site / "runs/__init__.py").unlink()

    assert "install Sayso again" in refusal(blank, "serve", PYTHONPATH=str(site))


def test_pypis_runs_ahead_of_an_editable_sayso_is_named(blank, tmp_path_factory):
    install_pypis_runs(site := tmp_path_factory.mktemp("environment") / "site-packages")

    assert "hides it. It belongs to the installed package 'runs'" in refusal(blank, "serve", PYTHONPATH=str(site))


def test_doctor_warns_when_sayso_was_installed_over_pypis_runs(blank, tmp_path_factory):
    install_pypis_runs(site := tmp_path_factory.mktemp("environment"), code=False)
    write(site / "runs-1.3.0.dist-info/top_level.txt", "runs\n")

    said = blank.attempt("doctor", PYTHONPATH=str(site)).stdout

    assert "warning  packages  Sayso's own package 'runs' has taken the place of the installed package 'runs'" in said
