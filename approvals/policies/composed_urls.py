"""Finds the URLs in a call's arguments, and says whether the agent composed one itself.

A tool may fetch whatever it is given, so anything that could be an address counts, with a scheme or without.
"""

import re
from collections.abc import Iterator
from html import escape
from itertools import islice
from typing import Any
from urllib.parse import urlencode

from approvals.policies.origins.sources import histories_behind
from approvals.policies.rules import CallFacts
from runs.history import History
from runs.models import AgentVersion, Run
from runs.redaction.masking import leaves
from runs.states import Flag, StepKind, StepState
from runs.steps import Step
from sayso.tools import NOT_WRITES

MAX_URLS = 100
MAX_LENGTH = 4000

_START = re.compile(
    r"""(?P<scheme> \b[a-z][a-z0-9+]{0,30} (?: :[/\\]{2} | %3a%2f%2f ) | https?:(?=\S) | (?<!\S)//(?=[\w\[]) )
      | (?<![\w.。/\\-]) (?P<host> [\w-]++ (?:[.。][\w-]++)++ | localhost | \[[0-9a-f]*+:[0-9a-f:.]++\] ) (?!://)
        (?P<more> \.? (?: :\d++ )? (?: [/\\] | [?\#]\S ) )?""",
    re.IGNORECASE | re.VERBOSE,
)
_PUNCTUATION = re.compile(r"""[.,;:!?)\]}>"'`]{1,3}$""")
# What a shell or a program adds to a quoted text: 'a'b, 'a'"b", "a" + b and 'a' || b.
_JOINED = re.compile(r"""['"](?:[\w$'"`]|\s{0,9}(?:\+|\|\|)\s{0,9}\S)\S{0,4000}""")
_KEY_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_URL_KEYS = {"url", "urls", "uri", "uris", "href"}
_HOST_KEYS = {"host", "hosts", "hostname", "domain", "domains", "server", "site", "website", "link", "endpoint"}
_PATH_KEYS = {"path", "pathname", "route", "endpoint", "slug", "suffix", "resource"}
# What an HTTP tool sends to the same address besides its path.
_QUERY_KEYS = {
    "query", "querystring", "qs", "params", "parameters", "fragment", "subdomain", "headers", "cookies", "body", "data",
    "q", "param", "header", "cookie", "referer", "referrer", "auth", "json", "payload", "form",
}  # fmt: skip
_COMMON_DOMAINS = {"com", "net", "org", "edu", "gov", "info", "biz", "xyz", "app", "dev", "top", "site", "example"}
_FILE_ENDINGS = {
    "bak", "cc", "cfg", "conf", "cpp", "cs", "css", "csv", "docx", "go", "gz", "html", "ini", "jar", "java", "jpg",
    "js", "json", "jsx", "lock", "log", "md", "pdf", "php", "png", "py", "rb", "rs", "sh", "sql", "svg", "toml", "ts",
    "tsx", "txt", "xlsx", "xml", "yaml", "yml", "zip",
}  # fmt: skip
# After a whole URL there may be a slash, a fragment and a sentence's punctuation, and then it must be over.
_END = r"""/?(?:\#[^\s"'<>]*)?(?:[.,;:!?*_]{0,3}(?:[\s"'<>`)\]}|“”’»]|\\[nrt"]|$)|[。，、；）」])"""


def urls_in(args: dict[str, Any], schema: dict[str, Any]) -> list[str]:
    """Return each URL in the arguments, up to one more than `MAX_URLS`.

    One that is split over several is put together.
    """
    described = schema.get("properties", {})
    embedded: list[str] = []
    whole, path, query = [], "", []
    for name, value in args.items():
        about = described[name] if isinstance(described.get(name), dict) else {}
        if "default" in about and about["default"] == value:
            continue
        hint = {"uri": {"url"}, "hostname": {"host"}}.get(str(about.get("format")), set())
        for words, key, text in _texts({name: value}, hint, ""):
            if _is_one_url(text, words):
                whole.append(text)
                continue
            if len(embedded) <= MAX_URLS:
                embedded += islice(_embedded_urls(text), MAX_URLS + 1)
            if words & _PATH_KEYS or text.startswith("/"):
                path += f"/{text.lstrip('/')}"
            elif words & _QUERY_KEYS or text.startswith(("?", "&")):
                query.append(text.lstrip("?&") if key == name else urlencode({key: text}))
    if path or query:
        tail = (path + ("?" + "&".join(query) if query else ""))[: MAX_LENGTH + 1]
        whole = [base.rstrip("/") + tail for base in whole[: MAX_URLS + 1]]
    return list(dict.fromkeys([*whole, *embedded]))[: MAX_URLS + 1]


def appears_whole_in(url: str, text: str) -> bool:
    """Return whether the text has this URL, and not merely a longer one that begins or ends with it.

    `http://` or `https://`, the case of the host and a final slash make no difference. The case of the path does, since
    it could carry data.
    """
    host, rest = _host_and_rest(url)
    for spelling in {rest, escape(rest, quote=False), rest.replace("/", "\\/")}:
        if spelling in text:
            start = r"(?:(?<=//)|(?<=\\/\\/)|(?<![\w.@%/-]))"
            if re.search(f"{start}(?i:{re.escape(host)}){re.escape(spelling)}{_END}", text):
                return True
    return False


def is_quoted_in(url: str, text: str) -> bool:
    """Return whether the text has it at all, whole or not."""
    return "".join(_host_and_rest(url)).casefold() in text.casefold()


def _host_and_rest(url: str) -> tuple[str, str]:
    bare = re.sub(r"(?i)^(https?:)?//", "", url).removesuffix("/")
    [host] = re.findall(r"^[a-zA-Z0-9.-]*", bare)
    return host, bare[len(host) :]


def _texts(value: Any, words: set[str], key: str) -> Iterator[tuple[set[str], str, str]]:
    """Yield every text and number in a value, with the words of the keys that lead to it and the last of those keys."""
    if isinstance(value, dict):
        for name, item in value.items():
            is_bare_parameter = words & _QUERY_KEYS and not any(leaves(item))
            if key and (is_bare_parameter or _START.search(name)):
                yield words, key, name  # A key can be a URL, or carry data, as well as a value can.
            yield from _texts(item, words | {word.lower() for word in _KEY_WORD.findall(name)}, name)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, words, key)
    elif isinstance(value, str) or words & (_QUERY_KEYS | _PATH_KEYS):
        yield from ((words, key, text.strip()) for text in leaves(value) if text.strip())


def _is_one_url(text: str, words: set[str]) -> bool:
    """Return whether a whole value is a URL.

    Such a value counts to its very end, since a client sends spaces and quotation marks along too.
    """
    if words & _URL_KEYS and not re.match(r"/(?![/\\])", text):
        return True
    if (start := _START.match(text)) is None:
        return False
    return bool(words & _HOST_KEYS) or _is_address(start, alone=start.end() == len(text))


def _embedded_urls(text: str) -> Iterator[str]:
    """Yield the URLs inside a longer text.

    One in quotation marks runs to the closing mark, and any other to a space.
    """
    position = 0
    while start := _START.search(text, position):
        position, before = start.end(), text[max(start.start() - 1, 0) : start.start()]
        if before == "@" and start["host"]:
            # Without a path it is an email address. With one, what comes before the @ is sent too.
            if start["more"]:
                yield text
        elif _is_address(start, alone=False):
            if before in ("'", '"') and (closing := text.find(before, position)) > 0:
                joined = _JOINED.match(text, closing)
                url = text[start.start() : joined.end() if joined else closing]
            else:
                word = text[start.start() : start.start() + MAX_LENGTH + 4].split(maxsplit=1)[0]
                url = _PUNCTUATION.sub("", word)
            position = max(position, start.start() + len(url))
            yield url


def _is_address(start: re.Match[str], *, alone: bool) -> bool:
    """Tell `data.example.com` and `example.com/a` from `setup.py`, `os.path.join()` and `1.5/2`."""
    if start["scheme"]:
        return True
    labels = start["host"].lower().replace("。", ".").split(".")
    ending = labels[-1]
    is_named = len(ending) > 1 and ending[0].isalpha()
    if start["more"]:
        return is_named or len(labels) == 4 or ending.endswith("]")
    # A bare host can carry data only in a subdomain.
    is_domain = is_named and ending not in _FILE_ENDINGS and (alone or len(ending) == 2 or ending in _COMMON_DOMAINS)
    return is_domain and len(labels) > 2


def holds_composed_url(run: Run, history: History, step: Step, call: CallFacts) -> bool:
    """Return whether a read in a tainted run has a URL that appears whole in nothing that the run was given or read."""
    if call.effect not in NOT_WRITES or Flag.TAINTED not in call.flags:
        return False
    if not (found := urls_in(call.args, call.schema)):
        return False
    if len(found) > MAX_URLS or max(map(len, found)) > MAX_LENGTH:
        return True
    search = _UrlSearch(call, found, step)
    search.look_in(call.schema)
    for each, its_history, _ in histories_behind(run, history, step.batch or step.proposed_in):
        if search.through(each, its_history):
            return False
    return True


class _UrlSearch:
    """A search for the call's URLs in what the run has read.

    The agent's own words vouch for nothing, whoever repeats them.
    """

    def __init__(self, call: CallFacts, found: list[str], step: Step) -> None:
        self._call, self._found, self._step = call, found, step
        self._missing = set(found)

    def through(self, run: Run, history: History) -> bool:
        """Search one run, and its children where they passed a URL on. Returns whether all are found now."""
        steps = [step for step in history.steps if step.kind is StepKind.TOOL and step is not self._step]
        for step in reversed(steps):
            if step.child:
                self._through_child(step)
            else:
                told = [step.outcome.get(key) for key in ("result", "error", "reason")]
                self.look_in([told, [[edit.data["edit"], edit.data["reason"]] for edit in step.edits]], echoes=[step])
            if not self._missing:
                return True
        for said in history.said:
            earlier = [step for step in steps if step.first and step.first.seq < said.seq]
            for message in said.data["messages"]:
                if message["role"] in ("user", "system", "tool"):
                    self.look_in(message["content"], echoes=earlier if message["role"] == "tool" else [])
        for given in _given(run, history):
            self.look_in(given)
        return not self._missing

    def look_in(self, value: Any, echoes: list[Step] | None = None) -> None:
        """Cross off the URLs that appear in a value.

        `echoes` are the calls whose arguments the value may merely repeat.
        """
        text = _as_lines(value)
        if here := {url for url in self._missing if appears_whole_in(url, text)}:
            own = _as_lines([step.asked for step in echoes or () if not self._has_fetched_the_same(step)])
            self._missing -= {url for url in here if not is_quoted_in(url, own)}

    def _has_fetched_the_same(self, step: Step) -> bool:
        """Return whether a step has already fetched these URLs.

        To ask the same tool for the same URLs again, as for a page's next part, tells nobody anything new.
        """
        has_run = step.tool == self._call.tool and step.state is StepState.DONE
        return has_run and urls_in(step.args, self._call.schema) == self._found

    def _through_child(self, step: Step) -> None:
        """Search what a child had read, if its output has a missing URL. The output itself is only a model's words."""
        output = _as_lines(step.outcome.get("result"))
        if any(is_quoted_in(url, output) for url in self._missing):
            for child in Run.objects.filter(id=step.child, erased_at=None):
                self.through(child, History.of(child))


def _given(run: Run, history: History) -> Iterator[Any]:
    """Yield what people and the agent's code gave the run. A child's input is its parent's words, and is left out."""
    yield None if run.parent_id else history.input
    yield history.context
    yield [note.data["note"] for notes in history.notes.values() for note in notes]
    yield [message for message in history.created.data.get("earlier", []) if message["kind"] != "replied"]
    yield [history.fork.get("instructions"), *(step.outcome.get("instructions") for step in history.steps)]
    yield list(AgentVersion.objects.filter(agent=run.agent, version=run.version).values_list("text", flat=True))


def _as_lines(value: Any) -> str:
    return "\n".join([*leaves(value), *_keys(value)])


def _keys(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (key for key in value if isinstance(key, str))
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _keys(item)
