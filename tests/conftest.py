import os
import shutil

import pytest
from hypothesis import settings

from bayesd.numeric import compiled

compiled.CHECKS_ALL = True  # before any kernel is imported

from bayesd.transport import connect
from bayesd.transport.embedded import embedded_broker
from tests.broker.launcher import Kafka
from tests.support.memory import Broker
from tests.support.memory_service import MemoryService, MovableClock
from tests.support.offline import Folder
from tests.support.service import Service

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

INSTALL = {
    "java": "Java 17 or later",
    "javac": "a JDK",
    "mvn": "Maven",
    "kcat": "kcat",
    "curl": "curl",
    "prometheus": "Prometheus (apt install prometheus)",
    "promtool": "promtool (apt install prometheus)",
}


def pytest_addoption(parser):
    parser.addoption("--faults", type=int, default=8, help="faults in each run of the fault test")
    parser.addoption("--seed", type=int, default=1, help="of the fault test")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test runs in memory once, whatever the client, and not at all if it needs what only Kafka has."""

    def is_needless(item):
        given = item.callspec.params if hasattr(item, "callspec") else {}
        in_memory = "memory" in (given.get("service"), given.get("service_anywhere"))
        return in_memory and (item.get_closest_marker("real_kafka") or given.get("client") == "librdkafka")

    items[:] = [item for item in items if not is_needless(item)]
    for item in items:
        if {"kafka", "cluster", "secured", "managed"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def require():
    def check(*tools):
        if missing := [INSTALL[tool] for tool in tools if not shutil.which(tool)]:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"install {' and '.join(missing)}")

    return check


@pytest.fixture(scope="session")
def kafka(require):
    require("java", "mvn")
    with Kafka() as broker:
        yield broker


@pytest.fixture(params=["kafka-python", "librdkafka"])
def client(request):
    return request.param


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture
def service_at(tmp_path):
    made = []

    def make(address, **sections):
        made.append(Service(address, tmp_path, **sections))
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.fixture
def broker(monkeypatch):
    broker = Broker(MovableClock())
    monkeypatch.setattr(connect, "KafkaCluster", broker.connect)
    return broker


@pytest.fixture
def in_memory(broker, tmp_path):
    """Makes services on the broker in memory."""
    made = []

    def make(**sections):
        made.append(MemoryService(broker, tmp_path, **sections))
        return made[-1]

    yield make
    for each in made:
        each.close()


def _services(request, service_at):
    if request.param == "memory":
        return request.getfixturevalue("in_memory")
    return lambda **sections: service_at(request.getfixturevalue("kafka").address, **sections)


BROKERS = ["memory", pytest.param("apache", marks=pytest.mark.slow)]


@pytest.fixture(params=BROKERS)
def service(request, service_at):
    """Makes services in memory, and then on Apache Kafka."""
    return _services(request, service_at)


@pytest.fixture(params=[*BROKERS, pytest.param("embedded", marks=pytest.mark.slow)])
def service_anywhere(request, service_at):
    """On the demo's broker too, for what doesn't depend on transactions or the admin API."""
    if request.param != "embedded":
        yield _services(request, service_at)
        return
    with embedded_broker() as address:
        embedded = {"embedded": True, "guarantee": "at_least_once", "session_timeout": "6s"}
        yield lambda kafka=None, **sections: service_at(address, kafka=embedded | (kafka or {}), **sections)
