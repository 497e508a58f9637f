"""The git repository that the agent works on. Run this file once to make it from `project/`."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

FOLDER = Path(os.environ.get("CODING_REPO") or "coding-scratch").expanduser().absolute()
AUTHOR = ["-c", "user.name=Coding agent", "-c", "user.email=agent@example.com", "-c", "commit.gpgsign=false"]


def git(*words: str, folder: Path = FOLDER, **variables: str) -> str:
    command = ["git", *AUTHOR, *words]
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr.strip())
    return done.stdout.strip()


def create_branch(name: str, workspace: Path, paths: Iterable[str], message: str) -> None:
    """Commit these files of a workspace to a new branch, unless it exists. The checkout is left as it is.

    The commit is built here and not pushed from the workspace, whose history the reviewer has not seen.
    """
    if git("branch", "--list", name):
        return
    base = git("rev-parse", "--verify", "HEAD", folder=workspace)
    with tempfile.TemporaryDirectory() as scratch:
        there = {"GIT_DIR": str(FOLDER / ".git"), "GIT_WORK_TREE": str(workspace), "GIT_INDEX_FILE": f"{scratch}/index"}
        git("read-tree", base, folder=workspace, **there)
        git("update-index", "--add", "--remove", "--replace", "--", *paths, folder=workspace, **there)
        tree = git("write-tree", folder=workspace, **there)
    git("branch", name, git("commit-tree", tree, "-p", base, "-m", message))


if __name__ == "__main__":
    if FOLDER.exists():
        raise SystemExit(f"{FOLDER} is already there. To start over, delete it first.")
    shutil.copytree(Path(__file__).with_name("project"), FOLDER, ignore=shutil.ignore_patterns("__pycache__"))
    git("init", "--initial-branch=main", "--template=")
    git("add", "--all")
    git("commit", "--message=Keep a list of tasks")
    print(f"Made the repository {FOLDER}.")
