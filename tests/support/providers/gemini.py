"""The Gemini API's generateContent, with a Gemini 3 model: the first call of each reply is signed."""

import base64
import re

from tests.support.providers import files
from tests.support.providers.server import Call, StandIn, Words, tokens_in, words_of

# What Google documents for a call that another model made, as pydantic-ai's `GoogleModel` sends it.
_UNSIGNED = base64.b64encode(b"skip_thought_signature_validator").decode()


def _having(content, key):
    return [part for part in content["parts"] if key in part]


def valid_names(server, body):
    """https://github.com/SuperClaude-Org/SuperGemini_Framework/issues/12, https://github.com/kaitranntt/ccs/issues/25"""
    for tool in body.get("tools", []):
        for function in tool["functionDeclarations"]:
            if not re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,63}", function["name"]):
                yield f"Invalid function name {function['name']!r}. Must start with a letter or an underscore."


def every_call_is_answered(server, body):
    """https://github.com/google-gemini/gemini-cli/issues/4217"""
    calls = 0
    for content in [*body["contents"], {"parts": []}]:
        if len(_having(content, "functionResponse")) != calls:
            yield "The number of function response parts must equal the number of function call parts."
        calls = len(_having(content, "functionCall"))


def calls_of_this_turn_are_signed(server, body):
    """https://github.com/end-4/dots-hyprland/pull/3596"""
    contents = body["contents"]
    turn = max(index for index, each in enumerate(contents) if each["role"] == "user" and _having(each, "text"))
    for content in contents[turn:]:
        for first in _having(content, "functionCall")[:1]:
            if first.get("thoughtSignature") not in {*server.signatures, _UNSIGNED}:
                yield "Function call is missing a thought_signature in functionCall parts."


class Gemini(StandIn):
    default_model = "gemini-3-flash-preview"
    file_limits = files.GEMINI
    rules = (valid_names, every_call_is_answered, calls_of_this_turn_are_signed)

    def reset(self):
        super().reset()
        self.signatures = []

    def connect(self, name, **options):
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        return GoogleModel(name, provider=GoogleProvider(base_url=self.url, api_key="unused"), **options)

    def render(self, reply, body):
        parts = [
            {"functionCall": {"name": part.name, "args": part.args, **({"id": part.id} if part.id else {})}}
            if isinstance(part, Call)
            else {"text": part}
            for part in reply.parts
        ]
        content = {"role": "model", "parts": parts}
        for signed in (_having(content, "functionCall") or parts[-1:])[:1]:
            signed["thoughtSignature"] = base64.urlsafe_b64encode(self.new_id("s").encode()).decode()
            self.signatures.append(signed["thoughtSignature"])
        asked, said = tokens_in(self.prompt(body)), tokens_in(parts)
        return {
            "candidates": [{"content": content, "finishReason": reply.finish or "STOP"}],
            "usageMetadata": {"promptTokenCount": asked, "candidatesTokenCount": said, "totalTokenCount": asked + said},
            "modelVersion": self.default_model,
        }

    def events(self, response, body):
        """Each event is a `GenerateContentResponse`. A call comes whole, and a text's signature after its last word."""
        if not response.get("candidates"):
            yield response
            return
        candidate, asked = response["candidates"][0], response["usageMetadata"]["promptTokenCount"]
        so_far = response | {"usageMetadata": {"promptTokenCount": asked, "totalTokenCount": asked}}
        last = {"text": ""}
        for part in candidate["content"]["parts"]:
            pieces = [part]
            if "text" in part:
                kind = {"thought": True} if part.get("thought") else {}
                pieces = [{"text": word, **kind} for word in words_of(part["text"])]
                last = part | {"text": ""} if "thoughtSignature" in part else last
            for piece in pieces:
                event = so_far | {"candidates": [{"content": {"role": "model", "parts": [piece]}}]}
                yield Words("" if piece.get("thought") else piece.get("text", ""), event)
        yield response | {"candidates": [candidate | {"content": {"role": "model", "parts": [last]}}]}

    def error(self, message):
        return {"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}

    def prompt(self, body):
        parts = [part for content in body["contents"] for part in content["parts"]]
        return [body.get("tools"), body.get("systemInstruction"), *parts]

    def results(self, body):
        parts = [part for content in body["contents"] for part in _having(content, "functionResponse")]
        return [text for part in parts for text in part["functionResponse"]["response"].values()]

    def max_tokens(self, body):
        return body["generationConfig"]["maxOutputTokens"]
