"""What a page points to is there: pages, anchors, files, commands and settings."""

import re

import pytest

from tests.docs import shell
from tests.docs.pages import PAGES, ROOT
from tests.support import product

NOT_THE_SERVERS = {"SAYSO_IMAGE", "SAYSO_CHROMIUM"}  # Compose and the tests read these.


def targets(page):
    for link in page.links:
        if not link.startswith("https://"):
            path, _, anchor = link.partition("#")
            yield (page.path.parent / path).resolve() if path else page.path, anchor


@pytest.mark.parametrize("page", PAGES.values(), ids=str)
def test_a_page_points_only_to_what_is_there(page):
    for path, anchor in targets(page):
        assert path.exists()
        assert not anchor or anchor in PAGES[str(path.relative_to(ROOT))].anchors, path
    assert set(re.findall(r"SAYSO_[A-Z_]*[A-Z]\b", page.text)) <= product.settings() | NOT_THE_SERVERS
    for span in page.spans:
        shell.check_path(span)
        if command := re.match(r"(?:\w+=\S+ )?(?:sayso ([a-z]+)|(sayso-client))(?: ([a-z][a-z-]*))?", span):
            parser = product.parser(command[1] or command[2])
            leaf = product.subcommands(parser)[command[3]] if command[3] and product.subcommands(parser) else parser
            assert set(re.findall(r"--[a-z-]+", span)) <= product.flags(leaf), span


def test_the_index_leads_to_every_page():
    index = PAGES["docs/README.md"]
    assert {path for path, _ in targets(index)} | {index.path} >= set(ROOT.glob("docs/**/*.md"))


def test_the_source_names_only_pages_that_are_there():
    for folder in (*product.SOURCE, "templates", "deploy", "scripts", "examples"):
        for file in (ROOT / folder).rglob("*"):
            if file.is_file() and file.suffix != ".pyc":
                assert set(re.findall(r"docs/[\w/-]+\.md", file.read_text(errors="replace"))) <= PAGES.keys(), file
