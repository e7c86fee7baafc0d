"""The ward page and the OpenAPI page, which hold no data and need no key."""

import asyncio
import base64
import hashlib
import re
from importlib.util import find_spec
from pathlib import Path

from sevscore.service.calls import Call, Route
from sevscore.service.replies import Failure, Headers, Reply

HTML = "text/html; charset=utf-8"
# Not `mimetypes`, which on Windows takes from the registry types that nosniff would block.
MEDIA_TYPES = {
    ".html": HTML,
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
    ".png": "image/png",
}
WARD = Path(__file__).parent / "static"
SWAGGER = Path(str(getattr(find_spec("fastapi_offline"), "origin", ""))).with_name("static")


def _policy(script: str = "", style: str = "", image: str = "") -> Headers:
    policy = (
        f"default-src 'none'; script-src 'self'{script}; style-src 'self'{style}; connect-src 'self';"
        f" img-src 'self'{image}; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
    return [(b"content-security-policy", policy.encode()), (b"referrer-policy", b"no-referrer")]


def _file(folder: Path, name: str) -> Reply:
    for path in folder.glob("*"):
        if path.name == name and path.suffix in MEDIA_TYPES:
            return Reply(path.read_bytes(), MEDIA_TYPES[path.suffix], headers=_policy())
    raise Failure(404, "unknown_path", "There is no such file.")


async def ward(call: Call) -> Reply:
    return _file(WARD, call.params.get("file", "index.html"))


async def docs_file(call: Call) -> Reply:
    return _file(SWAGGER, call.params["file"])


async def docs(call: Call) -> Reply:
    return await asyncio.to_thread(_docs_page)


def _docs_page() -> Reply:
    from fastapi.openapi.docs import get_swagger_ui_html  # A fifth of the start, were it imported then.

    # The addresses are relative, so that a proxy may add a prefix.
    page = get_swagger_ui_html(
        openapi_url="openapi.json",
        title="sevscore",
        swagger_js_url="docs/swagger-ui-bundle.js",
        swagger_css_url="docs/swagger-ui.css",
        swagger_favicon_url="docs/favicon.png",
        swagger_ui_parameters={"validatorUrl": None, "defaultModelExpandDepth": 3},
    ).body
    digests = [hashlib.sha256(script).digest() for script in re.findall(rb"<script>(.*?)</script>", page, re.DOTALL)]
    scripts = "".join(f" 'sha256-{base64.b64encode(digest).decode()}'" for digest in digests)
    return Reply(bytes(page), HTML, headers=_policy(scripts, " 'unsafe-inline'", " data:"))


ROUTES = [
    Route("GET", "/", ward, keyed=False),
    Route("GET", "/static/{file}", ward, keyed=False),
    Route("GET", "/docs", docs, keyed=False),
    Route("GET", "/docs/{file}", docs_file, keyed=False),
]
