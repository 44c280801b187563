"""Bearer tokens for SASL, from an OAuth server or from AWS. Both clients ask the same source."""

import base64
import threading
import time
from http.client import HTTPException
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

import msgspec
from kafka.net.sasl.oauth import AbstractTokenProvider

from bayesd.config.security import Sasl, Tls
from bayesd.errors import LoginRefused, Unavailable
from bayesd.transport.tls import tls_context

REQUEST_SECONDS = 4
LARGEST_ANSWER = 1 << 20
REUSED_SHARE = 0.5  # of a token's life. The clients ask again after four fifths of it.
REFUSALS = (400, 401, 403, 404)


class Token(NamedTuple):
    value: str
    issued: float
    expires: float


class Answer(msgspec.Struct):
    access_token: str
    expires_in: float = 300


class TokenSource(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, sasl: Sasl) -> None:
        self._sasl = sasl
        self._fetch = _from_aws if sasl.mechanism == "AWS_MSK_IAM" else _from_server
        self._lock = threading.Lock()
        self._token = Token("", 0, 0)

    def current(self) -> Token:
        with self._lock:
            held = self._token
            if time.time() >= held.issued + REUSED_SHARE * (held.expires - held.issued):
                try:
                    self._token = self._fetch(self._sasl)
                except (Unavailable, LoginRefused):
                    if time.time() >= held.expires:
                        raise
            return self._token

    def token(self) -> str:
        return self.current().value

    def extensions(self) -> dict[str, str]:
        return self._sasl.extensions


def _from_server(sasl: Sasl) -> Token:
    """The client credentials grant of RFC 6749. No message quotes an answer, which could hold a token."""
    form = {"grant_type": "client_credentials", "scope": sasl.scope, "audience": sasl.audience}
    request = Request(str(sasl.token_url), urlencode({name: each for name, each in form.items() if each}).encode())
    login = f"{quote_plus(str(sasl.client_id))}:{quote_plus(sasl.secret())}"
    request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(login.encode()).decode()}")
    # Plain HTTP is allowed only on this machine. A proxy would read the secret.
    proxies = ProxyHandler() if request.type == "https" else ProxyHandler({})
    opener = build_opener(proxies, HTTPSHandler(context=tls_context(Tls(ca_file=sasl.ca_file))))
    server = f"the token server at {request.host}"
    now = time.time()
    try:
        with opener.open(request, timeout=REQUEST_SECONDS) as response:
            answer = msgspec.json.decode(response.read(LARGEST_ANSWER), type=Answer, strict=False)
    except HTTPError as error:
        if error.code in REFUSALS:
            hint = "Check the URL, client and scope in kafka.sasl"
            raise LoginRefused(f"{server} answered {error.code}. {hint}") from None
        raise Unavailable(f"{server} answered {error.code}") from None
    except OSError as error:
        raise Unavailable(f"{server} can't be reached: {getattr(error, 'reason', error)}") from None
    except (msgspec.DecodeError, HTTPException):
        raise Unavailable(f"{server} gave no access_token. Check kafka.sasl.token_url") from None
    return Token(answer.access_token, now, now + answer.expires_in)


def _from_aws(sasl: Sasl) -> Token:
    from aws_msk_iam_sasl_signer import MSKAuthTokenProvider

    try:
        value, expires_ms = MSKAuthTokenProvider.generate_auth_token(sasl.region)
    except Exception as error:  # with no credentials it raises AttributeError
        raise Unavailable(
            f"AWS gave no credentials to sign in with ({type(error).__name__}). Give the process a role, or set "
            "AWS_PROFILE"
        ) from None
    return Token(value, time.time(), expires_ms / 1000)
