"""One set of Kafka clients. After any failure it is thrown away, and a new one resumes from the model log."""

import time
from contextlib import ExitStack, closing

from bayesd.errors import Unavailable
from bayesd.modellog.append import Appender
from bayesd.service import cursors
from bayesd.service.state import State
from bayesd.service.topics import needed_operations, provision
from bayesd.transport.base import Partition
from bayesd.transport.cluster import Cluster, Topic

TRUSTED_SECONDS = 0.5  # less than it takes to delete a topic, create it again and refill it


class Session:
    def __init__(self, state: State, clients: ExitStack) -> None:
        self._state = state
        config, tail = state.config, state.tail
        self.plan = plan = config.plan()
        self.cluster = cluster = clients.enter_context(closing(Cluster(config.kafka)))
        self.client = client = cluster.client(config.name)

        self._check_unchanged()  # before anything that has been deleted is created again
        cursors.check_log_not_lost(cluster, config)
        self.topics = provision(cluster, config, needed_operations(config))

        # Taking the id again aborts whatever this process left open, which would hold up the log.
        writer = client.writer(self.topics.writer_limits(), state.transactional_id if config.transactional else None)
        self.writer = clients.enter_context(closing(writer))
        self.log = Appender(writer, plan.model_log, self.topics.room(plan.model_log))

        tail.attach(cluster, clients.enter_context(closing(client.reader())), self.topics.found[plan.model_log])
        state.pipeline.engine.classifier.check(tail.ledger.model)
        self._begin_new_topics()
        self.check_cursors(self._partitions(plan.consumed))
        if state.training_ends is None:
            state.training_ends = cluster.offsets(self._partitions(plan.training), "latest")
        self.member = clients.enter_context(closing(client.member(plan.consumed)))
        clients.callback(state.joining.rollback)

    def appender_outside_transactions(self) -> Appender:
        """The caller closes its writer."""
        return self.log._replace(writer=self.client.writer(self.topics.writer_limits()))

    def refresh_topics(self) -> list[Partition]:
        """All the partitions to consume, once it is sure that no topic has been replaced."""
        before, found = self.topics.found, self._check_unchanged()
        self.topics.found = before | found
        cursors.check_same_topics(self.plan.consumed, self._state.tail.ledger, self.topics.found)
        if grown := [name for name, topic in found.items() if topic.size > before[name].size]:
            raise Unavailable(f"{grown[0]} has new partitions")  # new clients know them, and join to share them
        self._refreshed = time.monotonic()
        return self._partitions(self.plan.consumed)

    def refresh_topics_if_stale(self) -> None:
        if time.monotonic() - self._refreshed > TRUSTED_SECONDS:
            self.refresh_topics()

    def check_cursors(self, partitions: list[Partition]) -> None:
        self.refresh_topics()
        cursors.check_readable(self.cluster, cursors.oldest_needed(self._state.tail.ledger, partitions, self.plan.join))

    def _check_unchanged(self) -> dict[str, Topic]:
        found = self.cluster.topics([*self.plan.consumed, self.plan.model_log])
        self._state.tail.check_same_topic(found.get(self.plan.model_log))
        cursors.check_inputs_exist(self.plan.consumed, self._state.tail.ledger, found)
        return found

    def _partitions(self, names: list[str]) -> list[Partition]:
        return [partition for name in names for partition in self.topics.found[name].partitions]

    def _begin_new_topics(self) -> None:
        state = self._state
        if seeks := cursors.first_seeks(self.cluster, state.config, state.tail.ledger, self.topics.found):
            appender = self.appender_outside_transactions()
            with closing(appender.writer):
                for seek in seeks:
                    appender.append(seek)
                appender.writer.flush()
            state.tail.catch_up()
