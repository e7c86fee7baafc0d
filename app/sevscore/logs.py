"""JSON logs on standard error, with no patient data."""

import logging
import traceback
from datetime import UTC, datetime
from pathlib import Path

import orjson

_logger = logging.getLogger("sevscore")


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        ours = record.name == _logger.name
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            # asyncio's later lines print objects, which may be patients.
            "event": record.getMessage().partition("\n")[0],
            **(record.__dict__["fields"] if ours else {"logger": record.name}),
            **_describe(record.exc_info[1] if record.exc_info else None),
        }
        return orjson.dumps(entry).decode()


def configure_own() -> None:
    """Write our events as JSON, unless the program that we are part of has set up logging itself."""
    if not _logger.hasHandlers():
        _logger.addHandler(_json_handler())
        _logger.setLevel(logging.INFO)


def configure_all() -> None:
    """Write the whole process's events as JSON."""
    logging.basicConfig(handlers=[_json_handler()], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    _logger.setLevel(logging.INFO)


def log(event: str, level: int = logging.INFO, error: BaseException | None = None, **fields: object) -> None:
    # The error is not passed on, since another program's handler would print its message.
    _logger.log(level, event, extra={"fields": fields | _describe(error)})


def _json_handler() -> logging.Handler:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    return handler


def _describe(error: BaseException | None) -> dict[str, object]:
    """An error's type and stack. Its message and its variables may hold a patient's values."""
    if not error:
        return {}
    frames = traceback.extract_tb(error.__traceback__)
    stack = [f"{Path(frame.filename).name}:{frame.lineno} {frame.name}" for frame in frames]
    return {"exception": type(error).__name__, "stack": stack}
