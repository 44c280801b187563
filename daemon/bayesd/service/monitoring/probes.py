"""The HTTP listener for metrics, readiness and health."""

import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from typing import Any

from prometheus_client import CollectorRegistry, MetricsHandler, disable_created_metrics

from bayesd.errors import UserError

Probe = Callable[[], str | None]  # what is wrong, if anything


@contextmanager
def serve(listen: str, metrics: CollectorRegistry, probes: dict[str, Probe]) -> Iterator[None]:
    """/metrics and the probes. prometheus_client's own server would answer 200 on any path."""
    host, _, port = listen.rpartition(":")

    class Handler(MetricsHandler):
        registry = metrics
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                super().do_GET()
            elif path in probes:
                problem = probes[path]()
                self._answer(HTTPStatus.SERVICE_UNAVAILABLE if problem else HTTPStatus.OK, problem or "ok")
            else:
                self._answer(HTTPStatus.NOT_FOUND, "not found")

        def do_HEAD(self) -> None:
            probe = probes.get(self.path)
            self._answer(
                HTTPStatus.NOT_FOUND if not probe else HTTPStatus.SERVICE_UNAVAILABLE if probe() else HTTPStatus.OK
            )

        def _answer(self, status: HTTPStatus, text: str = "") -> None:
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; charset=utf-8")
            self.end_headers()
            self.wfile.write(f"{text}\n".encode() if text else b"")

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET

        def handle_error(self, request: Any, client_address: Any) -> None:
            if not isinstance(sys.exception(), OSError):  # a scraper that hung up is no news
                super().handle_error(request, client_address)

    disable_created_metrics()  # type: ignore[no-untyped-call]
    try:
        server = Server((host.strip("[]"), int(port)), Handler)
    except OSError as error:
        raise UserError(
            f"http.listen: can't listen on {listen} ({error.strerror}). Give each replica its own."
        ) from None
    threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
