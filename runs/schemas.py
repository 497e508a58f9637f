"""The base class of every request body in the API."""

from pydantic import BaseModel, ConfigDict


class Body(BaseModel):
    """A request's body. A key that Sayso does not know is refused, never ignored."""

    model_config = ConfigDict(extra="forbid")
