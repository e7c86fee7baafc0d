"""The service's settings: the options of `sevscore serve`, and the `SEVSCORE_…` variables."""

import re
from ipaddress import ip_network
from pathlib import Path
from typing import Any, Self
from zoneinfo import available_timezones

from pydantic import BaseModel, Field, ValidationError, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from sevscore.errors import InputError

MEGABYTE = 1024 * 1024
LEAST = {"workers": 1, "max_body_mb": 1, "max_batch": 1, "max_concurrent": 1, "client_timeout": 1}
LEAST |= {"port": 0, "drain_seconds": 0, "shutdown_timeout": 0, "keep_days": 1, "ward_hours": 1}
SHORTEST_SECRET = 16
ORIGIN = re.compile(r"https?://[^/*]+")


class Options(BaseModel):
    host: str = "127.0.0.1"
    """The address to listen on. Beyond loopback it needs keys, or --anonymous."""
    port: int = 8000
    """The port; 0 takes a free one."""
    workers: int = 1
    """Processes; each uses one core."""
    default: str | None = None
    """The model that /score, /score/batch and /explain use."""
    api_keys: str | None = Field(None, repr=False)
    """Keys as NAME:KEY or KEY, separated by commas. Prefer the variable: other users can see a command line."""
    api_keys_file: Path | None = None
    """A file of such keys, one a line. A change applies without a restart."""
    anonymous: bool = False
    """Allow listening beyond loopback with no keys."""
    allowed_hosts: str = ""
    """With no keys: the public DNS names by which clients reach the service, separated by commas."""
    cors_origins: str = ""
    """The origins whose web pages may call the service, such as https://ward.example.org, separated by commas."""
    root_path: str = ""
    """The path under which a proxy passes requests on without stripping it, such as /severity."""
    tls_cert: Path | None = None
    """A PEM certificate chain, to serve HTTPS."""
    tls_key: Path | None = None
    """The certificate's private key, unless the same file holds it."""
    tls_client_ca: Path | None = None
    """Accept only clients with a certificate from this authority."""
    cds_keys: Path | None = None
    """A JWK Set file with the public keys that sign the JWTs of CDS Hooks callers, who then need no API key."""
    cds_issuers: str = ""
    """The issuers of those JWTs, separated by commas."""
    public_url: str | None = None
    """The address at which CDS Hooks callers reach the service; their JWTs' audience starts with it."""
    sign_on_header: str | None = None
    """The header in which a sign-on proxy names the user, such as X-Forwarded-User. That user needs no key."""
    sign_on_proxies: str = ""
    """The addresses or networks from which that header counts, separated by commas."""
    sign_on_secret: str | None = Field(None, repr=False)
    """What the proxy must send as X-Sign-On-Secret for that header to count. Prefer the variable."""
    audit: str | None = Field(None, repr=False)
    """Record each answer in this SQLite file, or at this postgresql:// URL. The store then holds patient data."""
    keep_days: int | None = None
    """Remove records from the store once they are this old. Without it, they are kept."""
    ward_hours: int = 72
    """A patient leaves a ward's list when their latest values are this old."""
    zone: str | None = None
    """The time zone of a `time` that has no offset, such as Europe/London. Without it, UTC."""
    access_log: bool = False
    """Log every request, and not only those that fail."""
    max_body_mb: int = 8
    """The largest request body."""
    max_batch: int = 100_000
    """The most patients in one request."""
    max_concurrent: int = 1024
    """The most requests that a worker has in hand."""
    client_timeout: int = 10
    """Seconds that a client has to send a request or take an answer, plus one for each 100 kB."""
    drain_seconds: int = 0
    """After SIGTERM, fail the readiness probe and go on serving for this long."""
    shutdown_timeout: int = 20
    """Seconds that requests in flight then have to finish."""


class Settings(Options, BaseSettings):
    """What is not given comes from a variable: `max_batch` from `SEVSCORE_MAX_BATCH`."""

    model_config = SettingsConfigDict(env_prefix="SEVSCORE_", env_ignore_empty=True, hide_input_in_errors=True)

    models: Path | None = None
    """A model folder, or a folder of them. Without it, the synthetic demo."""

    @classmethod
    def load(cls, **given: Any) -> Self:
        """Raises `InputError`, which names the option and its variable."""
        try:
            return cls(**given)
        except ValidationError as error:
            first = error.errors()[0]
            name, cause = str(first["loc"][0]), first["msg"].removeprefix("Value error, ")
            raise InputError(f"--{name.replace('_', '-')} or SEVSCORE_{name.upper()}: {cause}.") from None

    @field_validator(*LEAST)
    @classmethod
    def _is_large_enough(cls, number: int | None, info: ValidationInfo) -> int | None:
        least = LEAST[str(info.field_name)]
        if number is not None and number < least:
            raise ValueError(f"it must be at least {least}")
        return number

    @field_validator("audit", mode="before")
    @classmethod
    def _may_be_a_path(cls, given: object) -> object:
        return str(given) if isinstance(given, Path) else given

    @field_validator("zone")
    @classmethod
    def _is_a_zone(cls, name: str | None) -> str | None:
        if name and name not in available_timezones():
            raise ValueError("give the name of a time zone, such as Europe/London or UTC")
        return name

    @field_validator("sign_on_proxies")
    @classmethod
    def _lists_networks(cls, text: str) -> str:
        if not all(ip_network(network).prefixlen for network in split_list(text)):
            raise ValueError("a network of every address would let anyone name the user; list the proxy's own")
        return text

    @field_validator("sign_on_secret")
    @classmethod
    def _is_hard_to_guess(cls, secret: str | None) -> str | None:
        if secret is not None and len(secret) < SHORTEST_SECRET:
            raise ValueError(f"it must have at least {SHORTEST_SECRET} characters")
        return secret

    @field_validator("cors_origins")
    @classmethod
    def _lists_origins(cls, text: str) -> str:
        if not all(ORIGIN.fullmatch(origin.removesuffix("/")) for origin in split_list(text)):
            raise ValueError("list each origin in full and without a path, as in https://ward.example.org")
        return text

    @field_validator("root_path")
    @classmethod
    def _starts_with_a_slash(cls, path: str) -> str:
        return f"/{path.strip('/')}".rstrip("/")

    @property
    def has_sign_on(self) -> bool:
        return bool(self.sign_on_header or self.sign_on_proxies or self.sign_on_secret)

    @property
    def knows_callers(self) -> bool:
        """Whether every caller must show a key, or be signed on."""
        return bool(self.api_keys or self.api_keys_file or self.has_sign_on)

    @property
    def origins(self) -> list[str]:
        return [origin.removesuffix("/").lower() for origin in split_list(self.cors_origins)]

    @property
    def max_body(self) -> int:
        return self.max_body_mb * MEGABYTE

    def most_patients(self, features: int) -> int:
        """Missing values take no room in a body, but do in memory: each counts as four bytes of the body's limit."""
        return min(self.max_batch, self.max_body // 4 // features)


def split_list(text: str) -> list[str]:
    return text.replace(",", " ").split()
