"""Every page of Markdown in the repository, with its fenced blocks, links and anchors."""

import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str

    @property
    def file(self):
        """A block that begins `# name.py` is part of that file, in the tutorial's project."""
        return (named := re.match(r"# (\w+\.py)\n", self.text)) and named[1]

    def __str__(self):
        return f"{self.page}:{self.line}"


class Page:
    def __init__(self, path):
        self.path, self.name, self.text = path, str(path.relative_to(ROOT)), path.read_text()
        tokens = MarkdownIt("commonmark").enable("table").parse(self.text)
        inline = [part for token in tokens for part in token.children or ()]
        self.blocks = [
            Block(self.name, each.map[0] + 1, each.info, each.content)
            for each in tokens
            if each.type in ("fence", "code_block")
        ]
        self.spans = [each.content for each in inline if each.type == "code_inline"]
        self.links = [each.attrs[name] for each in inline for name in ("href", "src") if name in each.attrs]
        self.links += re.findall(r'<img [^>]*src="([^"]+)"', self.text)
        headings = [tokens[index + 1].content for index, each in enumerate(tokens) if each.type == "heading_open"]
        self.anchors = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    def __str__(self):
        return self.name


_FILES = ("README.md", "CONTRIBUTING.md", "client/*.md", "docs/**/*.md", "examples/**/*.md", "benchmarks/**/*.md")
PAGES = {page.name: page for pattern in _FILES for page in map(Page, sorted(ROOT.glob(pattern)))}
BLOCKS = [block for page in PAGES.values() for block in page.blocks]
TUTORIAL = PAGES["docs/tutorial.md"]
