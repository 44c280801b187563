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
from tornado import iostream, netutil, web

from bayesd.config.schema import Api
from bayesd.engine.requests import Answerer
from bayesd.errors import UserError
from bayesd.events.bundled import elements_of, lines_of
from bayesd.events.encode import Prediction, encode_json
from bayesd.events.messages import Message, Reject
from bayesd.model.model import Model
from bayesd.service.connections import MAX_CONNECTIONS, Server
from bayesd.service.monitoring.metrics import Metrics

MAX_BODY_BYTES = 4_000_000
MAX_EVENTS = 10_000
MAX_HEADER_BYTES = 16_384
IDLE_SECONDS = 75  # for a request's headers; longer than load balancers keep a connection idle
BODY_SECONDS = 10  # to send a request's body, and again to read its answer
UNLIMITED = 1 << 60  # Tornado would refuse a large body with no cause, so the handler counts instead
DRAIN_SECONDS = 10
TURN_SECONDS = 0.01  # of work on an array, before other requests and Kafka have theirs
FIRST_TURN_EVENTS = 128
PAUSE_SECONDS = 0.001
STATUSES = {"not_json": 400, "too_large": 413}  # any other bad event is 422

Serving = Callable[[], tuple[Answerer, Model] | None]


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
        if isinstance(error, Refusal):
            self.finish(error.body)
        elif status_code >= 500:
            self.finish(_error("internal", "bayesd failed. Its log has the cause"))
        else:
            self.finish(_error("bad_request", "use POST /v1/predict"))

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
        self._serving = serving
        self._token = token
        self._body = bytearray()

    def prepare(self) -> None:
        """Before any of the body is read."""
        scheme, _, given = self.request.headers.get("Authorization", "").partition(" ")
        if self._token and not (scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), self._token)):
            raise Refusal(401, "unauthorized", "expected the header Authorization: Bearer TOKEN")
        length = self.request.headers.get("Content-Length", "")
        if length.isdecimal() and (len(length) > 20 or int(length) > MAX_BODY_BYTES):
            raise _body_too_large()
        self._note_use(is_busy=True)

    def data_received(self, chunk: bytes) -> None:
        self._body += chunk
        if len(self._body) > MAX_BODY_BYTES:  # it came in chunks, with no length beforehand
            self.send_error(413, exc_info=(Refusal, _body_too_large(), None))

    async def post(self) -> None:
        try:
            body = bytes(self._body.removeprefix(BOM_UTF8))
            if body.lstrip().startswith(b"["):
                answer = await self._answer_array(_elements(body))
            elif b"\n" in body and (lines := lines_of(body)):
                answer = await self._answer_array(lines)
            else:
                answer = self._answer_one(body)
            await asyncio.wait_for(self.finish(answer), BODY_SECONDS)
        except (TimeoutError, iostream.StreamClosedError):
            self._stream.close()
        finally:
            self._note_use(is_busy=False)

    def write_error(self, status_code: int, **details: Any) -> None:
        if status_code == 405:
            self._note_use(is_busy=False)
        super().write_error(status_code, **details)

    def _answer_one(self, event: bytes) -> bytes:
        (answer,) = self._answer([event], 0)
        if isinstance(answer, Reject):
            self.set_status(STATUSES.get(answer.reason, 422))
        return _as_json(answer)

    async def _answer_array(self, events: list[bytes]) -> bytes:
        if len(events) > MAX_EVENTS:
            raise Refusal(413, "too_large", f"an array may have at most {MAX_EVENTS} events")
        answers: list[bytes] = []
        count = FIRST_TURN_EVENTS
        while True:
            began = time.monotonic()
            done = len(answers)
            answers += map(_as_json, self._answer(events[done : done + count], done))
            if len(answers) == len(events):
                return b"[%b]" % b",".join(answers)
            if time.monotonic() - began < TURN_SECONDS:
                count *= 2
            await asyncio.sleep(PAUSE_SECONDS)

    def _answer(self, events: list[bytes], first: int) -> list[Prediction | Reject]:
        serving = self._serving()
        if not serving:
            raise Refusal(503, "not_ready", "the model isn't loaded yet")
        answerer, model = serving
        sent = self.request.headers
        headers = [(name, sent[name].encode("latin-1")) for name in answerer.header_names if name in sent]
        messages = [Message("HTTP", 0, row, -1, None, event, headers) for row, event in enumerate(events, first)]
        answers = answerer.answer(model, messages, time.time())
        self.events_answered += sum(not isinstance(each, Reject) for each in answers)
        return answers

    def _note_use(self, is_busy: bool) -> None:
        self.settings["server"].note_use(self._stream, is_busy)

    @property
    def _stream(self) -> Any:
        connection: Any = self.request.connection
        return connection.stream


@contextmanager
def serve(settings: Api, serving: Serving, metrics: Metrics) -> Iterator[None]:
    token = settings.token_file.read_bytes().strip() if settings.token_file else None
    if token == b"":
        raise UserError(f"api.token_file: {settings.token_file} is empty")
    host, _, port = settings.listen.rpartition(":")
    try:
        sockets = netutil.bind_sockets(int(port), host.strip("[]"), backlog=MAX_CONNECTIONS)
    except OSError as error:
        raise UserError(f"api.listen: can't listen on {settings.listen} ({error.strerror})") from None

    def count(done: JsonHandler) -> None:
        metrics.count_request(done.get_status(), done.events_answered, done.request.request_time())

    application = web.Application(
        [("/v1/predict", Predict, {"serving": serving, "token": token}), ("/v1/openapi.json", Description)],
        default_handler_class=NotFound,
        log_function=count,
    )
    logging.getLogger("tornado.general").setLevel(logging.ERROR)  # it quotes malformed requests
    loop = asyncio.new_event_loop()
    stopped = asyncio.Event()

    async def run() -> None:
        server = Server(
            application,
            count_closed=metrics.closed_connections.inc,
            idle_connection_timeout=IDLE_SECONDS,
            body_timeout=BODY_SECONDS,
            max_body_size=UNLIMITED,
            max_header_size=MAX_HEADER_BYTES,
        )
        application.settings["server"] = server
        server.add_sockets(sockets)
        await stopped.wait()
        await server.drain()

    thread = threading.Thread(target=loop.run_until_complete, args=(run(),), daemon=True)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(stopped.set)
        thread.join(DRAIN_SECONDS)


def _elements(body: bytes) -> list[bytes]:
    try:
        return elements_of(body)
    except RecursionError:
        raise Refusal(422, "too_deep", "the array is nested too deeply") from None
    except ValueError as error:
        cause = (
            f"{error.msg} at character {error.pos}" if isinstance(error, json.JSONDecodeError) else "it can't be read"
        )
        raise Refusal(400, "not_json", f"not JSON: {cause}") from None


def _body_too_large() -> Refusal:
    return Refusal(413, "too_large", f"a body may have at most {MAX_BODY_BYTES} bytes")


def _as_json(answer: Prediction | Reject) -> bytes:
    return _error(answer.reason, answer.cause) if isinstance(answer, Reject) else encode_json(answer)


def _error(reason: str, cause: str) -> bytes:
    return msgspec.json.encode({"error": {"reason": reason, "cause": cause}})
