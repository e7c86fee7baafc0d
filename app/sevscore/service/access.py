"""Who may call: the holder of a key or, where there are no keys, anyone but another site's web page."""

import hashlib
import hmac
import logging
import re
from collections.abc import Mapping
from functools import lru_cache

from sevscore.errors import InputError
from sevscore.service.logs import log
from sevscore.service.replies import Failure
from sevscore.service.settings import Settings

ENTRY = re.compile(r"(?:(?P<name>[\w.@-]+)\s*:\s*)?(?P<key>[!-9;-~]+)")
# Hosts that no outsider can point at this machine: addresses, names without a dot, and reserved domains.
PRIVATE_HOST = re.compile(r"\[[0-9a-f:.]+\]|[\d.]+|[^.]*|.*\.(localhost|internal|svc|cluster\.local)")


class Access:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._hosts = {name.strip().lower() for name in settings.allowed_hosts.split(",")}
        self._knows = lru_cache(64)(self._is_known)
        self._keys = self._read_keys()
        # Settled at the start, so that emptying the file locks everybody out rather than in.
        self.keyed = bool(self._keys)
        self._complaint = ""
        if not self.keyed and (settings.api_keys_file or settings.api_keys):
            raise InputError("The API keys given hold no key. Write each as NAME:KEY.")

    def caller(self, method: str, headers: Mapping[bytes, bytes]) -> str | None:
        """The name of the key that the request bears; None where the service has no keys."""
        if not self.keyed:
            self._keep_out_other_sites(method, headers)
            return None
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        given = hashlib.sha256(key.strip()).digest()
        names = [name for name, digest in self._keys if hmac.compare_digest(digest, given)]
        if not names or scheme.lower() != b"bearer":
            raise Failure(401, "unauthorised", "Send a valid API key in the header `Authorization: Bearer KEY`.")
        return names[0]

    def refresh(self) -> None:
        try:
            keys, self._complaint = self._read_keys(), ""
        except InputError as error:
            if self._complaint != str(error):
                self._complaint = str(error)
                log("keys not reloaded", logging.ERROR, reason=self._complaint)
            return
        if keys != self._keys:
            self._keys = keys
            log("keys reloaded", keys=len(keys))

    def _read_keys(self) -> list[tuple[str, bytes]]:
        lines = [self._settings.api_keys or ""]
        if path := self._settings.api_keys_file:
            try:
                text = path.read_text(encoding="utf-8-sig")
            except (OSError, UnicodeError):
                raise InputError(f"Cannot read {path} as UTF-8 text. Check --api-keys-file.") from None
            lines += [line for line in text.splitlines() if not line.lstrip().startswith("#")]
        entries = filter(None, map(str.strip, re.split(r"[,\n]", "\n".join(lines))))
        keys = []
        for position, entry in enumerate(entries, 1):
            if not (found := ENTRY.fullmatch(entry)):
                raise InputError(f"API key {position} is malformed. Write NAME:KEY, the key in ASCII with no spaces.")
            keys.append((found["name"] or f"key-{position}", hashlib.sha256(found["key"].encode()).digest()))
        return keys

    def _keep_out_other_sites(self, method: str, headers: Mapping[bytes, bytes]) -> None:
        host = headers.get(b"host", b"")
        if not self._knows(host):  # DNS rebinding
            raise Failure(
                403,
                "unknown_host",
                "This service has no API keys, so it answers only under names that it knows."
                " Add the name in the Host header to --allowed-hosts, or set keys.",
            )
        if method == "POST" and (origin := headers.get(b"origin")):
            site = headers.get(b"sec-fetch-site")
            authority = origin.partition(b"://")[2]
            # Browsers send Sec-Fetch-Site to HTTPS and to loopback; elsewhere the origin has to tell.
            ours = site == b"same-origin" if site else authority == host or _name(authority) in self._hosts - {""}
            if not ours:
                raise Failure(
                    403,
                    "cross_site",
                    "This service has no API keys, so pages of other sites may not post to it."
                    " Behind a proxy, add the proxy's name to --allowed-hosts, or set keys.",
                )

    def _is_known(self, host: bytes) -> bool:
        name = _name(host)
        return bool(PRIVATE_HOST.fullmatch(name) or self._hosts & {name, "*"})


def _name(authority: bytes) -> str:
    return re.sub(r":\d*$", "", authority.decode("latin-1").lower())
