"""Starting the service: check the settings, open the port, run the workers."""

import logging
import os
import signal
import socket
import ssl
import sys
from functools import partial
from ipaddress import ip_address
from multiprocessing import parent_process
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from threading import Thread

import uvicorn
from uvicorn.supervisors import Multiprocess

from sevscore.errors import InputError
from sevscore.service.app import App, prepare_process
from sevscore.service.audit import Audit
from sevscore.service.connections import Connection
from sevscore.service.logs import log
from sevscore.service.models import announce
from sevscore.service.settings import Settings

BACKLOG = 2048
LEAST = {"workers": 1, "max_body_mb": 1, "max_batch": 1, "max_concurrent": 1, "client_timeout": 1}
LEAST |= {"port": 0, "drain_seconds": 0, "shutdown_timeout": 0}


def run(settings: Settings) -> None:
    for name, least in LEAST.items():
        if getattr(settings, name) < least:
            raise InputError(f"--{name.replace('_', '-')} must be at least {least}.")
    with TemporaryDirectory(prefix="sevscore-") as scratch:
        _run(settings, Path(scratch))


def _run(settings: Settings, scratch: Path) -> None:
    app = App(settings, scratch)
    service = app.service
    service.registry.check()
    secure = bool(settings.tls_cert or settings.tls_key or settings.tls_client_ca)
    if secure:
        _tls_context(settings)
    with _listen(settings, service.access.keyed) as listener:
        if settings.audit:
            Audit(settings.audit).close()
        prepare_process()
        for model in service.registry.models.values():
            announce(model)
        host, port = listener.getsockname()[:2]
        url = f"{'https' if secure else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
        level = logging.INFO if service.access.keyed or ip_address(host).is_loopback else logging.WARNING
        log("listening", level, url=url, docs=f"{url}/docs", keys=service.access.keyed, audit=bool(settings.audit))
        config = partial(
            uvicorn.Config,
            factory=True,
            workers=settings.workers,
            http=Connection,
            interface="asgi3",
            ws="none",
            lifespan="on",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=BACKLOG,
            timeout_lame_duck=settings.drain_seconds,
            timeout_graceful_shutdown=settings.shutdown_timeout,
            ssl_context_factory=partial(_tls_context, settings) if secure else None,
        )
        if settings.workers == 1:
            # uvicorn raises the signal again once it has stopped, and that was a clean stop.
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
            uvicorn.Server(config(lambda: app)).run([listener])
        else:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = mkdtemp(dir=scratch)
            Multiprocess(config(partial(_worker, settings, scratch, service.registry.default)), [listener]).run()


def _worker(settings: Settings, scratch: Path, default: str | None) -> App:
    app = App(settings, scratch)
    # A worker that is restarted must agree with the others, whatever the folder holds by then.
    app.service.registry.default = default
    prepare_process()
    Thread(target=_stop_with_parent, daemon=True).start()
    return app


def _stop_with_parent() -> None:
    """An orphaned worker would keep the port from the service that replaces it."""
    if parent := parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _listen(settings: Settings, keyed: bool) -> socket.socket:
    try:
        found = socket.getaddrinfo(settings.host, None, type=socket.SOCK_STREAM)
        family, *_, (address, *_) = min(found, key=lambda choice: choice[0])  # IPv4, where the name has both
        if not (ip_address(address).is_loopback or keyed or settings.anonymous):
            raise InputError(
                f"On {settings.host}, other machines could reach the service, and it has no API keys."
                " Set SEVSCORE_API_KEYS or --api-keys-file, or allow this with --anonymous."
            )
        return socket.create_server((address, settings.port), family=family, backlog=BACKLOG)
    except (OSError, OverflowError, UnicodeError) as error:
        raise InputError(
            f"Cannot listen on {settings.host}:{settings.port}: {error}. Give another --host or --port."
        ) from None


def _tls_context(settings: Settings, *_: object) -> ssl.SSLContext:
    if not settings.tls_cert:
        raise InputError("--tls-key and --tls-client-ca need --tls-cert.")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
        if settings.tls_client_ca:
            context.load_verify_locations(settings.tls_client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    except OSError as error:
        raise InputError(
            f"Cannot load the TLS files: {error.strerror}. Give PEM files, with an unencrypted key that fits the"
            " certificate."
        ) from None
    return context
