"""Parsing JSON so that a repeated key is seen, and not silently overwritten."""

import asyncio
import json
from collections import Counter
from typing import Any

import jiter
from pydantic import ValidationError

from sevscore.errors import Finding
from sevscore.scoring.inputs import UNKNOWN_NAMES_SHOWN, shown_name
from sevscore.service.responses import ApiError


class Repeating(dict[str, Any]):
    """A JSON object that gave some key more than once."""

    names: list[str]

    @property
    def errors(self) -> list[Finding]:
        return [
            {"feature": name, "code": "repeated_feature", "message": f"{name} is given more than once. Give it once."}
            for name in map(shown_name, self.names[:UNKNOWN_NAMES_SHOWN])
        ]


async def parse(body: bytes) -> tuple[Any, list[Repeating]]:
    """The document, and those of its objects that repeat a key. NaN and Infinity pass, to be refused by name."""
    try:
        return jiter.from_json(body, catch_duplicate_keys=True, cache_mode="keys"), []
    except ValueError:
        # The slower parser finds every repeated key, so that only those patients of a batch are refused.
        return await asyncio.to_thread(_parse_by_object, body)


async def parse_strictly(body: bytes) -> Any:
    """The document, which is refused whole if it repeats a key."""
    document, repeating = await parse(body)
    if repeating:
        raise ApiError.of("invalid_request", repeating[0].errors)
    return document


def _parse_by_object(body: bytes) -> tuple[Any, list[Repeating]]:
    repeating: list[Repeating] = []

    def build(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        built = dict(pairs)
        if len(built) == len(pairs):
            return built
        marked = Repeating(built)
        repeating.append(marked)
        marked.names = [name for name, count in Counter(name for name, _ in pairs).items() if count > 1]
        return marked

    try:
        return json.loads(body, object_pairs_hook=build), repeating
    except json.JSONDecodeError as error:
        cause = f"see line {error.lineno}, column {error.colno}"
    except UnicodeError:
        cause = "it is not in UTF-8"
    except (ValueError, RecursionError):
        cause = "a number is too long, or the nesting too deep"
    raise ApiError(400, "invalid_json", f"The body is not valid JSON: {cause}.")


def shape_errors(error: ValidationError, expected: str) -> list[Finding]:
    """pydantic's complaints, without the values that it would quote."""
    errors: dict[str, Finding] = {}
    faults = error.errors(include_url=False, include_input=False, include_context=False)
    # In a body of quite another shape, the keys may be patients' ids.
    for found in ([fault for fault in faults if fault["type"] == "missing"] or faults)[:UNKNOWN_NAMES_SHOWN]:
        name = shown_name(".".join(map(str, found["loc"])))
        code, text = {
            "missing": ("required", "is missing"),
            "extra_forbidden": ("unknown_field", "is no field here"),
        }.get(found["type"], ("wrong_type", "is of the wrong type or size"))
        errors[name] = {"feature": name, "code": code, "message": f"{name or 'The value'} {text}."}
    errors[name]["message"] += f" Send {expected}."
    return [*errors.values()]
