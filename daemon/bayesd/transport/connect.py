"""The one place where a cluster is opened, so that tests can put another in its place."""

from bayesd.config.schema import Kafka
from bayesd.transport.base import Cluster
from bayesd.transport.cluster import KafkaCluster
from bayesd.transport.embedded import EmbeddedCluster


def connect(kafka: Kafka) -> Cluster:
    return EmbeddedCluster(kafka) if kafka.embedded else KafkaCluster(kafka)
