"""The same service as service.py gives, with each replica a thread on the broker in memory."""

import logging
import signal
import threading
import time
from types import SimpleNamespace

from click.testing import CliRunner

from bayesd.clock import Clock
from bayesd.commands.cli import cli
from bayesd.errors import UserError
from bayesd.service.process import Process
from bayesd.transport.base import Partition
from tests.support.offline import as_bytes
from tests.support.service import Daemon, Service


class MovableClock(Clock):
    ahead = 0.0

    def now(self):
        return super().now() + self.ahead

    def monotonic(self):
        return super().monotonic() + self.ahead

    def sleep(self, seconds):
        super().sleep(seconds / 20)


class Thread(threading.Thread):
    """Stands in for `subprocess.Popen`."""

    def __init__(self, config, log, clock):
        super().__init__(daemon=True)
        self.returncode, self._handler = None, logging.FileHandler(log)
        self._handler.addFilter(lambda record: record.thread == self.ident)
        self._process = Process(config, clock)
        self.start()

    def run(self):
        logger, code = logging.getLogger("bayesd"), 1
        logger.setLevel(logging.INFO)
        logger.addHandler(self._handler)
        try:
            self._process.run()
            code = 0
        except UserError as error:
            logger.error("%s", error)
        except Exception:
            logger.exception("it crashed")
        logger.removeHandler(self._handler)
        self._handler.close()
        self.returncode = code

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        {signal.SIGHUP: self._process.request_reload, signal.SIGTERM: self.kill, signal.SIGINT: self.kill}[number]()

    def kill(self):
        self._process.request_stop()

    def wait(self, seconds=None):
        self.join(seconds)
        return self.returncode


class MemoryDaemon(Daemon):
    def launch(self, *_):
        return Thread(self.config, self._log, self._service.clock)


class MemoryService(Service):
    daemon_type = MemoryDaemon

    def __init__(self, broker, folder, **sections):
        self.broker, self.clock = broker, broker.clock
        super().__init__("memory:9092", folder, **sections)

    def pass_time(self, seconds):
        self.clock.ahead += seconds
        time.sleep(0.3)

    def create(self, role, partitions=3, replicas=1, **settings):
        settings = {key.replace("_", "."): str(value) for key, value in settings.items()}
        assert self.broker.create(self.topic(role), partitions, replicas, settings)

    def delete(self, role):
        del self.broker.stored[self.topic(role)]

    def delete_records(self, role, before, partition=0):
        self.broker.log(Partition(self.topic(role), partition)).start = before

    def expire_group(self):
        self.broker.group(self.name).offsets.clear()

    def group_offsets(self, role):
        return sum(at for each, at in self.broker.group_offsets(self.name).items() if each.topic == self.topic(role))

    def settings(self, role):
        return self.broker.settings(self.topic(role))

    def partitions(self, role):
        topic = self.broker.stored.get(self.topic(role))
        return list(range(len(topic.logs))) if topic else []

    def run_command(self, arguments, stdin):
        result = CliRunner().invoke(cli, list(map(str, arguments)), input=stdin, catch_exceptions=False)
        return SimpleNamespace(returncode=result.exit_code, stdout=result.stdout_bytes, stderr=result.stderr)

    def send(self, events, role="events", key=None, headers=None, **place):
        values, key = list(map(as_bytes, events)), key.encode() if isinstance(key, str) else key
        own = list(headers.items() if isinstance(headers, dict) else headers or ())
        writer = self.broker.client(self.name).writer(None)
        writer.send(self.topic(role), values, [key] * len(values), [own] * len(values), **place)

    def send_timed(self, lines):
        for at, line in lines:
            self.send([line], "events" if "amount" in line else "labels", timestamp=int(at * 1000))

    def read(self, role):
        reader, topics = self.broker.client(self.name).reader(), self.broker.topics([self.topic(role)])
        reader.read(self.broker.offsets([each for topic in topics.values() for each in topic.partitions], "earliest"))
        return [Record(each) for each in reader.poll(0, 10**9).items]


class Record:
    """A message as confluent-kafka gives it."""

    def __init__(self, message):
        self._message = message._replace(timestamp=(1, message.timestamp))

    def __getattr__(self, name):
        return lambda: getattr(self._message, name)
