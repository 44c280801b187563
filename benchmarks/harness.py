"""Starting contenders, and timing them from outside by their consumer group's committed offsets."""

import os
import subprocess
import sys
import time
import uuid
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from select import select
from typing import NamedTuple

import confluent_kafka as ck
import orjson
import psutil

from benchmarks.peers import PEERS, peer_arguments
from benchmarks.workloads import messages
from tests.support.service import Service

PARTITIONS = 4
PEER_HISTORY = 3000  # enough for an online peer to have met every class
FEWEST_COMMITS = 10
SAMPLE_SECONDS = 0.02


class Rate(NamedTuple):
    events_per_second: float
    cpu_microseconds: float
    peak_mib: float


@dataclass
class Bench:
    address: str
    folder: Path
    data: Path | None

    @contextmanager
    def service(self, **sections):
        sections["kafka"] = {"session_timeout": "10s", "client": "librdkafka"} | sections.get("kafka", {})
        with closing(Service(self.address, self.folder, **sections)) as service:
            yield service
        own = [name for name in service.admin.list_topics(timeout=30).topics if name.startswith(f"{service.name}.")]
        for done in service.admin.delete_topics(own).values() if own else ():
            done.result()

    @contextmanager
    def filled(self, values, partitions=PARTITIONS):
        """A service that only owns an input topic, `events`, with these messages in it."""
        with self.service() as source:
            source.create("events", partitions)
            fill(source, values)
            yield source

    @contextmanager
    def peer(self, name, client, workload, topic):
        taught = workload.taught if PEERS[name].is_fitted_once else workload.taught[:PEER_HISTORY]
        (history := self.folder / "history").write_bytes(b"\n".join(messages(taught, len(taught), 1)))
        with self.service() as service:
            service.create("predictions", PARTITIONS)
            job = {"peer": name, "client": client, "address": self.address, "name": service.name, "input": topic}
            job |= {"arguments": peer_arguments(workload), "history": str(history)}
            command = [sys.executable, "-m", "benchmarks.peer_loop", orjson.dumps(job)]
            with subprocess.Popen(
                command, stdout=subprocess.PIPE, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}
            ) as process:
                try:
                    assert select([process.stdout], [], [], 60)[0] and process.stdout.readline(), f"{name} didn't start"
                    yield service, process
                finally:
                    process.kill()

    @contextmanager
    def daemon(self, workload, topic, saved=None, release=None, **sections):
        """With `saved`, it starts from that model. `release` is the environment that runs another checkout."""
        with self.service(
            **{"features": workload.features, "topics": {"events": [topic], "training": []}} | sections
        ) as service:
            if saved:
                service.command("model", "import", saved, "--yes")
            yield service, service.start(env=release).process

    def trained(self, workload, **sections):
        """The path of a model that has learned the workload's taught rows."""
        from bayesd import storage
        from tests.support.offline import Learner

        learner = Learner(**{"features": workload.features} | sections)
        learner.feed(list(messages(workload.taught, len(workload.taught), 1)), 5000)
        (path := self.folder / f"{uuid.uuid4()}.model").write_bytes(storage.encode_model(learner.model, learner.config))
        return path


def fill(service, values, role="events"):
    producer, topic = service.producer(linger_ms=50, sticky_partitioning_linger_ms=0), service.topic(role)
    for count, value in enumerate(values, 1):
        producer.produce(topic, value)
        if not count % 50_000:
            producer.flush()
    assert not producer.flush(120)


def committed(service, topic):
    with suppress(ck.KafkaException):
        group = service.admin.list_consumer_group_offsets([ck.ConsumerGroupTopicPartitions(service.name)])[service.name]
        return sum(max(each.offset, 0) for each in group.result().topic_partitions if each.topic == topic)
    return 0


def cpu_seconds(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def resident_mib(process):
    return psutil.Process(process.pid).memory_info().rss / 2**20


def measure(service, process, topic, total, seconds, warm_up=0.5):
    """From the first commit after a warm-up, over at least `seconds` and FEWEST_COMMITS, or to the backlog's end."""
    before = committed(service, topic)
    commits, peak, start, deadline = [(0, before, 0)], 0, None, time.monotonic() + 90 + seconds

    def is_long_enough():
        return start and commits[-1][0] - start[0] >= seconds and commits.index(start) + FEWEST_COMMITS < len(commits)

    while commits[-1][1] < total and not is_long_enough():
        assert process.poll() is None and time.monotonic() < deadline, "the contender stopped"
        time.sleep(SAMPLE_SECONDS)
        peak = max(peak, resident_mib(process))
        if (done := committed(service, topic)) > commits[-1][1]:
            commits.append((time.monotonic(), done, cpu_seconds(process)))
            if not start and (commits[-1][0] - commits[1][0] >= warm_up or done - before > (total - before) / 4):
                start = commits[-1]
    elapsed, events, cpu = (end - begin for end, begin in zip(commits[-1], start))
    return Rate(events / elapsed, 1e6 * cpu / events, peak)
