"""Runs Apache Kafka in KRaft mode on loopback, from the jars that pom.xml names.

`python -m tests.broker.launcher [PORT]` keeps one in the foreground.
"""

import base64
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent
JAVA = ["java", "-Xmx1g", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.showDateTime=true"]
_handed_out = set()


def free_port():
    """Below the ephemeral range, so that no client takes it before its server starts."""
    for port in range(20000 + os.getpid() % 100 * 100, 32000):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            if port not in _handed_out:
                _handed_out.add(port)
                return port
    raise RuntimeError("no free port")


def missing_tools():
    return [tool for tool in ("java", "mvn") if not shutil.which(tool)]


@cache
def classpath():
    listing, pom = HERE / "target" / "classpath", HERE / "pom.xml"
    fresh = listing.exists() and listing.stat().st_mtime > pom.stat().st_mtime
    if not fresh or not all(Path(jar).exists() for jar in listing.read_text().split(os.pathsep)):
        goal = ["dependency:build-classpath", f"-Dmdep.outputFile={listing}"]
        subprocess.run(["mvn", "-q", "-B", "-f", pom, *goal], stdout=2, check=True)
        listing.touch()
    return listing.read_text()


class Kafka:
    """With several brokers the controller is a node of its own, so that any broker can be lost."""

    def __init__(
        self, brokers=1, port=None, settings=None, listeners=None, options=(), advertise=lambda name, address: address
    ):
        """`listeners` maps further listeners' names to their security protocols; `advertise` can put a proxy first.

        `options` are for Java. The classes in Managed.java may be named in `settings`.
        """
        self.ports = [port or free_port(), *(free_port() for _ in range(brokers - 1))]
        self.address = ",".join(f"127.0.0.1:{each}" for each in self.ports)
        self.listeners = {}
        self.processes = {}
        self._options, self._has_plugins = list(options), "Managed$" in str(settings)
        self.folder = Path(tempfile.mkdtemp(prefix="bayesd-kafka-"))
        self._nodes = range(brokers + (brokers > 1))
        controller = f"127.0.0.1:{free_port()}"
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"} | (listeners or {})
        for node in self._nodes:
            served, advertised = {}, {}
            if node < brokers:
                served["PLAINTEXT"] = advertised["PLAINTEXT"] = f"127.0.0.1:{self.ports[node]}"
                for name in listeners or {}:
                    served[name] = self.listeners[name] = f"127.0.0.1:{free_port()}"
                    advertised[name] = advertise(name, served[name])
            controls = node == self._nodes[-1]
            properties = {
                "node.id": node,
                "process.roles": ",".join(["broker"] * bool(served) + ["controller"] * controls),
                "listeners": _listed(served | ({"CONTROLLER": controller} if controls else {})),
                "advertised.listeners": _listed(advertised or {"CONTROLLER": controller}),
                "listener.security.protocol.map": ",".join(f"{k}:{v}" for k, v in protocols.items()),
                "controller.listener.names": "CONTROLLER",
                "controller.quorum.voters": f"{self._nodes[-1]}@{controller}",
                "log.dirs": self.folder / f"data{node}",
                "auto.create.topics.enable": "false",
                "offsets.topic.replication.factor": brokers,
                "offsets.topic.num.partitions": 3,
                "transaction.state.log.replication.factor": brokers,
                "transaction.state.log.min.isr": max(brokers - 1, 1),
                "transaction.state.log.num.partitions": 3,
                # Shorter waits than Kafka's defaults, which change no guarantee.
                "group.initial.rebalance.delay.ms": 0,
                "group.min.session.timeout.ms": 1000,
                "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
                "broker.session.timeout.ms": 4000,
                "broker.heartbeat.interval.ms": 500,
            } | (settings or {})
            self._properties(node).write_text("".join(f"{key}={value}\n" for key, value in properties.items()))

    def __enter__(self):
        cluster_id = "A" + base64.urlsafe_b64encode(uuid.uuid4().bytes).decode()[1:22]
        try:
            if self._has_plugins:
                subprocess.run(["javac", "-cp", classpath(), "-d", self.folder, HERE / "Managed.java"], check=True)
            for node in self._nodes:
                tool = ["kafka.tools.StorageTool", "format", "-t", cluster_id, "-c", self._properties(node)]
                if self._java(node, *tool).wait():
                    raise RuntimeError(self.log(node))
            self.start(*self._nodes)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in list(self.processes):
            self.kill(node)
        shutil.rmtree(self.folder)

    def start(self, *nodes):
        seen = {node: self.log(node).count("Kafka Server started") for node in nodes}
        for node in nodes:
            self.processes[node] = self._java(node, "kafka.Kafka", self._properties(node))
        deadline = time.monotonic() + 180
        for node in nodes:
            while self.log(node).count("Kafka Server started") == seen[node]:
                if self.processes[node].poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"Kafka didn't start:\n{self.log(node)[-4000:]}")
                time.sleep(0.2)

    def kill(self, node, how=signal.SIGKILL):
        process = self.processes.pop(node)
        process.send_signal(how)
        process.wait()

    def limit_produce_rate(self, client_id, bytes_per_second):
        source = HERE / "Quota.java"
        assert not self._java(0, source, self.address, client_id, str(bytes_per_second)).wait(), self.log(0)[-2000:]

    def log(self, node):
        return (self.folder / f"{node}.log").read_text(errors="replace")

    def _properties(self, node):
        return self.folder / f"{node}.properties"

    def _java(self, node, *arguments):
        with (self.folder / f"{node}.log").open("a") as log:
            return subprocess.Popen(
                [*JAVA, *self._options, "-cp", f"{self.folder}{os.pathsep}{classpath()}", *arguments],
                stdout=log,
                stderr=log,
            )


def _listed(listeners):
    return ",".join(f"{name}://{address}" for name, address in listeners.items())


if __name__ == "__main__":
    if missing_tools():
        sys.exit("Apache Kafka needs Java 17 or later, and Maven to fetch it. Install them first.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), Kafka(port=int(sys.argv[1]) if sys.argv[1:] else 9092) as kafka:
        print(f"Apache Kafka is listening on {kafka.address}. Ctrl-C stops it and deletes its data.", flush=True)
        kafka.processes[0].wait()
