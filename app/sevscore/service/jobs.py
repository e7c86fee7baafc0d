"""Work that takes long enough to need a thread, and that stops when nobody waits for it any more."""

import asyncio
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from threading import Event
from typing import Any, TypeVar

from sevscore.service.context import SMALL_BODY, Context
from sevscore.service.responses import ApiError

Done = TypeVar("Done")
Checkpoint = Callable[[], None]
"""A job calls this now and then. It raises once the job is no longer wanted."""

# A body that starts as gzip or zip does may hold far more than its size suggests. A ward's workbook has about 8 kB.
PACKED, SMALL_PACKED_BODY = (b"\x1f\x8b", b"PK"), 16 * 1024
# Two large jobs at a time bound the memory. Small ones have threads of their own, so a ward's list never queues.
_large, _small = ThreadPoolExecutor(2), ThreadPoolExecutor(2)


async def run_job(context: Context, job: Callable[[Checkpoint], Done], body: bytes) -> Done:
    """The job's result. It is cancelled if the client leaves, or the server's time to stop runs out."""
    abandoned = Event()

    def checkpoint() -> None:
        if abandoned.is_set():
            raise CancelledError

    is_small = len(body) <= (SMALL_PACKED_BODY if body.startswith(PACKED) else SMALL_BODY)
    work = asyncio.wrap_future((_small if is_small else _large).submit(job, checkpoint))
    # The body has been read, so the only message still to come is that the client has gone.
    gone: asyncio.Future[Any] = asyncio.ensure_future(context.receive())
    try:
        await asyncio.wait([work, gone], return_when=asyncio.FIRST_COMPLETED)
        if not work.done():
            raise ApiError(408, "abandoned", "The client left before its answer was ready.")
        return work.result()
    finally:
        abandoned.set()
        work.cancel()
        gone.cancel()
