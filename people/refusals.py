"""The ways in which a request is turned down. Pages, the API and commands each present these in their own form."""


class Refusal(Exception):
    """A request that changed nothing. The message is for the person who made it."""

    status = 400
    title = "That did not work"


class Forbidden(Refusal):
    status = 403
    title = "Not allowed"


class NotFound(Refusal):
    status = 404
    title = "Not found"


class Conflict(Refusal):
    status = 409
    title = "No longer possible"


class Invalid(Refusal):
    status = 422
    title = "Invalid input"

    def __init__(self, message: str, problems: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.problems = problems or {}

    @classmethod
    def at(cls, problems: dict[str, str]) -> "Invalid":
        """From what is wrong at each place, such as `args.amount`."""
        return cls("; ".join(f"{place}: {text}" for place, text in problems.items()) + ".", problems)


class Throttled(Refusal):
    status = 429
    title = "Too many attempts"


class Misconfigured(Refusal):
    """The installation itself is set up in a way that cannot work."""

    status = 503
    title = "Sayso is not set up correctly"
