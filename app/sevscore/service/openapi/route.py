"""/openapi.json."""

import asyncio
from typing import Any

from fastapi import APIRouter, Response

from sevscore.service.context import Context, Open
from sevscore.service.responses import ApiError, json_response

router = APIRouter(include_in_schema=False)


@router.get("/openapi.json")
async def openapi(context: Open) -> Response:
    """Only a caller who could ask `/models` is shown the models. Anyone else gets the generic document."""
    try:
        context.authenticate()
    except ApiError:
        with_models = False
    else:
        with_models = True
    return json_response(await asyncio.to_thread(_document, context, with_models))


def _document(context: Context, with_models: bool) -> dict[str, Any]:
    from sevscore.service.openapi.document import build_document  # Only this route should pay for its import.

    return build_document(context.scope["app"].openapi(), context.service, with_models=with_models)
