"""Reads the JSON body of an API request, and refuses one that is nested too deeply for any code to walk."""

import json
from typing import Any

from django.http import HttpRequest
from ninja.parser import Parser

from people.refusals import Refusal
from sayso import codec

MAX_DEPTH = 128


class Unreadable(Refusal):
    title = "Bad request"


class BodyParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        try:
            body = codec.loads(request.body)
            if not _is_too_deep(body):
                return body
        except RecursionError:
            pass
        except json.JSONDecodeError as error:
            raise Unreadable(f"The body is not valid JSON: {error}.") from None
        except UnicodeDecodeError:
            raise Unreadable("The body is not valid JSON: it is not UTF-8.") from None
        except ValueError:
            raise Unreadable("The body holds a number with too many digits. Send it as text.") from None
        raise Unreadable(f"The body is nested more than {MAX_DEPTH} levels deep, so Sayso does not parse it.")


def _is_too_deep(body: Any) -> bool:
    level = [body]
    for _ in range(MAX_DEPTH + 1):
        if not (containers := [each for each in level if isinstance(each, dict | list)]):
            return False
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    return True
