"""The sd_notify protocol. Outside systemd these do nothing."""

import os
import re
import socket
import time
from contextlib import suppress

_next_keep_alive = 0.0


def notify(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(message.encode(), socket.MSG_DONTWAIT, re.sub("^@", "\0", address))


def keep_alive() -> None:
    global _next_keep_alive
    if time.monotonic() >= _next_keep_alive:
        _next_keep_alive = time.monotonic() + 1
        notify("WATCHDOG=1")
