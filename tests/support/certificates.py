from cryptography.hazmat.primitives import serialization as s


def write_server_pem(path, certificate):
    """As Kafka reads one: the key in PKCS #8, then the certificate."""
    key = s.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    pkcs8 = key.private_bytes(s.Encoding.PEM, s.PrivateFormat.PKCS8, s.NoEncryption())
    path.write_bytes(pkcs8 + certificate.cert_chain_pems[0].bytes())
