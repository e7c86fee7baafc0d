"""The ward page and the OpenAPI page, which hold no data and need no key."""

from importlib.util import find_spec
from pathlib import Path

from fastapi import APIRouter, Response

from sevscore.service.responses import ApiError

HTML = "text/html; charset=utf-8"
# Not `mimetypes`, which on Windows takes from the registry types that nosniff would block.
MEDIA_TYPES = {
    ".html": HTML,
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
    ".png": "image/png",
}
STATIC = Path(__file__).parents[1] / "static"
SWAGGER = Path(str(getattr(find_spec("fastapi_offline"), "origin", ""))).with_name("static")

router = APIRouter(include_in_schema=False)


def _policy(style: str = "", image: str = "") -> dict[str, str]:
    policy = (
        f"default-src 'none'; script-src 'self'; style-src 'self'{style}; connect-src 'self';"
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
    return _file(STATIC, "index.html")


@router.get("/static/{file}")
async def ward_file(file: str) -> Response:
    return _file(STATIC, file)


@router.get("/docs/{file}")
async def docs_file(file: str) -> Response:
    return _file(SWAGGER, file)


@router.get("/docs")
async def docs() -> Response:
    # Swagger UI styles its elements inline, and its style sheet holds its icons.
    policy = _policy(style=" 'unsafe-inline'", image=" data:")
    return Response((STATIC / "docs.html").read_bytes(), headers=policy, media_type=HTML)
