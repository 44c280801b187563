"""The config's sections for TLS and for logging in."""

from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, FilePath, SecretStr, model_validator

from bayesd.settings import Section

SASL_KEYS: dict[str, tuple[list[list[str]], list[str]]] = {  # one of each list is needed, and the rest are optional
    "PLAIN": ([["username"], ["password", "password_file"]], []),
    "OAUTHBEARER": (
        [["token_url"], ["client_id"], ["client_secret", "client_secret_file"]],
        ["scope", "audience", "ca_file", "extensions"],
    ),
    "AWS_MSK_IAM": ([["region"]], []),
}


class Tls(Section):
    ca_file: FilePath | None = None
    cert_file: FilePath | None = None
    key_file: FilePath | None = None
    key_password: SecretStr | None = None
    verify_hostname: bool = True

    @model_validator(mode="after")
    def _whole_pair(self) -> Self:
        if bool(self.cert_file) != bool(self.key_file):
            raise ValueError("cert_file and key_file go together")
        return self


def _secret(given: SecretStr | None, file: Path | None) -> str:
    return file.read_text("utf-8").rstrip("\r\n") if file else given.get_secret_value() if given else ""


class Login(Section):
    username: str
    password: SecretStr | None = None
    password_file: FilePath | None = None

    @model_validator(mode="after")
    def _one_password(self) -> Self:
        if (self.password is None) == (self.password_file is None):
            raise ValueError("expected either password or password_file")
        return self

    def secret(self) -> str:
        return _secret(self.password, self.password_file)


class Sasl(Section):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]
    username: str | None = None
    password: SecretStr | None = None
    password_file: FilePath | None = None
    token_url: str | None = Field(default=None, pattern=r"^https?://[^@\s]+$")
    client_id: str | None = None
    client_secret: SecretStr | None = None
    client_secret_file: FilePath | None = None
    scope: str | None = None
    audience: str | None = None
    ca_file: FilePath | None = None
    extensions: dict[Annotated[str, Field(pattern="^[A-Za-z]+$")], Annotated[str, Field(pattern="^[!-~]+$")]] = {}
    region: str | None = Field(default=None, pattern=r"^[a-z0-9-]+$")

    @model_validator(mode="after")
    def _suits_its_mechanism(self) -> Self:
        needed, optional = SASL_KEYS.get(self.mechanism, SASL_KEYS["PLAIN"])
        given = {key for key, value in self if value not in (None, {})}
        for choices in needed:
            if len(given.intersection(choices)) != 1:
                raise ValueError(
                    f"expected {'either ' * (len(choices) > 1)}{' or '.join(choices)}, for {self.mechanism}"
                )
        if unused := given.difference(["mechanism"], optional, *needed):
            raise ValueError(f"{min(unused)} isn't used by {self.mechanism}")
        url = urlsplit(self.token_url or "")
        if url.scheme == "http" and not is_loopback(url.hostname or ""):
            raise ValueError("token_url must be https, since the client's secret is sent to it")
        return self

    @property
    def uses_tokens(self) -> bool:
        return self.mechanism in ("OAUTHBEARER", "AWS_MSK_IAM")

    def secret(self) -> str:
        return _secret(self.password or self.client_secret, self.password_file or self.client_secret_file)


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False
