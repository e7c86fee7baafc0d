"""Which CDS client is calling, from its signed JWT."""

import json
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import jwt

from sevscore.errors import InputError

ALGORITHMS = {
    "RSA": ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"],
    "P-256": ["ES256"],
    "P-384": ["ES384"],
    "P-521": ["ES512"],
}
LEAST_RSA_BITS = 2048
LEEWAY_SECONDS = 60
OLDEST_TOKEN_SECONDS = 300
"""Whatever its `exp`. This bounds how long a `jti` must be remembered."""
CAUSES = {
    jwt.ExpiredSignatureError: "it has expired",
    jwt.ImmatureSignatureError: "it is not valid yet: check the clocks",
    jwt.InvalidAudienceError: "its aud is not {endpoint}",
    jwt.InvalidIssuerError: "its iss is no trusted issuer",
    jwt.InvalidAlgorithmError: "its alg does not fit the key",
    jwt.InvalidSignatureError: "its signature is wrong",
    jwt.MissingRequiredClaimError: "it lacks one of iss, aud, exp, iat and jti",
}

Keys = dict[str, tuple[Any, list[str]]]
"""Each `kid` maps to its public key and the algorithms that it may sign with."""

Ledger = Callable[[bytes, float, float], bool]
"""It notes a token's hash and time of issue, forgets those issued before a third time, and says whether it is new."""


class FileLedger:
    """The ledger of a service with no store. Its workers share the file."""

    def __init__(self, file: Path) -> None:
        self._lock = threading.Lock()
        self._database = sqlite3.connect(file, check_same_thread=False)
        self._database.executescript(
            """PRAGMA synchronous = OFF;
            CREATE TABLE IF NOT EXISTS used (token BLOB PRIMARY KEY, issued REAL) WITHOUT ROWID;
            CREATE INDEX IF NOT EXISTS by_age ON used (issued);"""
        )

    def __call__(self, token: bytes, issued: float, forget_before: float) -> bool:
        with self._lock, self._database as database:
            database.execute("DELETE FROM used WHERE issued < ?", [forget_before])
            return bool(database.execute("INSERT OR IGNORE INTO used VALUES (?, ?)", [token, issued]).rowcount)


class Untrusted(InputError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"Send a new signed JWT as `Authorization: Bearer TOKEN`. This one is refused: {cause}.")


class Callers:
    """Checks tokens against a JWK Set. Processes that share a `ledger` accept each `jti` once between them."""

    def __init__(self, key_file: Path, issuers: Sequence[str], ledger: Ledger) -> None:
        self._key_file, self._issuers, self._ledger = key_file, list(issuers), ledger
        self._read_keys()

    def issuer_of(self, token: str, endpoint: str) -> str:
        """Raises `Untrusted`, or `InputError` if the key file has become unusable."""
        keys = self._read_keys()
        try:
            kid = jwt.get_unverified_header(token).get("kid")
            if kid not in keys:
                raise Untrusted("its kid is not in the configured key set")
            key, algorithms = keys[kid]
            claims = jwt.decode(
                token,
                key,
                algorithms,
                {"require": ["iss", "aud", "exp", "iat", "jti"]},
                audience=endpoint,
                issuer=self._issuers,
                leeway=LEEWAY_SECONDS,
            )
        except (jwt.PyJWTError, OverflowError, TypeError) as error:
            raise Untrusted(CAUSES.get(type(error), "it is absent or malformed").format(endpoint=endpoint)) from None
        self._use_once(claims)
        return str(claims["iss"])

    def _use_once(self, claims: dict[str, Any]) -> None:
        oldest = time.time() - OLDEST_TOKEN_SECONDS
        issued = int(claims["iat"])
        if issued < oldest:
            raise Untrusted(f"it was issued over {OLDEST_TOKEN_SECONDS} seconds ago")
        name = sha256(json.dumps([claims["iss"], claims["jti"]]).encode()).digest()
        if not self._ledger(name, issued, oldest - LEEWAY_SECONDS):
            raise Untrusted("its jti was used before")

    def _read_keys(self) -> Keys:
        """Read the key set anew for each call, so that a key is added or withdrawn without a restart."""
        try:
            return _parse_keys(self._key_file.read_bytes())
        except (OSError, ValueError, LookupError, TypeError, AttributeError, jwt.PyJWTError):
            raise InputError(
                'The file given as --cds-keys must be a JWK Set, {"keys": [...]}, of public signing keys:'
                f" EC, or RSA of at least {LEAST_RSA_BITS} bits, each with a kid of its own."
            ) from None


def _algorithms(jwk: dict[str, Any]) -> list[str]:
    """What the key may sign with here; nothing if it is of an unknown kind, or is not for signatures."""
    if jwk.get("use", "sig") != "sig":
        return []
    return [name for name in ALGORITHMS.get(jwk.get("crv", jwk.get("kty", "")), []) if jwk.get("alg", name) == name]


@lru_cache(maxsize=1)
def _parse_keys(content: bytes) -> Keys:
    # RFC 7517, section 5, has a reader pass over the keys that it cannot use.
    signing = [jwk for jwk in json.loads(content)["keys"] if "kid" in jwk and _algorithms(jwk)]
    keys: Keys = {}
    for jwk in signing:
        algorithms = _algorithms(jwk)
        key = jwt.PyJWK(jwk, algorithms[0]).key
        if "d" in jwk or (jwk["kty"] == "RSA" and key.key_size < LEAST_RSA_BITS):
            raise ValueError("a private or weak key")
        keys[jwk["kid"]] = key, algorithms
    if not keys or len(keys) < len(signing):
        raise ValueError("no key, or a repeated kid")
    return keys
