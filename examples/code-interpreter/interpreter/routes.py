"""The HTTP routes that E2B's SDK calls."""

import json
from dataclasses import asdict
from http import HTTPStatus
from types import TracebackType
from typing import Any, cast

from tornado.http1connection import HTTP1Connection
from tornado.iostream import StreamClosedError
from tornado.web import Application, RequestHandler, stream_request_body

from .bodies import parse_execute, parse_new_context
from .call import Call
from .contexts import Contexts
from .refusal import Refusal

MAX_BODY_BYTES = 8 << 20


@stream_request_body
class Route(RequestHandler):
    def initialize(self, contexts: Contexts) -> None:
        self.contexts = contexts
        self._received = bytearray()

    def data_received(self, chunk: bytes) -> None:
        if len(self._received) <= MAX_BODY_BYTES:
            self._received += chunk

    def body(self) -> bytes:
        if len(self._received) > MAX_BODY_BYTES:
            message = f"a request is at most {MAX_BODY_BYTES >> 20} MiB; upload large data as a file"
            raise Refusal(message, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        return bytes(self._received)

    def reply(self, value: object) -> None:
        self.set_header("Content-Type", "application/json")
        self.write(json.dumps(value))

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        error = kwargs["exc_info"][1] if "exc_info" in kwargs else None
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.set_header("X-Content-Type-Options", "nosniff")
        if isinstance(error, Refusal):
            self.set_status(error.status)
            self.write(str(error))
        else:
            self.write(HTTPStatus(status_code).phrase)

    def log_exception(
        self, typ: type[BaseException] | None, value: BaseException | None, tb: TracebackType | None
    ) -> None:
        # A refusal may quote the request, and the pod's log is not the caller's.
        if not isinstance(value, Refusal):
            super().log_exception(typ, value, tb)


class Execute(Route):
    _call: Call | None = None

    async def post(self) -> None:
        asked = parse_execute(self.body())
        context = self.contexts.get(asked.context_id) if asked.context_id else self.contexts.default(asked.language)
        call = self._call = Call(asked.code, asked.env)
        context.submit(call)
        self.set_header("Content-Type", "application/x-ndjson")
        # Otherwise the first lines wait 40 ms for the headers to be acknowledged.
        cast(HTTP1Connection, self.request.connection).stream.set_nodelay(True)
        try:
            await self.flush()
            while lines := await call.next_lines():
                self.write(lines)
                await self.flush()
        except StreamClosedError:
            call.abandon()

    def on_connection_close(self) -> None:
        super().on_connection_close()
        if self._call:
            self._call.abandon()


class AllContexts(Route):
    def get(self) -> None:
        self.reply([asdict(identity) for identity in self.contexts.identities()])

    async def post(self) -> None:
        asked = parse_new_context(self.body())
        self.reply(asdict(await self.contexts.create(asked.language, asked.cwd)))


class OneContext(Route):
    async def delete(self, context_id: str) -> None:
        await self.contexts.remove(context_id)
        self.reply(None)


class Restart(Route):
    async def post(self, context_id: str) -> None:
        await self.contexts.restart(context_id)
        self.reply(None)


class Health(Route):
    def get(self) -> None:
        self.reply("OK")


def application(contexts: Contexts) -> Application:
    routes = {
        "/execute": Execute,
        "/contexts": AllContexts,
        "/contexts/([^/]+)": OneContext,
        "/contexts/([^/]+)/restart": Restart,
        "/health": Health,
    }
    handlers = [(path, route, {"contexts": contexts}) for path, route in routes.items()]
    return Application([*handlers], log_function=lambda _: None)
