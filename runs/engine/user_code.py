"""Keeps users' code away from Sayso's database, and describes its exceptions for the journal.

A process has one Django, and it is Sayso's. So `get_user_model()` or a model of the user's own would silently work on
Sayso's tables. This is a guard against mistakes, and no sandbox.
"""

import inspect
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from django.db import connection as default_connection
from django.db.backends.signals import connection_created
from django.db.models.signals import class_prepared

import runs
import sayso
from sayso.context import inside_users_code
from sayso.exceptions import DefinitionError
from sayso.name_clashes import OWN_PACKAGES

WAY_OUT = (
    "The Django in this process is Sayso's own, so agents and tools cannot use it. "
    "Keep the code that needs your models in your application, and reach it with app_tools or Tool.http."
)


def guard_database() -> None:
    """Refuse queries and model definitions while `inside_users_code` is set."""
    connection_created.connect(_on_connection)
    class_prepared.connect(_on_model)


def guard_threads() -> None:
    """Also refuse a connection to any thread that runs none of Sayso's code, such as one that a tool started.

    A new thread does not inherit `inside_users_code`. Only a process that is all Sayso's can ask for this.
    """
    connection_created.connect(_on_connection_in_any_thread)


def refuse_transaction() -> None:
    """Raise if a workflow has opened a transaction, in which its steps would not commit before they run."""
    if default_connection.in_atomic_block:
        raise DefinitionError(f"A workflow opened a transaction on Sayso's database. {WAY_OUT}")


def with_way_out(message: str) -> str:
    """Add the way out to an error's message, if it is how Django complains of a second project in one process."""
    is_complaint = "explicit app_label" in message or "Settings already configured" in message
    return f"{message} {WAY_OUT}" if is_complaint else message


def _on_connection(connection: Any, **_: Any) -> None:
    if _on_query not in connection.execute_wrappers:
        connection.execute_wrappers.insert(0, _on_query)
    if inside_users_code.get():
        connection.close()
        raise _refusal()


def _on_connection_in_any_thread(connection: Any, **_: Any) -> None:
    frame = inspect.currentframe()
    while frame and (frame := frame.f_back):
        module = str(frame.f_globals.get("__name__"))
        # Sayso's database backend is on the stack of every query, whoever makes it.
        if module.partition(".")[0] in OWN_PACKAGES and module != type(connection).__module__:
            return
    connection.close()
    raise _refusal()


def _on_query(execute: Callable[..., Any], *arguments: Any) -> Any:
    if inside_users_code.get():
        raise _refusal()
    return execute(*arguments)


def _on_model(sender: type, **_: Any) -> None:
    if inside_users_code.get():
        raise DefinitionError(f"The model {sender.__name__} would be stored in Sayso's database. {WAY_OUT}")


def _refusal() -> DefinitionError:
    return DefinitionError(f"This code tried to use Sayso's database. {WAY_OUT}")


_OWN_CODE = tuple(f"{Path(package.__file__ or '').parent}/" for package in (runs, sayso))


def message_of(error: BaseException) -> str:
    """Return an exception's message, or its class's name if it has none."""
    try:
        return str(error)[:10_000] or type(error).__name__
    except Exception:  # Printing an exception runs its author's code.
        return type(error).__name__


def describe(error: BaseException) -> str:
    """Return an exception's class and message."""
    name, message = type(error).__name__, message_of(error)
    return name if message == name else with_way_out(f"{name}: {message}")


def trace(error: BaseException) -> str:
    """Return an exception's traceback, without the engine's own frames."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(_OWN_CODE)]
    return "".join(traceback.format_list(frames[-30:])) + describe(error)
