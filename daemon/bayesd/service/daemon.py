"""The process: signals, the HTTP server, and the one way to recover from a failure."""

import gc
import logging
import signal
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from bayesd.config.load import load_config
from bayesd.errors import Unavailable, UserError
from bayesd.service import systemd
from bayesd.service.http import serve
from bayesd.service.logs import configure_logs
from bayesd.service.replica import Replica
from bayesd.service.session import Session
from bayesd.service.state import State, Stopping

log = logging.getLogger(__name__)

FIRST_PAUSE, LONGEST_PAUSE = 0.1, 5.0
REPEAT_WARNING_SECONDS = 30
SWITCH_SECONDS = 0.0005  # a commit runs beside decoding, and waits this long for the GIL after each request
YOUNG_OBJECTS = 200_000  # a batch makes many short-lived objects, and hardly any cycles


def run_daemon(path: Path, json_logs: bool) -> None:
    configure_logs(json_logs)
    try:
        state = State(load_config(path))
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(state, "stop_requested", True))
        signal.signal(signal.SIGHUP, lambda *_: setattr(state, "reload_requested", True))
        sys.setswitchinterval(SWITCH_SECONDS)
        gc.freeze()
        gc.set_threshold(YOUNG_OBJECTS)
        listen = state.config.http.listen
        probes = {"/-/healthy": state.unhealthy, "/-/ready": lambda: state.not_ready}
        with serve(listen, state.metrics.registry, probes), suppress(Stopping):
            log.info("starting %s; metrics at http://%s/metrics", state.config.name, listen)
            systemd.notify("READY=1")
            _supervise(state, path)
    except UserError as error:
        for line in str(error).splitlines():
            log.error("%s", line)
        raise SystemExit(1) from None
    log.info("stopped")


def _supervise(state: State, path: Path) -> None:
    pause, warned, warned_at = FIRST_PAUSE, "", 0.0
    while True:
        began = time.monotonic()
        with ExitStack() as clients:
            try:
                replica = Replica(state, Session(state, clients))
                while True:
                    _heed_signals(state, path)
                    replica.step()
            except Unavailable as error:
                state.set_readiness(str(error))
                state.metrics.recoveries.inc()
                if str(error) != warned or time.monotonic() - warned_at > REPEAT_WARNING_SECONDS:
                    log.warning("not ready, will retry: %s", error)
                    warned, warned_at = str(error), time.monotonic()
            except Stopping:
                state.set_readiness("stopping")
                systemd.notify("STOPPING=1")
                raise
        gc.collect()  # closed clients hold buffers in cycles
        pause = FIRST_PAUSE if time.monotonic() - began > LONGEST_PAUSE else min(pause * 2, LONGEST_PAUSE)
        for _ in range(round(pause / FIRST_PAUSE)):
            _heed_signals(state, path)
            time.sleep(FIRST_PAUSE)


def _heed_signals(state: State, path: Path) -> None:
    state.keep_going()
    if state.reload_requested:
        state.reload(path)
