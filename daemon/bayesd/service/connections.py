"""The API's connections: a bounded number, of which idle ones give way, and busy ones may finish at a stop."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tornado import httpserver

MAX_CONNECTIONS = 256
DRAIN_POLL_SECONDS = 0.01


@dataclass
class Use:
    is_busy: bool = False  # from a request's headers until its answer is sent
    is_trusted: bool = False  # it has sent a request that was let in


class Server(httpserver.HTTPServer):
    def initialize(self, *args: Any, count_closed: Callable[[], None], **settings: Any) -> None:  # type: ignore[override]
        super().initialize(*args, **settings)
        self._count_closed = count_closed
        self._uses: dict[Any, Use] = {}  # by stream, from the least recently used on

    def handle_stream(self, stream: Any, address: Any) -> None:
        self._uses[stream] = Use()
        if len(self._uses) > MAX_CONNECTIONS:
            self._close_least_needed()
        if stream in self._uses:
            super().handle_stream(stream, address)

    def on_close(self, server_conn: Any) -> None:
        self._uses.pop(server_conn.stream, None)
        super().on_close(server_conn)

    def note_use(self, stream: Any, is_busy: bool) -> None:
        if self._uses.pop(stream, None):
            self._uses[stream] = Use(is_busy, is_trusted=True)

    async def drain(self) -> None:
        """Takes no more connections, and closes those that it has once their answers are sent."""
        self.stop()
        while any(use.is_busy for use in self._uses.values()):
            await asyncio.sleep(DRAIN_POLL_SECONDS)
        await self.close_all_connections()

    def _close_least_needed(self) -> None:
        """The oldest that never sent a good request, or else the longest idle. The newest only if all are busy."""
        *earlier, newest = self._uses
        idle = [stream for stream in earlier if not self._uses[stream].is_busy]
        stream = min(idle, key=lambda stream: self._uses[stream].is_trusted, default=newest)
        del self._uses[stream]
        stream.close()
        self._count_closed()
