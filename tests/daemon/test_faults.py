"""Three replicas on three brokers, under steady traffic and seeded faults. `--faults 50` is the long form."""

import http.client
import json
import os
import random
import signal
import threading
import time
from collections import Counter
from contextlib import closing, suppress

import psutil
import pytest

from tests.broker.launcher import Kafka, free_port
from tests.support import eventually, saboteur
from tests.support.generated import event, expected_statistics, statistics
from tests.support.offline import as_bytes
from tests.support.proxy import Proxies

EVENTS_A_SECOND = 300
TENANTS = [f"t{number}" for number in range(40)]
LATE_SHARE, LATE_BY = 0.2, 300  # of the events to be predicted, and how many events later their labels come
FAULTS = ["kill", "zombie", "leave", "cut", "kill", "lose_leader", "join", "restart_broker", "kill", "zombie"]


@pytest.fixture(scope="module")
def cluster(require):
    require("java", "mvn")
    with closing(Proxies()) as proxies, Kafka(3, listeners={"CUT": "PLAINTEXT"}, advertise=proxies.before) as kafka:
        yield kafka, proxies


class Traffic(threading.Thread):
    """With late labels, the events that get none are the default in the end."""

    def __init__(self, service, seed):
        super().__init__(daemon=True)
        self.sent, self.failures, self.done, self.late = [], [], threading.Event(), {}
        self._service, self._draw, self._producer = service, random.Random(seed), service.producer()

    def run(self):
        while not self.done.wait(0.05):
            for _ in range(EVENTS_A_SECOND // 20):
                made = event(self._draw, f"e{len(self.sent)}", self._draw.random() < 0.5)
                self.sent.append(made | {"account": self._draw.choice(TENANTS)})
                self._send("events", self.sent[-1])
                self._label(self.sent[max(len(self.sent) - LATE_BY, 0)])
            self._producer.poll(0)
        self.failures += [self._producer] * self._producer.flush(120)

    def _label(self, earlier):
        if "labels" in self._service.sections and earlier["id"] not in self.late and self._draw.random() < LATE_SHARE:
            label = self.late[earlier["id"]] = self._draw.choice(["fraud", "review"])
            self._send("labels", {"id": earlier["id"], "account": earlier["account"], "label": label})

    def _send(self, role, message):
        self._producer.produce(self._service.topic(role), as_bytes(message), on_delivery=self._note)

    def _note(self, error, _):
        self.failures += filter(None, [error])


class Requests(threading.Thread):
    """Asks the replicas over HTTP all the while. One may be down or starting, but none may give a wrong answer."""

    def __init__(self, faults, done):
        super().__init__(daemon=True)
        self.answered, self.wrong, self._faults, self._done = 0, [], faults, done

    def run(self):
        draw = random.Random(0)
        while not self._done.wait(0.05):
            asked, replica = (
                event(draw, "asked", False) | {"account": draw.choice(TENANTS)},
                draw.choice(self._faults.replicas[:]),
            )
            with (
                suppress(OSError, http.client.HTTPException),
                closing(http.client.HTTPConnection(replica.api, timeout=2)) as caller,
            ):
                caller.request("POST", "/v1/predict", as_bytes(asked))
                status, said = (response := caller.getresponse()).status, json.loads(response.read())
                self.answered += status == 200
                total = round(sum(said.get("probabilities", {}).values()), 9)
                if status != 503 and (status != 200 or said["tenant"] != asked["account"] or total not in (0, 1)):
                    self.wrong.append(said)


class Faults:
    def __init__(self, service, kafka, proxies, draw):
        self.service, self.kafka, self.proxies, self.draw = service, kafka, proxies, draw
        self.orders = service.folder / "sabotage"
        self.steps = saboteur.STEPS if service.sections["kafka"]["guarantee"] == "exactly_once" else saboteur.STEPS[:4]
        self.replicas = [self.start() for _ in range(3)]

    def start(self):
        self.service.sections["api"] = {"listen": (address := f"127.0.0.1:{free_port()}")}
        replica = self.service.start(program=[saboteur.__file__], env=os.environ | {"SABOTAGE": str(self.orders)})
        replica.api = address
        return replica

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
        partitions = 18 if "labels" in self.service.sections else 6
        eventually(lambda: sum(each.metric("assigned_partitions") for each in self.replicas) == partitions, 120)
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
    sections = {"fields": {"tenant": "account"}, "model": {"history": "20s"}, "topics": {"training": []}}
    default = "ok" if guarantee == "exactly_once" else None  # late labels always use transactions
    service = service_at(
        kafka.address,
        kafka=settings,
        **sections,
        **{"labels": {"window": "60s", "default": default}} if default else {},
    )
    for role in ("events", "labels"):
        service.create(role, 6, replicas=3, min_insync_replicas=2)
    draw, traffic = random.Random(f"{seed} {client} {guarantee}"), Traffic(service, seed)
    faults = Faults(service, kafka, proxies, draw)
    requests = Requests(faults, traffic.done)
    traffic.start(), requests.start()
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
        traffic.join(), requests.join()
    assert not traffic.failures and requests.answered and not requests.wrong

    asked = {each["id"] for each in traffic.sent if "label" not in each}
    final = [each | {"label": traffic.late.get(each["id"]) or each.get("label") or default} for each in traffic.sent]
    for replica in faults.replicas:
        replica.wait(lambda replica=replica: not replica.metric("pending_events"), 120)
        replica.has_learned(sum(bool(each["label"]) for each in final))
        replica.wait(lambda replica=replica: replica.metric("ready") and not replica.metric("consumer_lag_records"))
    eventually(lambda: len({replica.metric("model_version") for replica in faults.replicas}) == 1, 10)
    predicted = Counter(
        json.loads(message.value())["id"] for message in service.await_messages("predictions", len(asked))
    )
    repeats = predicted.total() - len(predicted)
    print(f"\n{client} {guarantee}: {dict(Counter(plan))}, {len(traffic.sent)} events, {repeats} repeated predictions")
    print(f"{len(traffic.late)} late labels, {requests.answered} answers over HTTP")
    assert predicted.keys() == asked
    assert repeats == 0 or guarantee == "at_least_once"
    model = service.model()
    for name in TENANTS:
        assert statistics(model, tenant=name) == expected_statistics(
            [each for each in final if each["account"] == name]
        )
    assert not service.read("dead-letters")
    assert not [daemon.log for daemon in service.daemons if "Traceback" in daemon.log]
