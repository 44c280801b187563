"""`POST /v1/predict`, served by Tornado on a thread of its own."""

import asyncio
import hmac
import json
import logging
import threading
import time
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

import msgspec
from tornado import httpserver, netutil, web

from bayesd.config.schema import Api
from bayesd.engine.requests import Answerer
from bayesd.errors import UserError
from bayesd.events.messages import Message, Reject
from bayesd.model.model import Model

MAX_BODY_BYTES = 4_000_000
MAX_EVENTS = 10_000
MAX_HEADER_BYTES = 16_384
MAX_CONNECTIONS = 256
IDLE_SECONDS = 75  # for a request's headers; longer than load balancers keep a connection idle
BODY_SECONDS = 10
STATUSES = {"not_json": 400, "too_large": 413}  # any other bad event is 422

Serving = Callable[[], tuple[Answerer, Model] | None]
CountRequest = Callable[[int, int, float], None]  # the status, the events answered and the seconds

_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Refusal(web.HTTPError):
    def __init__(self, status: int, code: str, cause: str) -> None:
        super().__init__(status)
        self.body = _error(code, cause)


class JsonHandler(web.RequestHandler):
    events_answered = 0

    def set_default_headers(self) -> None:
        self.clear_header("Server")
        self.set_header("Content-Type", "application/json")
        self.set_header("X-Content-Type-Options", "nosniff")

    def write_error(self, status_code: int, **details: Any) -> None:
        error = details.get("exc_info", (None, None))[1]
        if status_code == 401:
            self.set_header("WWW-Authenticate", "Bearer")
        self.finish(error.body if isinstance(error, Refusal) else _error("bad_request", "use POST /v1/predict"))

    def log_exception(self, kind: Any, error: Any, traceback: Any) -> None:
        if not isinstance(error, web.HTTPError):  # Tornado's own line would quote the request
            logging.getLogger(__name__).error("a request failed", exc_info=error)


@web.stream_request_body
class NotFound(JsonHandler):
    def prepare(self) -> None:
        raise web.HTTPError(404)


@web.stream_request_body
class Description(JsonHandler):
    def data_received(self, chunk: bytes) -> None:
        pass

    def get(self) -> None:
        self.finish(files(__package__).joinpath("openapi.json").read_bytes())


@web.stream_request_body
class Predict(JsonHandler):
    def initialize(self, serving: Serving, token: bytes | None) -> None:
        self._serving, self._token, self._body = serving, token, bytearray()

    def prepare(self) -> None:
        """Before any of the body is read."""
        scheme, _, given = self.request.headers.get("Authorization", "").partition(" ")
        if self._token and not (scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), self._token)):
            raise Refusal(401, "unauthorized", "expected the header Authorization: Bearer TOKEN")
        length = self.request.headers.get("Content-Length", "")
        if length.isdecimal() and (len(length) > 20 or int(length) > MAX_BODY_BYTES):
            raise Refusal(413, "too_large", f"a body may have at most {MAX_BODY_BYTES} bytes")

    def data_received(self, chunk: bytes) -> None:
        self._body += chunk

    def post(self) -> None:
        if not (serving := self._serving()):
            raise Refusal(503, "not_ready", "the model isn't loaded yet")
        (answerer, model), body, sent = serving, bytes(self._body.removeprefix(BOM_UTF8)), self.request.headers
        is_array = body.lstrip().startswith(b"[")
        headers = [(name, sent[name].encode("latin-1")) for name in answerer.header_names if name in sent]
        values = _elements(body) if is_array else [body]
        messages = [Message("HTTP", 0, row, -1, None, value, headers) for row, value in enumerate(values)]
        answers = answerer.answer(model, messages, time.time())
        parts = [_error(each.reason, each.cause) if isinstance(each, Reject) else each for each in answers]
        self.events_answered = sum(not isinstance(each, Reject) for each in answers)
        if not is_array and isinstance(answers[0], Reject):
            self.set_status(STATUSES.get(answers[0].reason, 422))
        self.finish(b"[%b]" % b",".join(parts) if is_array else parts[0])


class Server(httpserver.HTTPServer):
    open_connections = 0

    def handle_stream(self, stream: Any, address: Any) -> None:
        if self.open_connections >= MAX_CONNECTIONS:
            stream.close()
        else:
            self.open_connections += 1
            super().handle_stream(stream, address)

    def on_close(self, server_conn: object) -> None:
        self.open_connections -= 1
        super().on_close(server_conn)


@contextmanager
def serve(settings: Api, serving: Serving, count: CountRequest) -> Iterator[None]:
    token = settings.token_file.read_bytes().strip() if settings.token_file else None
    if token == b"":
        raise UserError(f"api.token_file: {settings.token_file} is empty")
    host, _, port = settings.listen.rpartition(":")
    try:
        sockets = netutil.bind_sockets(int(port), host.strip("[]"), backlog=MAX_CONNECTIONS)
    except OSError as error:
        raise UserError(f"api.listen: can't listen on {settings.listen} ({error.strerror})") from None
    application = web.Application(
        [("/v1/predict", Predict, {"serving": serving, "token": token}), ("/v1/openapi.json", Description)],
        default_handler_class=NotFound,
        log_function=lambda done: count(done.get_status(), done.events_answered, done.request.request_time()),
    )
    logging.getLogger("tornado.general").setLevel(logging.ERROR)  # it quotes malformed requests
    loop, stopped = asyncio.new_event_loop(), asyncio.Event()

    async def run() -> None:
        limits = {"max_body_size": MAX_BODY_BYTES, "max_header_size": MAX_HEADER_BYTES}
        server = Server(application, idle_connection_timeout=IDLE_SECONDS, body_timeout=BODY_SECONDS, **limits)
        server.add_sockets(sockets)
        await stopped.wait()
        server.stop()
        await server.close_all_connections()

    thread = threading.Thread(target=loop.run_until_complete, args=(run(),), daemon=True)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(stopped.set)
        thread.join(BODY_SECONDS)


def _elements(body: bytes) -> list[bytes]:
    try:
        try:
            values = list(map(bytes, _split_array(body)))
        except msgspec.DecodeError:  # Python's json writes NaN, which only its own parser reads
            values = [json.dumps(each).encode() for each in json.loads(body)]
    except RecursionError:
        raise Refusal(422, "too_deep", "the array is nested too deeply") from None
    except ValueError as error:
        cause = (
            f"{error.msg} at character {error.pos}" if isinstance(error, json.JSONDecodeError) else "it can't be read"
        )
        raise Refusal(400, "not_json", f"not JSON: {cause}") from None
    if len(values) > MAX_EVENTS:
        raise Refusal(413, "too_large", f"an array may have at most {MAX_EVENTS} events")
    return values


def _error(reason: str, cause: str) -> bytes:
    return msgspec.json.encode({"error": {"reason": reason, "cause": cause}})
