"""The HTTP service: a FastAPI app, with a router for each protocol in `routes/`."""

from typing import TYPE_CHECKING

from sevscore.service.settings import Settings

if TYPE_CHECKING:
    from sevscore.service.app import create_app

__all__ = ["Settings", "create_app"]


def __getattr__(name: str) -> object:
    # The import waits until it is needed, so that `sevscore serve --help` loads neither FastAPI nor ONNX Runtime.
    if name != "create_app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from sevscore.service.app import create_app

    return create_app
