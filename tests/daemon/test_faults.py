"""Three replicas on three brokers, under steady traffic and seeded faults. `--faults 50` is the long form."""

import json
import os
import random
import signal
import threading
import time
from collections import Counter
from contextlib import closing

import psutil
import pytest

from tests.broker.launcher import Kafka
from tests.support import eventually, saboteur
from tests.support.generated import event, expected_statistics
from tests.support.offline import as_bytes
from tests.support.proxy import Proxies

EVENTS_A_SECOND = 300
FAULTS = ["kill", "zombie", "leave", "cut", "kill", "lose_leader", "join", "restart_broker", "kill", "zombie"]


@pytest.fixture(scope="module")
def cluster(require):
    require("java", "mvn")
    with closing(Proxies()) as proxies, Kafka(3, listeners={"CUT": "PLAINTEXT"}, advertise=proxies.before) as kafka:
        yield kafka, proxies


class Traffic(threading.Thread):
    def __init__(self, service, seed):
        super().__init__(daemon=True)
        self.sent, self.failures, self.done = [], [], threading.Event()
        self._service, self._draw = service, random.Random(seed)

    def run(self):
        producer = self._service.producer()
        while not self.done.wait(0.05):
            for _ in range(EVENTS_A_SECOND // 20):
                self.sent.append(event(self._draw, f"e{len(self.sent)}", self._draw.random() < 0.5))
                producer.produce(self._service.topic("events"), as_bytes(self.sent[-1]), on_delivery=self._note)
            producer.poll(0)
        self.failures += [producer] * producer.flush(120)

    def _note(self, error, _):
        self.failures += filter(None, [error])


class Faults:
    def __init__(self, service, kafka, proxies, draw):
        self.service, self.kafka, self.proxies, self.draw = service, kafka, proxies, draw
        self.orders = service.folder / "sabotage"
        self.steps = saboteur.STEPS if service.sections["kafka"]["guarantee"] == "exactly_once" else saboteur.STEPS[:4]
        self.replicas = [self.start() for _ in range(3)]

    def start(self):
        return self.service.start(program=[saboteur.__file__], env=os.environ | {"SABOTAGE": str(self.orders)})

    def sabotage(self, how):
        victim = self.replicas.pop(self.draw.randrange(len(self.replicas))).ready()
        self.orders.write_text(f"{how.name} {self.draw.choice(self.steps)}")
        process = psutil.Process(victim.process.pid)
        process.send_signal(signal.SIGUSR1)
        eventually(lambda: process.status() in (psutil.STATUS_ZOMBIE, psutil.STATUS_STOPPED), 120, lambda: victim.log)
        return victim

    def kill(self):
        self.sabotage(signal.SIGKILL).process.wait()
        self.replicas.append(self.start())

    def zombie(self):
        victim = self.sabotage(signal.SIGSTOP)
        eventually(lambda: sum(each.metric("assigned_partitions") for each in self.replicas) == 6, 120)
        time.sleep(self.draw.uniform(0, 1.5))
        victim.process.send_signal(signal.SIGCONT)
        self.replicas.append(victim)

    def leave(self):
        self.replicas.pop(self.draw.randrange(len(self.replicas))).ready().stop()
        time.sleep(self.draw.uniform(0, 1))
        self.replicas.append(self.start())

    def join(self):
        self.start().ready().stop()

    def cut(self):
        for _ in range(3):
            self.proxies.cut()
            time.sleep(self.draw.uniform(0, 0.5))

    def lose_leader(self):
        self._bounce(self._log_partition().leader, signal.SIGKILL)

    def restart_broker(self):
        self._bounce(self.draw.randrange(3), signal.SIGTERM)

    def _bounce(self, node, how):
        self.kafka.kill(node, how)
        eventually(lambda: self._log_partition().leader not in (node, -1))
        self.kafka.start(node)

        def in_sync():
            topics = self.service.admin.list_topics(timeout=30).topics.values()
            return all(len(each.isrs) == 3 for topic in topics for each in topic.partitions.values())

        eventually(in_sync, 120)

    def _log_partition(self):
        return self.service.admin.list_topics(timeout=30).topics[self.service.topic("model-log")].partitions[0]


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("guarantee", ["exactly_once", "at_least_once"])
def test_no_fault_loses_or_repeats_an_event(cluster, service_at, request, client, guarantee):
    (kafka, proxies), count, seed = cluster, request.config.option.faults, request.config.option.seed
    settings = {"bootstrap_servers": proxies.addresses, "client": client, "guarantee": guarantee}
    service = service_at(kafka.address, kafka=settings, model={"history": "20s"}, topics={"training": []})
    service.create("events", 6, replicas=3, min_insync_replicas=2)
    draw, traffic = random.Random(f"{seed} {client} {guarantee}"), Traffic(service, seed)
    faults = Faults(service, kafka, proxies, draw)
    traffic.start()
    plan = (FAULTS * count)[:count]
    draw.shuffle(plan)
    try:
        faults.replicas[0].has_learned(1)
        for name in plan:
            getattr(faults, name)()
            time.sleep(draw.uniform(0, 1))
    except AssertionError:
        for daemon in service.daemons:
            daemon.process.send_signal(signal.SIGUSR2)
        time.sleep(1)
        print(*(daemon.log[-3000:] for daemon in service.daemons if daemon.process.poll() is None), sep="\n")
        raise
    finally:
        traffic.done.set()
        traffic.join()
    assert not traffic.failures

    asked = {each["id"] for each in traffic.sent if "label" not in each}
    for replica in faults.replicas:
        replica.has_learned(len(traffic.sent) - len(asked))
        replica.wait(lambda replica=replica: replica.metric("ready") and not replica.metric("consumer_lag_records"))
    assert len({replica.metric("model_version") for replica in faults.replicas}) == 1
    predicted = Counter(
        json.loads(message.value())["id"] for message in service.await_messages("predictions", len(asked))
    )
    repeats = predicted.total() - len(predicted)
    print(f"\n{client} {guarantee}: {dict(Counter(plan))}, {len(traffic.sent)} events, {repeats} repeated predictions")
    assert predicted.keys() == asked
    assert repeats == 0 or guarantee == "at_least_once"
    assert service.statistics() == expected_statistics(traffic.sent)
    assert not [daemon.log for daemon in service.daemons if "Traceback" in daemon.log]
