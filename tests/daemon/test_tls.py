"""Authorities with few extensions, like older Strimzi's, which Python 3.13 and later refuse by default."""

import datetime
import ipaddress
import socket
import ssl
import threading
from contextlib import suppress

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from bayesd.config.schema import Kafka
from bayesd.transport.connection import HELLO, obstacle


def issue(path, name, extension, issuer=None):
    key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={name}")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    signer, signing_key = issuer or (subject, key)
    builder = x509.CertificateBuilder(signer, subject, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(extension, critical=False).sign(signing_key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + secret)
    return subject, key


@pytest.mark.parametrize(("trusted", "cause"), [("own", None), ("other", "was refused")])
def test_a_plain_authority_is_trusted_and_no_other(tmp_path, trusted, cause):
    authorities = {name: issue(tmp_path / name, name, x509.BasicConstraints(True, None)) for name in ("own", "other")}
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    issue(tmp_path / "broker", "broker", address, authorities["own"])
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "broker")
    with context.wrap_socket(socket.create_server(("127.0.0.1", 0)), server_side=True) as server:

        def greet():
            with suppress(OSError), server.accept()[0] as connection:
                connection.sendall(bytes(4) + connection.recv(len(HELLO))[8:12])

        threading.Thread(target=greet, daemon=True).start()
        found = obstacle(f"127.0.0.1:{server.getsockname()[1]}", Kafka(tls={"ca_file": tmp_path / trusted}))
    assert cause in found if cause else found is None
