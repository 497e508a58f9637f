"""The peers' own Python environment, at the versions in `requirements.txt`, and Temporal's dev server."""

import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LOCKED = Path(__file__).with_name("requirements.txt")
FOLDER = ROOT / ".tools" / "peers"
PYTHON = FOLDER / "bin" / "python"


def install():
    installed = FOLDER / LOCKED.name
    if PYTHON.exists() and installed.exists() and installed.read_text() == LOCKED.read_text():
        return
    print(f"Installing the peers into {FOLDER} ...", file=sys.stderr)
    for arguments in (
        ["venv", "--clear", "--python", sys.executable, FOLDER],
        ["pip", "sync", "--compile-bytecode", "--python", PYTHON, LOCKED],
    ):
        if subprocess.run([ROOT / "scripts" / "uv", "--quiet", *arguments]).returncode:
            raise SystemExit("The peers could not be installed.")
    shutil.copy(LOCKED, installed)


def versions():
    names = ("dbos", "langgraph", "langgraph-checkpoint-postgres", "temporalio")
    locked = dict(re.findall(r"^([\w-]+)==(\S+)", LOCKED.read_text(), re.MULTILINE))
    return [f"{name} {locked[name]}" for name in names] + [f"pydantic-ai {version('pydantic-ai-slim')}"]


def temporal():
    return shutil.which(os.environ.get("TEMPORAL_CLI") or "temporal")
