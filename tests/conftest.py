"""Sets Django up on a scratch folder, and loads the shared fixtures."""

import atexit
import os
import shutil
import tempfile

import django

for name in [name for name in os.environ if name.startswith(("SAYSO_", "OPENAI_", "ANTHROPIC_"))]:
    if name != "SAYSO_CHROMIUM":
        del os.environ[name]
os.environ["SAYSO_DATA"] = tempfile.mkdtemp(prefix="sayso-tests-")
os.environ["DJANGO_SETTINGS_MODULE"] = "console.settings"
atexit.register(shutil.rmtree, os.environ["SAYSO_DATA"], ignore_errors=True)
django.setup()

pytest_plugins = ["tests.support.fixtures", "tests.support.browser", "tests.support.engine", "tests.support.api"]
