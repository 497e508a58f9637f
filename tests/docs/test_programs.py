"""The Python on each page is run, block after block, as one module."""

import ast
import asyncio
import inspect
import sys
from types import ModuleType

import pytest

from tests.docs.pages import PAGES
from tests.docs.programs import PROGRAMS


def blocks_of(page):
    """Those that name a file are run by the tutorial."""
    return [block for block in page.blocks if block.language == "python" and not block.file]


@pytest.mark.parametrize("page", [page for page in PAGES.values() if blocks_of(page)], ids=str)
def test_the_python_on_a_page_does_what_the_page_says(page, request, monkeypatch):
    left, module = blocks_of(page), ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)

    def run(replaced=(), /, **names):
        block = left.pop(0)
        text = "\n" * block.line + block.text
        for theirs, ours in dict(replaced).items():
            text = text.replace(theirs, ours)
        vars(module).update(names)
        if waiting := eval(compile(text, page.path, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), vars(module)):
            asyncio.run(waiting)
        return module

    if program := PROGRAMS.get(page.name):
        program(run, *map(request.getfixturevalue, list(inspect.signature(program).parameters)[1:]))
    assert not left, f"Nothing runs the block at {left[0]}. Add it to programs.py."
