"""The TLS settings of the config, as Python's `ssl` takes them."""

import ssl

from bayesd.config.security import Tls
from bayesd.errors import UserError


def tls_context(tls: Tls) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
        # From Python 3.13 on, this would refuse authorities that lack some extensions. Java and librdkafka take them.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.check_hostname = tls.verify_hostname
        if tls.cert_file:
            password = tls.key_password.get_secret_value() if tls.key_password else ""
            context.load_cert_chain(tls.cert_file, tls.key_file, password)
    except OSError as error:
        raise UserError(f"kafka.tls: expected PEM files, and key_password if the key has one ({error})") from None
    return context
