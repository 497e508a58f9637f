"""A function that runs only when Sayso grants it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sayso_client.api import Api
from sayso_client.calls import Call, Traits
from sayso_client.performing import perform
from sayso_client.plain import digest
from sayso_client.signatures import Signature
from sayso_client.threads import Keys, Thread
from sayso_client.transport import run_now

if TYPE_CHECKING:
    from sayso_client.client import Client


class Guard:
    def __init__(
        self,
        client: Client,
        function: Callable[..., Any],
        *,
        name: str | None,
        traits: Traits,
        wait: float | None,
        key: Callable[[dict[str, Any]], str] | None,
        ignore: Collection[str],
    ) -> None:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{function.__name__} is a generator, whose work would come after its report.")
        self._client, self._function, self._traits, self._wait, self._key = client, function, traits, wait, key
        self._name, self._signature = name or function.__name__, Signature(function, ignore)
        self._is_async, self._fresh_keys = inspect.iscoroutinefunction(function), Keys(repeatable=False)
        if strangers := set(traits.secret) - set(self._signature.shown):
            raise TypeError(f"`secret` names {sorted(strangers)}, which {function.__name__} does not take.")

    def wrapper(self) -> Callable[..., Any]:
        def blocking(*args: Any, **kwargs: Any) -> Any:
            return run_now(self._call(self._client.blocking, args, kwargs))

        async def awaited(*args: Any, **kwargs: Any) -> Any:
            return await self._call(self._client.aio, args, kwargs)

        return functools.wraps(self._function)(awaited if self._is_async else blocking)

    async def _call(self, api: Api, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        signature, traits = self._signature, self._traits
        given, shown = signature.bind(args, kwargs)

        async def run(approved: dict[str, Any]) -> Any:
            value = signature.call(signature.approved(given, approved))
            return await value if inspect.isawaitable(value) else value

        if preview := traits.preview:

            def typed_preview(**approved: Any) -> Any:
                values = signature.approved(given, approved)
                return preview(**{name: values[name] for name in signature.shown})

            traits = replace(traits, preview=typed_preview)
        thread = self._client.current_thread()
        with self._key_for(thread, shown) as key:
            call = Call(
                thread=thread,
                key=key,
                tool=self._name,
                args=shown,
                traits=traits,
                schema=signature.schema,
                description=inspect.getdoc(self._function),
            )
            done = await perform(api, call, run, self._wait)
        return signature.restore(done.value) if done.replayed else done.value

    def _key_for(self, thread: Thread, args: dict[str, Any]) -> AbstractContextManager[str]:
        if self._key:
            return nullcontext(digest(self._name, str(self._key(args))))
        is_fresh = self._traits.effect == "read" or thread is self._client.own_thread
        return (self._fresh_keys if is_fresh else thread.keys).take(digest(thread.id, thread.step, self._name, args))
