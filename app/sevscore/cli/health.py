"""The image's health check: `python -m sevscore.cli.health [PID]`.

The service's options may be on its command line, which a health check is not given. So this reads the command line of
the process, by default the container's first, and parses it as `sevscore serve` does.
"""

import os
import ssl
import sys
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path

from sevscore.cli import app
from sevscore.service.settings import Settings

TIMEOUT_SECONDS = 3
# A service that listens on every address is asked on loopback.
LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def settings_of(pid: str) -> Settings:
    words = os.fsdecode(Path("/proc", pid, "cmdline").read_bytes()).removesuffix("\0").split("\0")
    # An interpreter or an init program comes before `serve`. Under another server, only the variables count.
    command = words[words.index("serve") :] if "serve" in words else ["serve"]
    _, bound, _ = app.parse_args(command)
    options = bound.arguments.get("options")
    return Settings.load(**(options.model_dump(exclude_unset=True) if options else {}))


def find_problem(settings: Settings) -> str | None:
    """Why the service cannot score, or None if it can."""
    try:
        with closing(_connection(settings)) as connection:
            connection.connect()
            if settings.tls_client_ca:
                # Without a client's certificate no request is answered, but the handshake shows a running worker.
                return None
            connection.request("GET", f"{settings.root_path}/health/ready", headers={"Host": "localhost"})
            response = connection.getresponse()
            return None if response.status == HTTPStatus.OK else response.read().decode()
    except (OSError, HTTPException) as error:
        return f"No answer on port {settings.port}: {error}"


def _connection(settings: Settings) -> HTTPConnection:
    host = LOOPBACK.get(settings.host, settings.host)
    if not settings.tls_cert:
        return HTTPConnection(host, settings.port, timeout=TIMEOUT_SECONDS)
    # The certificate is made out to the service's public name, and nothing secret is sent, so it is not verified.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return HTTPSConnection(host, settings.port, timeout=TIMEOUT_SECONDS, context=context)


if __name__ == "__main__":
    sys.exit(find_problem(settings_of(sys.argv[1] if sys.argv[1:] else "1")))
