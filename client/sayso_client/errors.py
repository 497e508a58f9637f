"""Why a guarded call did not give a result. The text of a `Stopped` is written for a model to read."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sayso_client.actions import Action


MAY_HAVE_HAPPENED = "This call may have taken effect. Do not repeat it: a person will check."
STARTED_EARLIER = "The same call was started earlier and may have taken effect. Do not work around it: try it later."


class ToolError(Exception):
    """Raise it in a tool to say that it failed and that nothing happened."""


class SaysoError(Exception):
    """Unless it is `Unknown`, this call did not run the tool."""


class Unavailable(SaysoError):
    """Sayso gave no answer, or one that makes no sense."""


class Refused(SaysoError):
    """Sayso turned the request itself down: a wrong token, a cancelled thread, a key used for another call."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(status, detail)
        self.status, self.detail = status, detail

    def __str__(self) -> str:
        return f"Sayso refused the request ({self.status}): {self.detail}"


class Invalid(Refused):
    """The arguments do not fit the tool's schema."""

    def __str__(self) -> str:
        return f"This call did not run, because its arguments are not valid. {self.detail}"


class Stopped(SaysoError):
    def __init__(self, action: Action) -> None:
        super().__init__(action)
        self.action, self.reason = action, action.reason or ""


class Rejected(Stopped):
    """A person, a policy or a deadline said no, or the action was withdrawn."""

    @property
    def revise(self) -> bool:
        """Whether a person asked for the changes in `reason`, and expects to be asked again."""
        return self.action.revise

    def __str__(self) -> str:
        if self.revise:
            return f"This call did not run. A person asked for these changes. Make them, and call again: {self.reason}"
        return f"This call was refused and did not run. Do not try it again unasked. {self.reason}".strip()


class Failed(Stopped):
    """An earlier call with the same key ran the tool, which failed without changing anything."""

    def __str__(self) -> str:
        return f"This call failed, and changed nothing. {self.reason}".strip()


class Pending(Stopped):
    """The wait ended before the decision. The same call, made again, picks it up."""

    def __str__(self) -> str:
        if self.action.delayed_until:
            return (
                f"This call has not run yet: it is cleared, and must wait until {self.action.delayed_until} so that "
                "a person can stop it. To run it, make the same call again then, with the same arguments."
            )
        return (
            f"This call has not run yet: it is waiting for approval at {self.action.url}. "
            "To get the decision, make the same call again with the same arguments."
        )


class Unknown(Pending):
    """An earlier attempt has started and not reported, so the call may have happened."""

    def __str__(self) -> str:
        return (
            "This call was started earlier, and whether it took effect is not known yet. It was not run again. "
            f"Do not work around it: it will be settled at {self.action.url}, and the same call then gives the outcome."
        )
