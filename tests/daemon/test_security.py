"""TLS, logins and ACLs on a real broker, and what `check --connect` says of first-day failures."""

import time

import pytest
import trustme
from confluent_kafka import admin

from tests.broker.launcher import Kafka, free_port
from tests.support.certificates import write_server_pem
from tests.support.generated import events

PASSWORD = "s3cret pass"
LISTENERS = {"TLS": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_SSL", "ASTRAY": "PLAINTEXT"}
# docs/operations.md gives the same list.
LEAST_ACLS = [
    ("TOPIC", "PREFIXED", "{}.", ["READ", "WRITE", "CREATE", "DELETE", "DESCRIBE_CONFIGS"]),
    ("GROUP", "LITERAL", "{}", ["READ"]),
    ("TRANSACTIONAL_ID", "PREFIXED", "{}.", ["WRITE"]),
]


@pytest.fixture(scope="module")
def secured(require, tmp_path_factory):
    require("java", "mvn")
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    server, user = (authority.issue_cert("127.0.0.1"), authority.issue_cert("bayesd.test", common_name="bayesd"))
    authority.cert_pem.write_to_path(folder / "ca.pem")
    user.cert_chain_pems[0].write_to_path(folder / "user.pem")
    user.private_key_pem.write_to_path(folder / "user.key")
    write_server_pem(folder / "server.pem", server)
    (folder / "password").write_text(PASSWORD + "\n")
    login = "listener.name.login.{}.sasl.jaas.config"
    scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "server.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.pem",
        "listener.name.mutual.ssl.client.auth": "required",
        "ssl.principal.mapping.rules": "RULE:.*CN=([^,]*).*/$1/",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        login.format(
            "plain"
        ): f'org.apache.kafka.common.security.plain.PlainLoginModule required user_bayesd="{PASSWORD}";',
        login.format("scram-sha-256"): scram,
        login.format("scram-sha-512"): scram,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "group.min.session.timeout.ms": 3000,
        "super.users": "User:ANONYMOUS",
    }
    astray = lambda name, address: f"127.0.0.1:{free_port()}" if name == "ASTRAY" else address  # noqa: E731
    with Kafka(settings=settings, listeners=LISTENERS, advertise=astray) as kafka:
        client = admin.AdminClient({"bootstrap.servers": kafka.address})
        for mechanism in (admin.ScramMechanism.SCRAM_SHA_256, admin.ScramMechanism.SCRAM_SHA_512):
            credential = admin.UserScramCredentialUpsertion(
                "bayesd", admin.ScramCredentialInfo(mechanism, 4096), PASSWORD.encode()
            )
            client.alter_user_scram_credentials([credential])["bayesd"].result()
        kafka.files = folder
        yield kafka


def ways_in(kafka):
    tls = {"ca_file": str(kafka.files / "ca.pem")}
    pair = {"cert_file": str(kafka.files / "user.pem"), "key_file": str(kafka.files / "user.key")}
    ways = {"tls": ("TLS", {"tls": tls}), "mutual": ("MUTUAL", {"tls": tls | pair})}
    for mechanism in ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"):
        sasl = {"mechanism": mechanism, "username": "bayesd", "password_file": str(kafka.files / "password")}
        ways[mechanism] = "LOGIN", {"tls": tls, "sasl": sasl}
    return {way: settings | {"bootstrap_servers": kafka.listeners[name]} for way, (name, settings) in ways.items()}


def grant(service, without=None):
    allow = "User:bayesd", "*"
    acls = [
        admin.AclBinding(kind, name.format(service.name), pattern, *allow, operation, "ALLOW")
        for kind, pattern, name, operations in LEAST_ACLS
        for operation in operations
        if (kind, operation) != without
    ]
    for done in service.admin.create_acls(acls).values():
        done.result()
    time.sleep(0.3)  # they reach the broker through its metadata log


@pytest.mark.parametrize("way", ["tls", "mutual", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_it_works_with_the_least_acls(secured, service_at, client, way):
    service = service_at(secured.address, kafka=ways_in(secured)[way] | {"client": client}, labels={"window": "1h"})
    grant(service)
    daemon = service.start().ready()
    service.send(sent := events(40, labeled=0.5))
    service.assert_exactly_once(sent)
    assert PASSWORD not in daemon.log and "permission denied" not in daemon.log


@pytest.mark.parametrize(
    ("without", "message"),
    [
        (("TOPIC", "CREATE"), "permission denied while creating"),
        (("TOPIC", "WRITE"), "permission denied: WRITE on the topic"),
        (("TOPIC", "READ"), "permission denied: READ on the topic"),
        (("TOPIC", "DESCRIBE_CONFIGS"), "permission denied: DESCRIBE_CONFIGS on the topic"),
        (("GROUP", "READ"), "group"),
        (("TRANSACTIONAL_ID", "WRITE"), "permission denied while starting transactions"),
    ],
)
def test_each_missing_permission_is_named(secured, service_at, client, without, message):
    service = service_at(secured.address, kafka=ways_in(secured)["PLAIN"] | {"client": client})
    grant(service, without)
    for said in (service.start().failure(), service.command("check", "--connect", fails=True).stderr):
        assert message in said and "permission denied" in said


def test_a_broker_whose_limits_may_not_be_read_names_a_session_timeout_itself(secured, service_at, client):
    service = service_at(secured.address, kafka=ways_in(secured)["PLAIN"] | {"client": client, "session_timeout": "2s"})
    grant(service)
    assert "refuses this kafka.session_timeout" in service.start().failure()


def first_day_failures(kafka):
    ways = ways_in(kafka)
    wrong = {"mechanism": "SCRAM-SHA-512", "username": "bayesd", "password": "wrong"}
    by_name = ways["tls"]["bootstrap_servers"].replace("127.0.0.1", "localhost")
    return {
        "nothing accepts connections": {"bootstrap_servers": f"127.0.0.1:{free_port()}"},
        "advertised.listeners": {"bootstrap_servers": kafka.listeners["ASTRAY"]},
        "speaks TLS": {"bootstrap_servers": kafka.listeners["TLS"]},
        "doesn't answer in TLS": {"bootstrap_servers": kafka.address, "tls": True},
        "unable to get local issuer": ways["tls"] | {"tls": True},
        "Hostname mismatch": ways["tls"] | {"bootstrap_servers": by_name},
        "client certificate": ways["mutual"] | {"tls": ways["tls"]["tls"]},
        "may want a login": ways["PLAIN"] | {"sasl": None},
        "refused the login": ways["PLAIN"] | {"sasl": wrong},
    }


@pytest.mark.parametrize("case", range(9))
def test_check_names_the_cause_of_a_failed_connection(secured, service_at, case):
    message, settings = list(first_day_failures(secured).items())[case]
    assert message in service_at(secured.address, kafka=settings).command("check", "--connect", fails=True).stderr


@pytest.mark.real_kafka
def test_check_compares_the_config_with_recent_events(service):
    service = service()
    assert b"will be created" in service.command("check", "--connect").stdout and not service.partitions("events")
    service.create("events")
    service.send([{"payload": each} for each in events(10)])
    assert "They have: payload" in service.command("check", "--connect", fails=True).stderr
    service.sections["fields"] = {"root": "payload"}
    assert b"10 of 10 recent events" in service.command("check", "--connect").stdout
