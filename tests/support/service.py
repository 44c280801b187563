"""A bayesd service as an operator runs it, watched through an independent client."""

import json
import signal
import subprocess
import sys
import time
import uuid
from collections import Counter
from functools import cached_property
from urllib.error import HTTPError
from urllib.request import urlopen

import confluent_kafka as ck
import yaml
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic
from prometheus_client.parser import text_string_to_metric_families

from bayesd import storage
from tests.broker.launcher import free_port
from tests.support import eventually
from tests.support.generated import FEATURES, statistics
from tests.support.offline import as_bytes


class Daemon:
    def __init__(self, service, *options, program=("-m", "bayesd"), env=None):
        self.port = free_port()
        self.config = service.folder / f"{self.port}.yaml"
        self._service, self._log = service, service.folder / f"{self.port}.log"
        self.write_config()
        self.process = self.launch(options, program, env)

    def launch(self, options, program, env):
        with self._log.open("w") as log:
            return subprocess.Popen([sys.executable, *program, "run", "-c", self.config, *options], stderr=log, env=env)

    def write_config(self):
        sections = self._service.sections | {"http": {"listen": f"127.0.0.1:{self.port}"}}
        self.config.write_text(yaml.safe_dump(sections, sort_keys=False))

    @property
    def log(self):
        return self._log.read_text()

    def get(self, path):
        try:
            with urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=5) as response:
                return response.status, response.read().decode()
        except HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return None, ""

    def metric(self, name, **labels):
        """Summed over the labels that aren't given."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = (sample for family in families for sample in family.samples)
        return sum(s.value for s in samples if s.name == f"bayesd_{name}" and labels.items() <= s.labels.items())

    def wait(self, check, seconds=60):
        def still_running_and_done():
            assert self.process.poll() is None, self.log
            return check()

        return eventually(still_running_and_done, seconds, lambda: self.log)

    def ready(self):
        self.wait(lambda: self.get("/-/ready")[0] == 200)
        return self

    def says(self, text):
        self.wait(lambda: text in self.log)

    def has_learned(self, count):
        self.wait(lambda: self.metric("model_events") >= count)

    def failure(self, since=0):
        """Waits for it to give up, and returns its log. From the character `since`, that must hold no traceback."""
        eventually(lambda: self.process.poll() is not None, explain=lambda: self.log)
        assert self.process.returncode == 1 and "Traceback" not in self.log[since:], self.log
        return self.log

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        assert self.process.wait(40) == (-how if how == signal.SIGKILL else 0), self.log


class Service:
    daemon_type = Daemon

    def __init__(self, address, folder, kafka=None, **sections):
        self.address, self.folder, self.name = (address, folder, sections.get("name", f"t{uuid.uuid4().hex[:10]}"))
        kafka = {"bootstrap_servers": address, "session_timeout": "3s", "client": "kafka-python"} | (kafka or {})
        self.sections = {"name": self.name, "kafka": kafka, "features": FEATURES} | sections
        self.daemons = []
        self._client = {"bootstrap.servers": address, "log_level": 0}

    @cached_property
    def admin(self):
        return AdminClient(self._client)

    def pass_time(self, seconds):
        time.sleep(seconds)

    def expire_group(self):
        eventually(lambda: not self.admin.delete_consumer_groups([self.name])[self.name].exception())

    def group_offsets(self, role):
        """Their sum, as lag tools see it."""
        group = self.admin.list_consumer_group_offsets([ck.ConsumerGroupTopicPartitions(self.name)])[self.name].result()
        return sum(max(each.offset, 0) for each in group.topic_partitions if each.topic == self.topic(role))

    def settings(self, role):
        (described,) = self.admin.describe_configs([ConfigResource("TOPIC", self.topic(role))]).values()
        return {key: entry.value for key, entry in described.result().items()}

    def close(self):
        for daemon in self.daemons:
            daemon.process.kill()
            daemon.process.wait()

    def topic(self, role):
        return f"{self.name}.{role}"

    def create(self, role, partitions=3, replicas=1, **settings):
        config = {key.replace("_", "."): str(value) for key, value in settings.items()}
        (done,) = self.admin.create_topics([NewTopic(self.topic(role), partitions, replicas, config=config)]).values()
        done.result()
        eventually(lambda: self.partitions(role))

    def delete(self, role):
        self.admin.delete_topics([self.topic(role)])[self.topic(role)].result()
        eventually(lambda: not self.partitions(role))

    def delete_records(self, role, before, partition=0):
        (done,) = self.admin.delete_records([ck.TopicPartition(self.topic(role), partition, before)]).values()
        done.result()

    def partitions(self, role):
        return list(self.admin.list_topics(self.topic(role), timeout=10).topics[self.topic(role)].partitions)

    def start(self, *options, **how):
        self.daemons.append(self.daemon_type(self, *options, **how))
        return self.daemons[-1]

    def command(self, *arguments, stdin=b"", fails=False):
        (config := self.folder / "command.yaml").write_text(yaml.safe_dump(self.sections, sort_keys=False))
        result = self.run_command([*arguments, "-c", config], stdin)
        assert bool(result.returncode) == fails and "Traceback" not in result.stderr, result.stderr
        return result

    def run_command(self, arguments, stdin):
        command = [sys.executable, "-m", "bayesd", *map(str, arguments)]
        result = subprocess.run(command, input=stdin, capture_output=True, timeout=120)
        result.stderr = result.stderr.decode()
        return result

    def model(self, *options):
        return storage.decode_model(self.command("model", "export", *options).stdout, "export").open("export")

    def statistics(self, *options, tenant=""):
        return statistics(self.model(*options), tenant=tenant)

    def producer(self, **settings):
        defaults = {"enable.idempotence": True, "message.max.bytes": 20_000_000, "sticky.partitioning.linger.ms": 0}
        return ck.Producer(self._client | defaults | {key.replace("_", "."): value for key, value in settings.items()})

    def send(self, events, role="events", producer=None, **message):
        producer, failures = self.producer() if producer is None else producer, []
        producer.list_topics(self.topic(role), timeout=60)
        for count, event in enumerate(events, 1):
            report = lambda error, _: error and failures.append(error)  # noqa: E731
            producer.produce(self.topic(role), as_bytes(event), on_delivery=report, **message)
            if not count % 50_000:
                producer.flush()
        assert not producer.flush(120) and not failures, failures

    def send_timed(self, lines):
        """Pairs of a timestamp and an event or a late label."""
        producer = self.producer()
        for at, line in lines:
            producer.produce(
                self.topic("events" if "amount" in line else "labels"), as_bytes(line), timestamp=int(at * 1000)
            )
        assert not producer.flush(60)

    def read(self, role):
        """All that is committed so far."""
        settings = {"group.id": "reader", "enable.auto.commit": False, "enable.partition.eof": True}
        consumer = ck.Consumer(self._client | settings | {"fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 5})
        unread, found = set(self.partitions(role)), []
        consumer.assign([ck.TopicPartition(self.topic(role), each, ck.OFFSET_BEGINNING) for each in unread])
        while unread:
            message = consumer.poll(60)
            if not message.error():
                found.append(message)
            elif message.error().code() == ck.KafkaError._PARTITION_EOF:
                unread.discard(message.partition())
        consumer.close()
        return found

    def await_messages(self, role, count, seconds=60):
        def enough():
            return found if len(found := self.read(role)) >= count else None

        return eventually(enough, seconds, lambda: "\n".join(daemon.log for daemon in self.daemons[-3:]))

    def predictions(self, count):
        return [json.loads(message.value()) for message in self.await_messages("predictions", count)]

    def assert_exactly_once(self, events):
        asked = Counter(event["id"] for event in events if "label" not in event)
        assert Counter(prediction["id"] for prediction in self.predictions(len(asked))) == asked


def error_headers(message):
    return {
        name.removeprefix("__connect.errors."): value and value.decode("latin-1") for name, value in message.headers()
    }
