"""The ward page and the OpenAPI page, which hold no data and need no key."""

import base64
import hashlib
import re
from importlib.util import find_spec
from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.openapi.docs import get_swagger_ui_html

from sevscore.service.context import Open
from sevscore.service.responses import ApiError, json_response

HTML = "text/html; charset=utf-8"
# Not `mimetypes`, which on Windows takes from the registry types that nosniff would block.
MEDIA_TYPES = {
    ".html": HTML,
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
    ".png": "image/png",
}
WARD = Path(__file__).parents[1] / "static"
SWAGGER = Path(str(getattr(find_spec("fastapi_offline"), "origin", ""))).with_name("static")

router = APIRouter(include_in_schema=False)


def _policy(script: str = "", style: str = "", image: str = "") -> dict[str, str]:
    policy = (
        f"default-src 'none'; script-src 'self'{script}; style-src 'self'{style}; connect-src 'self';"
        f" img-src 'self'{image}; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
    return {"Content-Security-Policy": policy, "Referrer-Policy": "no-referrer"}


def _file(folder: Path, name: str) -> Response:
    for path in folder.glob("*"):
        if path.name == name and path.suffix in MEDIA_TYPES:
            return Response(path.read_bytes(), headers=_policy(), media_type=MEDIA_TYPES[path.suffix])
    raise ApiError(404, "unknown_path", "There is no such file.")


@router.get("/")
async def ward() -> Response:
    return _file(WARD, "index.html")


@router.get("/static/{file}")
async def ward_file(file: str) -> Response:
    return _file(WARD, file)


@router.get("/docs/{file}")
async def docs_file(file: str) -> Response:
    return _file(SWAGGER, file)


@router.get("/openapi.json")
async def openapi(context: Open) -> Response:
    return json_response(context.scope["app"].openapi())


@router.get("/docs")
async def docs() -> Response:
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
    return Response(bytes(page), media_type=HTML, headers=_policy(scripts, " 'unsafe-inline'", " data:"))
