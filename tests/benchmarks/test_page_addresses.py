"""`benchmarks.pages` refuses to run while a route is missing from its addresses, and it is too slow to run here."""

from collections import defaultdict

from django.conf import settings

from benchmarks.pages.addresses import PAGES, REPORTS, listed
from benchmarks.pages.plans import uncovered
from people.roles import COMMAND_LINE
from people.tokens import add_token

ADDRESSES = [address.format_map(defaultdict(lambda: 1)) for _, address in listed(PAGES) + listed(REPORTS)]


def test_every_route_that_answers_get_is_timed_or_has_a_reason_not_to_be(signed_in):
    cookie = signed_in("ada").cookies[settings.SESSION_COOKIE_NAME]
    headers = {"Cookie": f"{cookie.key}={cookie.value}", "Authorization": f"Bearer {add_token(COMMAND_LINE, 'ada')}"}
    assert uncovered([each for each in ADDRESSES if each != "/workers/"], headers) == ["workers/"]
