"""Reaching the brokers: kafka-python's settings and errors, and the cause when a connection fails."""

import logging
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kafka import errors
from kafka.structs import OffsetAndMetadata, TopicPartition

from bayesd.config.schema import Kafka
from bayesd.errors import LoginRefused, Unavailable, UserError
from bayesd.transport.base import ACL_HINT, REQUEST_SECONDS, SESSION_HINT, Offsets
from bayesd.transport.tls import tls_context
from bayesd.transport.tokens import TokenSource

# The clients log every retry, and at some levels payloads. What matters reaches the user as an exception.
logging.getLogger("kafka").setLevel(logging.CRITICAL + 1)

CONNECT_SECONDS = 3
EMBEDDED_API_VERSION = (2, 3)  # kafka-python can't negotiate with that broker
# ApiVersions v0, which a broker answers before any login.
HELLO = bytes.fromhex("0000000a 0012 0000 00000001 0000")
TLS_RECORD_TYPES = (b"\x15", b"\x16")


def security_protocol(kafka: Kafka) -> str:
    return ("SASL_" if kafka.sasl else "") + ("SSL" if kafka.tls else "PLAINTEXT")


def common_settings(kafka: Kafka) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "bootstrap_servers": kafka.bootstrap_servers,
        "client_id": kafka.client_id,
        "security_protocol": security_protocol(kafka),
        "bootstrap_timeout_ms": REQUEST_SECONDS * 500,
        "reconnect_backoff_max_ms": 1000,
    }
    if kafka.embedded:
        settings["api_version"] = EMBEDDED_API_VERSION
    if kafka.tls:
        settings |= {"ssl_context": tls_context(kafka.tls), "ssl_check_hostname": kafka.tls.verify_hostname}
    if kafka.sasl and kafka.sasl.uses_tokens:
        tokens = TokenSource(kafka.sasl)
        tokens.current()  # within the client, the cause of a failure would be lost
        settings |= {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": tokens}
    elif kafka.sasl:
        settings |= {
            "sasl_mechanism": kafka.sasl.mechanism,
            "sasl_plain_username": kafka.sasl.username,
            "sasl_plain_password": kafka.sasl.secret(),
        }
    return settings


@contextmanager
def translated(doing: str) -> Iterator[None]:
    try:
        yield
    except errors.AuthorizationError as error:
        raise UserError(f"permission denied while {doing}: {error}. {ACL_HINT}.") from None
    except (errors.SaslAuthenticationFailedError, errors.UnsupportedSaslMechanismError) as error:
        raise LoginRefused(f"the broker refused the login. Check kafka.sasl: {error}") from None
    except (errors.InvalidSessionTimeoutError, errors.InvalidTransactionTimeoutError):
        raise UserError(SESSION_HINT) from None
    except (Unavailable, UserError):
        raise
    except Exception as error:  # not only its own: stale metadata, for one, comes out as a KeyError
        cause = error if isinstance(error, errors.KafkaError) else type(error).__name__
        raise Unavailable(f"{doing} failed: {cause}") from error


def first_obstacle(addresses: list[str], kafka: Kafka) -> str | None:
    """None if any of these brokers can be greeted."""
    obstacles = (obstacle(address, kafka) for address in addresses)
    return first if (first := next(obstacles)) and all(obstacles) else None


def obstacle(address: str, kafka: Kafka) -> str | None:
    """Why this broker can't be greeted, if it can't. Clients retry and report only a timeout."""
    host, _, port = address.rpartition(":")
    host = host.strip("[]")
    try:
        connection = socket.create_connection((host, int(port)), CONNECT_SECONDS)
    except socket.gaierror:
        return f"the name {host} doesn't resolve"
    except (OSError, UnicodeError) as error:
        return f"nothing accepts connections at {address} ({getattr(error, 'strerror', None) or error})"
    try:
        if kafka.tls:
            connection = tls_context(kafka.tls).wrap_socket(connection, server_hostname=host)
        connection.sendall(HELLO)
        answer = connection.recv(8)
    except ssl.SSLCertVerificationError as error:
        return f"the TLS certificate of {address} was refused ({error.verify_message}). Check kafka.tls.ca_file"
    except OSError as error:
        if isinstance(connection, ssl.SSLSocket):
            return f"{address} ended the TLS session. It may want a client certificate: kafka.tls.cert_file ({error})"
        return f"{address} doesn't answer " + (
            "in TLS. Remove kafka.tls, or use its TLS port" if kafka.tls else "as Kafka"
        )
    finally:
        connection.close()
    if answer[:1] in TLS_RECORD_TYPES:
        return f"{address} speaks TLS. Set kafka.tls"
    return None if answer[4:] == HELLO[8:12] else f"{address} doesn't answer as Kafka"


def committable(offsets: Offsets) -> dict[Any, Any]:
    return {TopicPartition(*partition): OffsetAndMetadata(offset, "", -1) for partition, offset in offsets.items()}
