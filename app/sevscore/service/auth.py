"""Who may call: a key's holder, a signed-on user or, failing both settings, this machine but for other sites' pages."""

import hashlib
import hmac
import logging
import re
from collections.abc import Mapping
from functools import lru_cache
from ipaddress import ip_address

from starlette.types import Scope

from sevscore.errors import InputError
from sevscore.logs import log
from sevscore.service.responses import ApiError
from sevscore.service.settings import Settings, split_list
from sevscore.service.sign_on import SignOn

ENTRY = re.compile(r"(?:(?P<name>[\w.@-]+)\s*:\s*)?(?P<key>[!-9;-~]+)")
COMMENT = re.compile(r"(^|\s)#.*")
# No outsider can point these hosts at this machine: addresses, names without a dot, and reserved domains.
PRIVATE_HOST = re.compile(r"\[[0-9a-f:.]+\]|[\d.]+|[^.]*|.*\.(localhost|internal|svc|cluster\.local)")
OPEN_TO_OTHERS = (
    "other machines could reach the service, and it has no API keys."
    " Set SEVSCORE_API_KEYS or --api-keys-file, or allow this with --anonymous."
)


class Access:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._hosts = {name.lower() for name in split_list(settings.allowed_hosts)}
        self._origins = {origin.encode() for origin in settings.origins}
        self._knows = lru_cache(64)(self._is_known)
        self._keys: list[tuple[str, bytes]] = []
        self.faults: list[str] = []
        """What was passed over when the keys were last read. It names lines, and never their text."""
        # This is settled at the start, so that emptying the file locks everybody out and not in.
        self.keyed = settings.knows_callers
        self._sign_on = SignOn(settings) if settings.has_sign_on else None
        self._keys, faults = self._read_keys()
        if (settings.api_keys_file or settings.api_keys) and not self._keys:
            raise InputError(" ".join([*faults, "The API keys given hold no key. Write each as NAME:KEY."]))
        self._note(faults)

    def caller(self, scope: Scope, headers: Mapping[bytes, bytes]) -> str | None:
        """The user who signed on, or the name of the request's key, or None where the service asks for neither."""
        if not self.keyed:
            self._keep_out_others(scope, headers)
            return None
        user = self._sign_on and self._sign_on.user(scope, headers)
        if user:
            # A browser sends the proxy's cookie whichever site's page asks.
            self._keep_out_other_sites(scope, headers, "A signed-on user needs no key")
            return user
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        given = hashlib.sha256(key.strip()).digest()
        names = [name for name, digest in self._keys if hmac.compare_digest(digest, given)]
        if not names or scheme.lower() != b"bearer":
            raise ApiError(401, "unauthorised", "Send a valid API key in the header `Authorization: Bearer KEY`.")
        return names[0]

    def refresh(self) -> None:
        """Only the keys that can be read now go on working, whatever is wrong with the rest of the file."""
        keys, faults = self._read_keys()
        self._note(faults)
        if keys != self._keys:
            self._keys = keys
            log("keys reloaded", keys=len(keys))

    def _note(self, faults: list[str]) -> None:
        if faults and faults != self.faults:
            log("keys skipped", logging.ERROR, reason=" ".join(faults))
        self.faults = faults

    def _read_keys(self) -> tuple[list[tuple[str, bytes]], list[str]]:
        given = (self._settings.api_keys or "").splitlines()
        lines = {f"Line {number} of --api-keys": line for number, line in enumerate(given, 1)}
        keys: list[tuple[str, bytes]] = []
        faults = []
        if path := self._settings.api_keys_file:
            try:
                written = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
                lines |= {f"Line {number} of {path}": COMMENT.sub("", line) for number, line in enumerate(written, 1)}
            except OSError as error:
                faults.append(f"Cannot read {path}: {error.strerror}. Check --api-keys-file.")
        for place, line in lines.items():
            entries = [ENTRY.fullmatch(entry.strip()) for entry in line.split(",") if entry.strip()]
            # The whole line is skipped, or a word of a stray sentence would become a key.
            if not all(entries):
                faults.append(f"{place} is malformed. Write NAME:KEY, the key in ASCII with no spaces.")
                continue
            for entry in filter(None, entries):
                keys.append((entry["name"] or f"key-{len(keys) + 1}", hashlib.sha256(entry["key"].encode()).digest()))
        return keys, faults

    def _keep_out_others(self, scope: Scope, headers: Mapping[bytes, bytes]) -> None:
        # `sevscore serve` refuses to listen there, but another server does not know to.
        if not self._settings.anonymous and scope.get("server") and is_reachable(scope["server"][0]):
            raise ApiError(403, "no_keys", f"At this address, {OPEN_TO_OTHERS}")
        host = headers.get(b"host", b"")
        if not self._knows(host):  # This stops DNS rebinding.
            raise ApiError(
                403,
                "unknown_host",
                "This service has no API keys, so it answers only under names that it knows."
                " Add the name in the Host header to --allowed-hosts, or set keys.",
            )
        self._keep_out_other_sites(scope, headers, "This service has no API keys")

    def _keep_out_other_sites(self, scope: Scope, headers: Mapping[bytes, bytes], cause: str) -> None:
        origin, host = headers.get(b"origin"), headers.get(b"host", b"")
        if origin and scope["method"] == "POST" and origin not in self._origins:
            site = headers.get(b"sec-fetch-site")
            authority = origin.partition(b"://")[2]
            # Browsers send Sec-Fetch-Site to HTTPS and to loopback; elsewhere the origin has to tell.
            ours = site == b"same-origin" if site else authority == host or _name(authority) in self._hosts
            if not ours:
                raise ApiError(
                    403,
                    "cross_site",
                    f"{cause}, so pages of other sites may not post to it. Behind a proxy, add"
                    " the proxy's name to --allowed-hosts. For a page of your own, list it in --cors-origins.",
                )

    def _is_known(self, host: bytes) -> bool:
        name = _name(host)
        return bool(PRIVATE_HOST.fullmatch(name) or self._hosts & {name, "*"})


@lru_cache(64)
def is_reachable(address: str) -> bool:
    """Whether other machines can connect to this address of ours. A socket file or a test client has none."""
    try:
        parsed = ip_address(address)
    except ValueError:
        return False
    return not (getattr(parsed, "ipv4_mapped", None) or parsed).is_loopback


def _name(authority: bytes) -> str:
    return re.sub(r":\d*$", "", authority.decode("latin-1").lower())
