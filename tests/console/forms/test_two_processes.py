"""A form whose copies reach different web processes."""

import re
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.support.processes import Installation, await_ready
from tests.support.visiting import PASSWORD


def test_copies_sent_together_to_two_web_processes_make_one_token(production, tmp_path):
    (tmp_path / "other").mkdir()
    urls = {name: production.env[f"SAYSO_{name.upper()}"] for name in ("database_url", "redis_url")}
    with Installation(tmp_path / "other", **urls) as other, httpx.Client(trust_env=False, timeout=60) as browser:
        servers = [site.spawn("web") for site in (production, other)]
        production.sayso("user", "password", "ada", "--password-stdin", input=PASSWORD)
        for server in servers:
            await_ready(server)

        def opened(path):
            token = re.search(r'csrfmiddlewaretoken" value="(\w+)', browser.get(production.url + path).text)[1]
            return {"csrfmiddlewaretoken": token}

        signing_in = opened("/accounts/login/") | {"login": "ada", "password": PASSWORD}
        browser.post(f"{other.url}/accounts/login/", data=signing_in)
        form = opened("/people/tokens/add/") | {"user": "ada", "note": "tapped"}
        with ThreadPoolExecutor(8) as threads:
            addresses = [f"{site.url}/people/tokens/add/" for site in (production, other)] * 4
            answers = list(threads.map(lambda address: browser.post(address, data=form).text, addresses))
    assert (len(set(answers)), 'id="secret"' in answers[0]) == (1, True)
    assert production.sayso("token", "list").count("tapped") == 1
