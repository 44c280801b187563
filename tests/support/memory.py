"""A Kafka in memory, held to the real one by test_transport.py. It has transactions, groups and fencing."""

import threading
import time
import uuid
from dataclasses import dataclass, field
from itertools import count

from kafka.partitioner.default import murmur2

from bayesd.errors import Unavailable, UserError
from bayesd.events.messages import Message, MessageList
from bayesd.transport.base import Assignment, Partition, Topic

DEFAULTS = {"cleanup.policy": "delete", "retention.ms": "604800000", "max.message.bytes": "1048588"}
DEFAULTS |= {"segment.bytes": "1073741824", "segment.ms": "604800000", "min.insync.replicas": "1"}


@dataclass
class Transaction:
    state: str = "open"
    partitions: set = field(default_factory=set)


COMMITTED = Transaction("committed")


@dataclass
class Log:
    start: int = 0
    entries: list = field(default_factory=list)  # of a message, or None for a marker, and its transaction


@dataclass
class StoredTopic:
    settings: dict
    logs: list
    replicas: int
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


@dataclass
class Group:
    generation: int = 0
    wanted: int = 0  # the generation that begins once every member has given up its partitions
    members: list = field(default_factory=list)
    offsets: dict = field(default_factory=dict)


class Broker:
    """Also the `Cluster` that every connection to it gets."""

    def __init__(self, clock):
        self.clock = clock
        self.changed = threading.Condition()
        self.stored, self.groups, self.writers = {}, {}, {}
        self.size = 1
        self.down = self.refuses_trimming = False
        self.on_commit = lambda written: None  # may raise, given the bytes of a transaction

    def connect(self, _settings):
        self.check_up()
        return self

    def check_up(self):
        if self.down:
            raise Unavailable("the broker is down")

    def log(self, partition):
        if partition.topic not in self.stored or partition.partition >= len(self.stored[partition.topic].logs):
            raise Unavailable(f"there is no {partition}")
        return self.stored[partition.topic].logs[partition.partition]

    def group(self, name):
        return self.groups.setdefault(name, Group())

    def client(self, group):
        return Client(self, group)

    def brokers(self):
        return []

    def usual_replicas(self):
        return self.size

    def topics(self, names):
        self.check_up()
        found = {name: self.stored[name] for name in names if name in self.stored}
        return {name: Topic(name, each.id, len(each.logs), each.replicas, None) for name, each in found.items()}

    def settings(self, name):
        return DEFAULTS | self.stored[name].settings

    def broker_settings(self):
        return {}

    def stable_offsets(self, partitions):
        def look_up(log):
            return next((at for at, (_, own) in enumerate(log.entries) if own.state == "open"), len(log.entries))

        with self.changed:
            return {partition: look_up(self.log(partition)) for partition in partitions}

    def move_group(self, group, offsets):
        if not self.group(group).members:
            self.group(group).offsets |= offsets

    def create(self, name, partitions, replicas, settings, dry_run=False):
        if replicas <= self.size and not dry_run:
            self.stored.setdefault(name, StoredTopic(dict(settings), [Log() for _ in range(partitions)], replicas))
        return replicas <= self.size

    def alter(self, name, settings):
        self.stored[name].settings |= settings

    def check_may_join(self, group):
        pass

    def offsets(self, partitions, position):
        def look_up(log):
            if isinstance(position, str):
                return log.start if position == "earliest" else len(log.entries)
            later = (each for each, _ in log.entries[log.start :] if each and each.timestamp >= position * 1000)
            return next((each.offset for each in later), len(log.entries))

        self.check_up()
        with self.changed:
            return {partition: look_up(self.log(partition)) for partition in partitions}

    def group_offsets(self, group):
        return dict(self.group(group).offsets)

    def delete_before(self, offsets):
        if self.refuses_trimming:
            raise Unavailable("trimming failed: PolicyViolationError")
        for partition, offset in offsets.items():
            self.log(partition).start = offset

    def close(self):
        pass


@dataclass
class Client:
    broker: Broker
    group: str

    def reader(self):
        return Reader(self.broker)

    def member(self, topics):
        return Member(self.broker, self.broker.group(self.group), topics)

    def writer(self, limits, transactional_id=None):
        return Writer(self.broker, self.broker.group(self.group), transactional_id)


class Reader:
    def __init__(self, broker):
        self._broker, self._positions = broker, {}

    def read(self, offsets):
        self._positions = dict(offsets)

    def poll(self, seconds, limit):
        self._broker.check_up()
        deadline = time.monotonic() + seconds
        with self._broker.changed:
            while not (found := self._take(limit)) and (left := deadline - time.monotonic()) > 0:
                self._broker.changed.wait(left)
        return MessageList(found)

    def positions(self):
        return dict(self._positions)

    def close(self):
        pass

    def _take(self, limit):
        found = []
        for partition, offset in list(self._positions.items()):
            log = self._broker.log(partition)
            if not log.start <= offset <= len(log.entries):
                raise Unavailable(f"offset {offset} of {partition} is out of range")
            while offset < len(log.entries) and log.entries[offset][1].state != "open" and len(found) < limit:
                message, transaction = log.entries[offset]
                found += [message] * bool(message and transaction.state == "committed")
                offset += 1
            if offset > self._positions[partition]:  # it goes to the back, so that the others get their turn
                del self._positions[partition]
                self._positions[partition] = offset
        return found


class Member(Reader):
    def __init__(self, broker, group, topics):
        super().__init__(broker)
        self._group, self._topics, self.assignment = group, topics, None
        with broker.changed:
            group.members.append(self)
            group.wanted += 1

    def poll(self, seconds, limit):
        group = self._group
        with self._broker.changed:
            if group.wanted != group.generation:
                self.assignment, self._positions = None, {}
                if not any(member.assignment for member in group.members):
                    group.generation = group.wanted
                self._broker.changed.wait(0.02)
            if not self.assignment and group.wanted == group.generation:
                partitions = sorted(
                    each for topic in self._broker.topics(self._topics).values() for each in topic.partitions
                )
                self.assignment = Assignment(
                    partitions[group.members.index(self) :: len(group.members)], group.generation
                )
                self._positions = {}
                return MessageList([])
        return super().poll(min(seconds, 0.05), limit)

    def note_offsets(self, offsets):
        self._group.offsets |= offsets

    def close(self):
        with self._broker.changed:
            if self in self._group.members:
                self._group.members.remove(self)
                self._group.wanted += 1


class Writer:
    def __init__(self, broker, group, transactional_id):
        self._broker, self._group, self._id = broker, group, transactional_id
        self._transaction, self._written, self._turn = COMMITTED, 0, count()
        if transactional_id:
            if former := broker.writers.get(transactional_id):
                former.close()
            broker.writers[transactional_id] = self

    def begin(self):
        self._transaction, self._written = Transaction(), 0

    def send(self, topic, values, keys, headers=None, partition=None, timestamp=None):
        broker = self._broker
        broker.check_up()
        if topic not in broker.stored:
            raise UserError(f"there is no topic {topic}")
        size, room = len(broker.stored[topic].logs), int(broker.settings(topic)["max.message.bytes"])
        with broker.changed:
            for value, key, own in zip(values, keys, headers or [None] * len(values)):
                self._written += (
                    length := len(value or b"") + len(key or b"") + sum(len(v or b"") for _, v in own or ())
                )
                if length > room:
                    raise Unavailable(f"a message is too large for {topic}")
                chosen = next(self._turn) if key is None else murmur2(key) & 0x7FFFFFFF
                place = Partition(topic, chosen % size if partition is None else partition)
                entries, stamp = broker.log(place).entries, timestamp or int(broker.clock.now() * 1000)
                entries.append((Message(*place, len(entries), stamp, key, value, list(own or ())), self._transaction))
                if self._transaction is not COMMITTED:
                    self._transaction.partitions.add(place)
            broker.changed.notify_all()

    def flush(self):
        self._broker.check_up()

    def commit(self, offsets, fence, meanwhile=None):
        if meanwhile:
            meanwhile()
        self._broker.on_commit(self._written)
        with self._broker.changed:
            if fence != self._group.generation or not self._group.members or self._transaction.state != "open":
                raise Unavailable("committing failed: fenced")
            self._group.offsets |= offsets
            self._end("committed")

    def close(self):
        with self._broker.changed:
            if self._transaction.state == "open":
                self._end("aborted")

    def _end(self, state):
        self._transaction.state = state
        for partition in self._transaction.partitions:
            if partition.topic in self._broker.stored:
                self._broker.log(partition).entries.append((None, self._transaction))
        self._broker.changed.notify_all()
