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
        }
        if record.exc_info and (error := record.exc_info[1]):
            # Neither its message nor any variable: both may hold a patient's values.
            frames = traceback.extract_tb(error.__traceback__)
            entry["exception"] = type(error).__name__
            entry["stack"] = [f"{Path(frame.filename).name}:{frame.lineno} {frame.name}" for frame in frames]
        return orjson.dumps(entry).decode()


def configure() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    _logger.setLevel(logging.INFO)


def log(event: str, level: int = logging.INFO, error: BaseException | None = None, **fields: object) -> None:
    _logger.log(level, event, exc_info=error, extra={"fields": fields})
