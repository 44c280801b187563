"""A broker as a managed service runs it: with tokens for logins, a topic policy and Kafka's own limits on sessions."""

import os
import time

import pytest
import trustme

from tests.broker.launcher import Kafka, free_port
from tests.support.certificates import write_server_pem
from tests.support.generated import events, expected_statistics
from tests.support.token_server import SECRET, TokenServer

LIFETIME = 4
SESSION = {"session_timeout": "6s"}
LOGIN = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=x;"
VALIDATOR = "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler"


@pytest.fixture(scope="module")
def managed(require, tmp_path_factory):
    require("java", "javac", "mvn")
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    write_server_pem(folder / "server.pem", authority.issue_cert("127.0.0.1"))
    with TokenServer(LIFETIME) as tokens:
        oauth, iam = "listener.name.oauth.oauthbearer.", "listener.name.iam.oauthbearer."
        settings = {
            "create.topic.policy.class.name": "Managed$Policy",
            "group.min.session.timeout.ms": 6000,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "server.pem",
            "sasl.enabled.mechanisms": "OAUTHBEARER",
            "sasl.oauthbearer.jwks.endpoint.url": f"{tokens.url}/keys",
            "sasl.oauthbearer.expected.audience": "kafka",
            "sasl.oauthbearer.expected.issuer": "tests",
            "sasl.oauthbearer.clock.skew.seconds": 0,
            "connections.max.reauth.ms": 3_600_000,  # so that a connection ends with its token
            f"{oauth}sasl.jaas.config": LOGIN,
            f"{oauth}sasl.server.callback.handler.class": VALIDATOR,
            f"{iam}sasl.jaas.config": LOGIN,
            f"{iam}sasl.server.callback.handler.class": "Managed$Iam",
        }
        options = [f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={tokens.url}/keys"]
        with Kafka(
            settings=settings, listeners={"OAUTH": "SASL_PLAINTEXT", "IAM": "SASL_SSL"}, options=options
        ) as kafka:
            kafka.tokens, kafka.ca_file = tokens, str(folder / "ca.pem")
            yield kafka
        tokens.shutdown()


def with_tokens(managed, client="kafka-python", **changes):
    return SESSION | {
        "bootstrap_servers": managed.listeners["OAUTH"],
        "client": client,
        "sasl": managed.tokens.sasl(**changes),
    }


def test_tokens_are_refreshed_under_traffic_and_at_rest(managed, service_at, client):
    service = service_at(managed.address, kafka=with_tokens(managed, client))
    daemon, sent = service.start().ready(), []
    for seed, pause in enumerate([1] * 2 * LIFETIME + [3 * LIFETIME, 0]):
        service.send(some := events(10, seed, labeled=0.5))
        sent += some
        time.sleep(pause)
    service.assert_exactly_once(sent)
    assert service.statistics() == expected_statistics(sent)
    assert not daemon.metric("recoveries_total"), daemon.log
    assert not any(secret in daemon.log for secret in [SECRET, *managed.tokens.issued])


def test_a_refused_reauthentication_is_a_reconnection(managed, service_at, client, monkeypatch):
    """A broker refuses a new token for another subject, as MSK's are when the signer's session name changes."""
    monkeypatch.setattr(managed.tokens, "subject", lambda: f"session {len(managed.tokens.issued)}")
    service = service_at(managed.address, kafka=with_tokens(managed, client))
    daemon, sent = service.start().ready(), []
    for seed in range(3 * LIFETIME):
        service.send(some := events(10, seed, labeled=0.5))
        sent += some
        time.sleep(1)
    service.assert_exactly_once(sent)
    daemon.stop()


def test_the_secret_for_a_token_server_on_this_machine_never_goes_to_a_proxy(managed, service_at, monkeypatch):
    with TokenServer(LIFETIME) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        service_at(managed.address, kafka=with_tokens(managed)).command("check", "--connect")
        proxy.shutdown()
    assert not proxy.issued


@pytest.mark.parametrize("status", [503, 404])
def test_it_waits_out_a_token_server_that_is_down(managed, service_at, client, status):
    service = service_at(managed.address, kafka=with_tokens(managed, client))
    daemon = service.start().ready()
    managed.tokens.failure = status
    try:
        service.send(sent := events(20, labeled=0.5))
        daemon.says("the token server at")
    finally:
        managed.tokens.failure = None
    service.send(later := events(20, seed=1, labeled=0.5))
    service.assert_exactly_once(sent + later)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"client_secret": "wrong"}, "answered 401. Check the URL, client and scope"),
        ({"scope": "another audience"}, "refused the login"),
        ({"token_url": "http://127.0.0.1:{}/token"}, "can't be reached"),
    ],
)
def test_check_names_what_is_wrong_with_a_token(managed, service_at, changes, message):
    changes = {key: value.format(free_port()) for key, value in changes.items()}
    service = service_at(managed.address, kafka=with_tokens(managed, **changes))
    assert message in service.command("check", "--connect", fails=True).stderr


def test_a_login_by_aws_signature(managed, service_at, client):
    sasl = {"mechanism": "AWS_MSK_IAM", "region": "eu-west-1"}
    kafka = {"bootstrap_servers": managed.listeners["IAM"], "tls": {"ca_file": managed.ca_file}, "sasl": sasl}
    service = service_at(managed.address, kafka=SESSION | kafka | {"client": client})
    files = dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"], os.devnull)
    env = {key: value for key, value in os.environ.items() if not key.startswith("AWS_")} | files
    env["AWS_EC2_METADATA_DISABLED"] = "true"
    service.start(env=env).says("AWS gave no credentials")
    service.start(env=env | {"AWS_ACCESS_KEY_ID": "TESTKEY", "AWS_SECRET_ACCESS_KEY": "made up"}).ready()
    service.send(sent := events(40, labeled=0.5))
    service.assert_exactly_once(sent)


def test_topics_are_created_without_what_a_policy_refuses(managed, service_at):
    service = service_at(managed.address, kafka=SESSION, labels={"window": "1h"})
    refused = "unclean.leader.election.enable=false,segment.bytes=67108864,min.insync.replicas=1"
    assert f"model-log will be created without {refused}," in service.command("check", "--connect").stdout.decode()
    daemon = service.start().ready()
    service.send(sent := events(40, labeled=0.5))
    service.assert_exactly_once(sent)
    assert f"policy refuses {refused}" in daemon.log and service.settings("join")["segment.ms"] == "14400000"
    assert b"1 replicas, with retention.ms=-1,retention.bytes=-1" in service.command("check", "--connect").stdout


def test_a_needed_setting_that_is_refused_is_named_and_the_topic_may_be_made_beforehand(managed, service_at):
    service = service_at(managed.address, kafka=SESSION, name="brief")
    for said in (service.command("check", "--connect", fails=True).stderr, service.start().failure()):
        assert "policy refuses retention.ms=-1 for the topic brief.model-log (not allowed here)" in said
    service.create("model-log", 1, retention_ms=2**63 - 1)
    service.start().ready()
    service.send(sent := events(40, labeled=0.5))
    service.assert_exactly_once(sent)


def test_a_refused_replication_factor_is_named(managed, service_at):
    assert (
        "the replication factor must be 3"
        in service_at(managed.address, kafka=SESSION, name="triple").start().failure()
    )


def test_a_session_timeout_works_or_is_refused_with_the_cause(managed, service_at, client):
    service = service_at(managed.address, kafka={"client": client, "session_timeout": "5s"})
    for said in (service.command("check", "--connect", fails=True).stderr, service.start().failure()):
        assert "refuses this kafka.session_timeout" in said and "takes 6s to 900s" in said
    service.sections["kafka"] |= {"session_timeout": "90s", "client_id": "desk 1", "rack": "eu-west-1a"}
    service.start().ready()
    service.send(sent := events(40, labeled=0.5))
    service.assert_exactly_once(sent)
    (member,) = service.admin.describe_consumer_groups([service.name])[service.name].result().members
    assert member.client_id == "desk 1"
