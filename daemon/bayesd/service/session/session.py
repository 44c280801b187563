"""One set of Kafka clients. After any failure it is thrown away, and a new one resumes from the model log."""

from contextlib import ExitStack, closing

from bayesd.clock import Clock
from bayesd.engine.engine import Engine
from bayesd.errors import Unavailable
from bayesd.modellog.log import ModelLog
from bayesd.service.session import cursors, identity
from bayesd.service.session.topics import check_session_timeout, needed_operations, provision, strengthen
from bayesd.transport.base import Cluster, Partition, Topic

TRUSTED_SECONDS = 0.5  # less than it takes to delete a topic, create it again and refill it


class Session:
    def __init__(
        self,
        engine: Engine,
        cluster: Cluster,
        model_log: ModelLog,
        transactional_id: str,
        clock: Clock,
        clients: ExitStack,
    ) -> None:
        config = engine.config
        self._plan = plan = config.plan()
        self._log = model_log
        self._clock = clock
        self.cluster = cluster
        self.client = cluster.client(config.name)

        self._check_unchanged()  # before anything that has been deleted is created again
        identity.check_log_not_lost(cluster, config)
        check_session_timeout(cluster, config)
        self.topics = topics = provision(cluster, config, needed_operations(config))
        strengthen(cluster, config, topics)

        # Taking the id again aborts whatever this process left open, which would hold up the log.
        writer = self.client.writer(topics.writer_limits(), transactional_id if config.transactional else None)
        self.writer = clients.enter_context(closing(writer))
        reader = clients.enter_context(closing(self.client.reader()))
        model_log.attach(cluster, self.client, reader, topics.found[plan.model_log], topics.room(plan.model_log))
        identity.check_same_service(model_log.ledger, config)
        engine.check_compatible(model_log.ledger.model)
        identity.claim(model_log, config)
        model_log.publish(*cursors.first_seeks(cluster, config, model_log.ledger, topics.found))
        identity.leave_marker(cluster, config)
        self.check_cursors(topics.partitions(plan.consumed))
        self.member = clients.enter_context(closing(self.client.member(plan.consumed)))

    def refresh_topics(self) -> list[Partition]:
        """All the partitions to consume, once it is sure that no topic has been replaced."""
        before = self.topics.found
        found = self._check_unchanged()
        self.topics.found = before | found
        cursors.check_same_topics(self._plan.consumed, self._log.ledger, self.topics.found)
        if grown := [name for name, topic in found.items() if topic.size > before[name].size]:
            raise Unavailable(f"{grown[0]} has new partitions")  # new clients know them, and join to share them
        self._refreshed = self._clock.monotonic()
        return self.topics.partitions(self._plan.consumed)

    def refresh_topics_if_stale(self) -> None:
        if self._clock.monotonic() - self._refreshed > TRUSTED_SECONDS:
            self.refresh_topics()

    def check_cursors(self, partitions: list[Partition]) -> None:
        self.refresh_topics()
        cursors.check_readable(self.cluster, cursors.oldest_needed(self._log.ledger, partitions, self._plan.join))

    def _check_unchanged(self) -> dict[str, Topic]:
        found = self.cluster.topics([*self._plan.consumed, self._plan.model_log])
        self._log.check_same_topic(found.get(self._plan.model_log))
        cursors.check_inputs_exist(self._plan.consumed, self._log.ledger, found)
        return found
