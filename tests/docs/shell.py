"""Reads a block of shell as simple commands, and holds each against what it calls."""

import json
import re
import shlex
import subprocess
import tomllib
from itertools import takewhile
from urllib.parse import parse_qs, urlsplit

from sayso.schemas import Schema
from tests.docs.pages import ROOT
from tests.support import product

_SPELLINGS = {
    r"docker compose exec web |docker run --rm |/opt/sayso/bin/|\S*\.venv/bin/": "",
    r"docker compose run .* migrate (?=\w)": "sayso ",
    r"\bscripts/demo\b": "sayso demo",
}


def commands(text):
    """The words of each, without its redirections and the variables before it."""
    for spelling, plain in _SPELLINGS.items():
        text = re.sub(spelling, plain, text)
    for line in text.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split, words = True, []
        for word in (tokens := iter([*lexer, ";"])):
            if re.fullmatch(r"[<>]+&?", word):
                next(tokens)
            elif not re.fullmatch(r"[();|&]+", word):
                words += [word] if words or not re.match(r"\w+=", word) else []
            elif words:
                yield from commands(words[2]) if words[:2] == ["sh", "-c"] else [words]
                words = []


def check(block):
    subprocess.run(["bash", "-n"], input=block.text, text=True, check=True)
    for words in commands(block.text):
        match words:
            case ["sayso", name, *arguments]:
                _parse(name, arguments)
            case ["sayso-client", *arguments]:
                _parse("sayso-client", arguments)
            case ["curl", *arguments]:
                _request(arguments)
            case ["pip", "install", *wanted]:
                _extras(wanted, (ROOT / block.page).parent)
        for word in words:
            if re.fullmatch(r"benchmarks(\.\w+)+", word):
                path = ROOT / word.replace(".", "/")
                assert path.with_suffix(".py").exists() or (path / "__main__.py").exists(), word
            check_path(word)


def check_path(word):
    if re.fullmatch(r"(\.ci|benchmarks|client|console|deploy|docs|examples|runs|scripts|tests)/[\w@*./-]*", word):
        assert [*ROOT.glob(word.rstrip("/")), *ROOT.glob(f"{word}.py")], f"There is no {word}."


def _parse(name, arguments):
    parser = product.parser(name)
    parser.parse_args(arguments)
    leaf = product.subcommands(parser).get((arguments and arguments[0]) or "", parser)
    given = {word.partition("=")[0] for word in takewhile("--".__ne__, arguments) if word.startswith("--")}
    assert given <= product.flags(leaf), "argparse takes the start of a flag for the flag, and a page must not."


def _request(arguments):
    url = urlsplit(next(word for word in arguments if "/api/v1/" in word))
    body = json.loads(arguments[arguments.index("--json") + 1]) if "--json" in arguments else None
    asked = f"{'POST' if body else 'GET'} {url.path.partition('/api/v1')[2]}"
    routes = product.operations().items()
    [operation] = [each for route, each in routes if re.fullmatch(re.sub(r"{\w+}", "[^/]+", route), asked)]
    assert parse_qs(url.query).keys() <= {each["name"] for each in operation["parameters"]}
    if body:
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        Schema(schema | {"components": product.openapi()["components"]}).validate(body)


def _extras(wanted, beside):
    """A path starts at the top of the checkout, unless it climbs out of the page's folder."""
    for folder, extras in re.findall(r"(?:^| )(\.[\w./]*)\[([^]]+)]", " ".join(wanted)):
        start = beside if folder.startswith("..") else ROOT
        project = tomllib.loads((start / folder / "pyproject.toml").read_text())["project"]
        assert set(extras.split(",")) <= project["optional-dependencies"].keys()
