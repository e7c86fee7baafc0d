"""Starting the service: check the settings, open the port, run the workers."""

import gc
import logging
import os
import signal
import socket
import ssl
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from multiprocessing import parent_process
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from threading import Thread

import uvicorn
from fastapi import FastAPI
from uvicorn.supervisors import Multiprocess

from sevscore import logs
from sevscore.errors import InputError
from sevscore.logs import log
from sevscore.service.app import app_for
from sevscore.service.auth import OPEN_TO_OTHERS, is_reachable
from sevscore.service.connections import Connection
from sevscore.service.settings import Settings
from sevscore.service.state import Service

BACKLOG = 2048
# A proxy keeps an idle connection for less time (60 s in nginx), so it is never we who close one that it is using.
IDLE_SECONDS = 75


def run(settings: Settings) -> None:
    logs.configure_all()
    secure = bool(settings.tls_cert or settings.tls_key or settings.tls_client_ca)
    if secure:
        _tls_context(settings)
    with TemporaryDirectory(prefix="sevscore-") as shared, ExitStack() as stack:
        service = Service(settings, Path(shared))
        service.registry.check()
        listener = stack.enter_context(_listen(settings))
        config = partial(_config, settings, secure)
        _announce(listener, service, secure)
        if settings.workers == 1:
            # uvicorn raises the signal again once it has stopped, and that was a clean stop.
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
            uvicorn.Server(config(partial(_tuned_app, service))).run([listener])
        else:
            service.stop()
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = mkdtemp(dir=shared)
            Multiprocess(config(partial(_worker, settings, Path(shared), service.registry.default)), [listener]).run()


def _config(settings: Settings, secure: bool, factory: Callable[[], FastAPI]) -> uvicorn.Config:
    return uvicorn.Config(
        factory,
        factory=True,
        workers=settings.workers,
        http=Connection,
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=BACKLOG,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_lame_duck=settings.drain_seconds,
        timeout_graceful_shutdown=settings.shutdown_timeout,
        ssl_context_factory=partial(_tls_context, settings) if secure else None,
    )


def _announce(listener: socket.socket, service: Service, secure: bool) -> None:
    host, port = listener.getsockname()[:2]
    url = f"{'https' if secure else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
    keyed = service.access.keyed
    level = logging.WARNING if is_reachable(host) and not keyed else logging.INFO
    log("listening", level, url=url, docs=f"{url}/docs", keys=keyed, audit=bool(service.audit))


def _tuned_app(service: Service) -> FastAPI:
    """The app, in a process that does nothing else."""
    # Here only variables can set OpenTelemetry up, and without them FastAPI need not look for it on every request.
    app = app_for(service, telemetry=any(name.startswith(("OTEL_", "FASTAPI_OTEL_")) for name in os.environ))
    # A thread with a large request then keeps the event loop waiting for no longer than this.
    sys.setswitchinterval(0.001)
    # Collections then skip all that was imported, and are rare within a batch.
    gc.freeze()
    gc.set_threshold(20_000)
    return app


def _worker(settings: Settings, shared: Path, default: str | None) -> FastAPI:
    logs.configure_all()
    service = Service(settings, shared)
    # A worker that is restarted must agree with the others, whatever the folder holds by then.
    service.registry.default = default
    Thread(target=_stop_with_parent, daemon=True).start()
    return _tuned_app(service)


def _stop_with_parent() -> None:
    """An orphaned worker would keep the port from the service that replaces it."""
    if parent := parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _listen(settings: Settings) -> socket.socket:
    try:
        found = socket.getaddrinfo(settings.host, None, type=socket.SOCK_STREAM)
        family, *_, (address, *_) = min(found, key=lambda choice: choice[0])  # IPv4, where the name has both
        if is_reachable(str(address)) and not (settings.knows_callers or settings.anonymous):
            raise InputError(f"On {settings.host}, {OPEN_TO_OTHERS}")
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
