import os
import shutil

import pytest
from hypothesis import settings

from bayesd.transport.embedded import embedded_broker
from tests.broker.launcher import Kafka
from tests.support.offline import Folder
from tests.support.service import Service

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

INSTALL = {
    "java": "Java 17 or later",
    "mvn": "Maven",
    "kcat": "kcat",
    "curl": "curl",
    "prometheus": "Prometheus (apt install prometheus)",
    "promtool": "promtool (apt install prometheus)",
}


def pytest_addoption(parser):
    parser.addoption("--faults", type=int, default=8, help="faults in each run of the fault test")
    parser.addoption("--seed", type=int, default=1, help="of the fault test")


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
def service(kafka, service_at):
    """Makes services on Apache Kafka."""
    return lambda **sections: service_at(kafka.address, **sections)


@pytest.fixture(params=["apache", "embedded"])
def service_anywhere(request, service_at):
    """The same on each broker, for what doesn't depend on transactions or the admin API."""
    if request.param == "apache":
        yield request.getfixturevalue("service")
        return
    with embedded_broker() as address:
        embedded = {"embedded": True, "guarantee": "at_least_once", "session_timeout": "6s"}
        yield lambda kafka=None, **sections: service_at(address, kafka=embedded | (kafka or {}), **sections)
