"""The contexts of this sandbox, and each language's default one."""

import asyncio
import os
import uuid
from http import HTTPStatus

from .context import Context, Identity
from .refusal import Refusal

MAX_CONTEXTS = 16


class Contexts:
    def __init__(self, home: str, env_socket: str, stop_seconds: float) -> None:
        self._home = home
        self._env_socket = env_socket
        self._stop_seconds = stop_seconds
        self._by_id: dict[str, Context] = {}
        self._default_ids: dict[str, str] = {}

    def identities(self) -> list[Identity]:
        return [context.identity for context in self._by_id.values()]

    def get(self, context_id: str) -> Context:
        if context_id not in self._by_id:
            raise Refusal(f"the context {context_id[:80]!r} was not found", HTTPStatus.NOT_FOUND)
        return self._by_id[context_id]

    def default(self, language: str, warm: bool = False) -> Context:
        if self._default_ids.get(language) not in self._by_id:
            self._default_ids[language] = self._add(language, self._home, warm).identity.id
        return self._by_id[self._default_ids[language]]

    async def create(self, language: str, cwd: str) -> Identity:
        cwd = os.path.normpath(os.path.join(self._home, os.path.expanduser(cwd)))
        if not (os.path.isdir(cwd) and os.access(cwd, os.X_OK)):
            raise Refusal(f"cwd {cwd[:200]!r} is not a folder that the sandbox's user can enter")
        context = self._add(language, cwd)
        try:
            await context.started()
        except Refusal:
            if context.identity.id in self._by_id:
                await self.remove(context.identity.id)
            raise
        return context.identity

    async def restart(self, context_id: str) -> None:
        old = self.get(context_id)
        new = self._open(old.identity)
        await old.close("restarted")
        await new.started()

    async def remove(self, context_id: str) -> None:
        context = self.get(context_id)
        del self._by_id[context_id]
        await context.close("removed")

    async def close(self) -> None:
        await asyncio.gather(*(context.close("shut down") for context in self._by_id.values()))

    def _add(self, language: str, cwd: str, warm: bool = False) -> Context:
        if len(self._by_id) >= MAX_CONTEXTS:
            raise Refusal(f"a sandbox has at most {MAX_CONTEXTS} contexts; remove one", HTTPStatus.CONFLICT)
        return self._open(Identity(str(uuid.uuid4()), language, cwd), warm)

    def _open(self, identity: Identity, warm: bool = False) -> Context:
        self._by_id[identity.id] = Context(identity, self._env_socket, self._stop_seconds, warm)
        return self._by_id[identity.id]
