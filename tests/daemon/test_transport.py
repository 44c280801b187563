"""The contract that both clients keep, and the broker in memory too."""

from contextlib import ExitStack, closing

import pytest

from bayesd.config.schema import Kafka
from bayesd.errors import Unavailable
from bayesd.transport.base import Partition, WriterLimits
from bayesd.transport.connect import connect
from bayesd.transport.scan import scan
from tests.support import eventually

LIMITS = WriterLimits(10_000, 1_000_000)


class Fixture:
    def __init__(self, service, client, stack):
        service.create("t", 1, max_message_bytes=20_000)
        self.topic, self.partition = service.topic("t"), Partition(service.topic("t"), 0)
        self.service, self.own = service, lambda thing: stack.enter_context(closing(thing))
        self.cluster = self.own(connect(Kafka(bootstrap_servers=service.address, client=client)))
        self.client = self.cluster.client(service.name)

    def member(self):
        member = self.own(self.client.member([self.topic]))
        eventually(lambda: not len(member.poll(0.1, 10)) and member.assignment)
        return member

    def transaction(self, value):
        writer = self.own(self.client.writer(LIMITS, f"{self.topic}.{value}"))
        writer.begin()
        writer.send(self.topic, [value.encode()], [None])
        writer.flush()
        return writer

    def committed(self):
        end = self.cluster.offsets([self.partition], "latest")[self.partition]
        return list(scan(self.own(self.client.reader()), self.partition, 0, end))


@pytest.fixture
def given(service, client):
    with ExitStack() as stack:
        yield Fixture(service(), client, stack)


def test_a_message_comes_back_as_it_was_sent(given):
    writer = given.own(given.client.writer(LIMITS))
    writer.send(given.topic, [b"v", None], [None, b"k"], [[("h", b"1"), ("h", b"2")], None], 0, 1_798_000_000_000)
    writer.flush()
    first, second = given.committed()
    assert first == (given.topic, 0, 0, 1_798_000_000_000, None, b"v", [("h", b"1"), ("h", b"2")], None)
    assert (second.key, second.value, list(second.headers)) == (b"k", None, [])


@pytest.mark.real_kafka
def test_keys_go_where_javas_partitioner_puts_them(given):
    given.service.create("keyed", 7)
    keys, writer = [b"key%d" % i for i in range(30)], given.own(given.client.writer(LIMITS))
    writer.send(given.service.topic("keyed"), keys, keys)
    writer.flush()
    for key in keys:
        given.service.send([b"java"], "keyed", producer=given.service.producer(partitioner="murmur2"), key=key)
    assert len({(message.key(), message.partition()) for message in given.service.read("keyed")}) == 30


def test_only_committed_records_are_read_and_positions_pass_markers(given):
    member = given.member()
    given.transaction("aborted").close()
    given.transaction("kept").commit({given.partition: 7}, member.assignment.fence)
    assert [message.value for message in given.committed()] == [b"kept"]
    assert given.cluster.group_offsets(given.service.name) == {given.partition: 7}
    assert not len(member.poll(0.2, 10))  # until it is told where from
    member.read({given.partition: 3})
    eventually(lambda: not len(member.poll(0.1, 10)) and member.positions() == {given.partition: 4})


def test_no_position_outlives_a_seek(given):
    given.service.send([b"x"] * 20, "t")
    reader = given.own(given.client.reader())
    for _ in range(40):
        reader.read({given.partition: 5})
        assert reader.positions().get(given.partition, 5) == 5
        assert eventually(lambda: reader.poll(1, 100))[0].offset == 5


def test_a_lone_members_first_assignment_has_every_partition(given):
    for _ in range(8):
        member = given.member()
        assert member.assignment.partitions == [given.partition]
        member.close()


def test_a_former_owner_cannot_commit(given):
    former = given.member()
    stale, writer = former.assignment.fence, given.transaction("zombie")
    former.close()
    given.member()
    with pytest.raises(Unavailable):
        writer.commit({given.partition: 1}, stale)
    writer.close()
    assert given.committed() == []


def test_a_refused_message_fails_the_flush(given):
    writer = given.own(given.client.writer(LIMITS))
    with pytest.raises(Unavailable):
        writer.send(given.topic, [b"x" * 50_000], [None])
        writer.flush()


def test_a_reader_never_moves_by_itself(given):
    given.service.send([b"a", b"b"], "t")
    given.service.delete_records("t", 1)
    with pytest.raises(Unavailable):
        given.committed()
