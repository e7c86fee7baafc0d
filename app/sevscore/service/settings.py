"""The options of `sevscore serve`."""

from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

MEGABYTE = 1024 * 1024


@dataclass(frozen=True)
class Settings:
    models: Path | None = None
    """A model folder, or a folder of them. Without it, the synthetic demo."""
    _: KW_ONLY
    host: str = "127.0.0.1"
    """The address to listen on. Beyond loopback it needs keys, or --anonymous."""
    port: int = 8000
    """The port; 0 takes a free one."""
    workers: int = 1
    """Processes; each uses one core."""
    default: str | None = None
    """The model that /score, /score/batch and /explain use."""
    api_keys: str | None = field(default=None, repr=False)
    """Keys as NAME:KEY or KEY, separated by commas. Prefer the variable: other users can see a command line."""
    api_keys_file: Path | None = None
    """A file of such keys, one a line. A change applies without a restart."""
    anonymous: bool = False
    """Allow listening beyond loopback with no keys."""
    allowed_hosts: str = ""
    """With no keys: the public DNS names by which clients reach the service, separated by commas."""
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
    audit: Path | None = None
    """Record each answer in this SQLite file, which then holds patient data."""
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

    @property
    def max_body(self) -> int:
        return self.max_body_mb * MEGABYTE

    def most_patients(self, features: int) -> int:
        """Missing values take no room in a body, but do in memory: each counts as four bytes of the body's limit."""
        return min(self.max_batch, self.max_body // 4 // features)
