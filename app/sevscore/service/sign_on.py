"""The user whom a sign-on proxy vouches for."""

import hmac
from collections.abc import Mapping
from ipaddress import ip_address, ip_network

from starlette.types import Scope

from sevscore.errors import InputError
from sevscore.service.settings import Settings, split_list
from sevscore.store.keys import BadField, read_key

SECRET_HEADER = b"x-sign-on-secret"


class SignOn:
    """Anyone can write a header, so it counts only from the proxy's addresses, with its secret, or both."""

    def __init__(self, settings: Settings) -> None:
        self._header = (settings.sign_on_header or "").lower().encode()
        self._networks = [ip_network(network) for network in split_list(settings.sign_on_proxies)]
        self._secret = (settings.sign_on_secret or "").encode()
        if not (self._header and (self._networks or self._secret)):
            raise InputError(
                "To trust a sign-on proxy, give --sign-on-header NAME, with --sign-on-proxies ADDRESSES,"
                " SEVSCORE_SIGN_ON_SECRET or both."
            )

    def user(self, scope: Scope, headers: Mapping[bytes, bytes]) -> str | None:
        if self._header not in headers or not self._is_proxy(scope, headers):
            return None
        # A proxy that adds its header to the client's own leaves two, and either could be the forged one.
        if sum(name == self._header for name, _ in scope["headers"]) > 1:
            return None
        try:
            return read_key(headers[self._header].decode(errors="replace"))
        except BadField:
            return None

    def _is_proxy(self, scope: Scope, headers: Mapping[bytes, bytes]) -> bool:
        if self._secret and not hmac.compare_digest(headers.get(SECRET_HEADER, b""), self._secret):
            return False
        if not self._networks:
            return True
        try:
            address = ip_address((scope.get("client") or [""])[0])
        except ValueError:  # A socket file has no address.
            return False
        address = getattr(address, "ipv4_mapped", None) or address
        return any(address in network for network in self._networks)
