"""The process around the service: signals, reloading, and the HTTP listeners."""

import gc
import logging
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from bayesd.clock import Clock
from bayesd.config.extras import missing_extra
from bayesd.config.load import load_config
from bayesd.config.schema import Config
from bayesd.errors import UserError
from bayesd.service.monitoring import probes, systemd
from bayesd.service.monitoring.logs import configure_logs
from bayesd.service.monitoring.status import Status, Stopping
from bayesd.service.service import Service
from bayesd.transport.connect import connect

log = logging.getLogger(__name__)

RELOADED = ("decision", "output")
SWITCH_SECONDS = 0.0005  # a commit or an HTTP request runs beside decoding, and waits this long for the GIL
YOUNG_OBJECTS = 200_000  # a batch makes many short-lived objects, and hardly any cycles


def run_daemon(path: Path, json_logs: bool) -> None:
    configure_logs(json_logs)
    try:
        process = Process(path, Clock())
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: process.request_stop())
        signal.signal(signal.SIGHUP, lambda *_: process.request_reload())
        sys.setswitchinterval(SWITCH_SECONDS)
        gc.freeze()
        gc.set_threshold(YOUNG_OBJECTS)
        process.run()
    except UserError as error:
        for line in str(error).splitlines():
            log.error("%s", line)
        raise SystemExit(1) from None
    log.info("stopped")


class Process:
    def __init__(self, path: Path, clock: Clock) -> None:
        self._path = path
        self._config = load_config(path)
        if missing := missing_extra(self._config):
            raise UserError(missing)
        self._status = Status(clock)
        self._service = Service(self._config, connect, self._status, clock)
        self._metrics = self._service.metrics
        self._reload_requested = False

    def request_stop(self) -> None:
        self._status.stop_requested = True

    def request_reload(self) -> None:
        self._reload_requested = True

    def run(self) -> None:
        config = self._config
        checks = {"/-/healthy": self._status.unhealthy, "/-/ready": self._status.not_ready}
        with ExitStack() as listeners:
            listeners.enter_context(probes.serve(config.http.listen, self._metrics.registry, checks))
            log.info("starting %s; metrics at http://%s/metrics", config.name, config.http.listen)
            if config.api:
                from bayesd.service import api

                listeners.enter_context(api.serve(config.api, self._service.serving, self._metrics))
                log.info("predictions at http://%s/v1/predict", config.api.listen)
            systemd.notify("READY=1")
            with suppress(Stopping):
                self._service.run(self._reload_if_requested)
            systemd.notify("STOPPING=1")

    def _reload_if_requested(self) -> None:
        if not self._reload_requested:
            return
        self._reload_requested = False
        try:
            fresh = load_config(self._path)
        except UserError as error:
            log.error("the reload changed nothing: %s", error)
            self._metrics.reloaded.set(0)
            return
        self._config = self._config.model_copy(update={section: getattr(fresh, section) for section in RELOADED})
        self._service.reconfigure(self._config)
        self._metrics.reloaded.set(1)
        log.info("reloaded %s", " and ".join(RELOADED))
        if ignored := [name for name in Config.model_fields if getattr(fresh, name) != getattr(self._config, name)]:
            log.warning("changes to %s take effect at the next restart", ", ".join(ignored))
