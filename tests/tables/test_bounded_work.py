"""A small body cannot cause much work, and work that nobody waits for stops."""

import asyncio
import gzip
from concurrent.futures import CancelledError
from contextlib import suppress
from threading import Event, Semaphore
from types import SimpleNamespace

import pytest
from ward_lists import HEADER, ROWS, as_csv

from sevscore.service.jobs import run_job
from sevscore.service.responses import ApiError
from sevscore.tables.body import TooLarge, score_body

NAMES = [f"c{number}" for number in range(4900)]
WIDE = {
    "named": as_csv([HEADER + NAMES, *[ROWS[2] + [""] * 4900] * 100]),
    "unnamed": as_csv([HEADER + [""] * 4900, *[ROWS[2] + [""] * 4900] * 100]),
    "sparse JSON Lines": "".join(f'{{"{name}": 1}}\n' for name in NAMES),
}


@pytest.mark.parametrize("kind", WIDE)
def test_empty_cells_count_against_the_limit(scorer, kind):
    with pytest.raises(TooLarge, match="has more than"):
        score_body(scorer, gzip.compress(WIDE[kind].encode()), most_rows=100_000, most_bytes=1 << 20)


@pytest.mark.parametrize("shutdown", [False, True])
def test_abandoned_jobs_stop_and_a_short_list_does_not_wait(scorer, shutdown):
    started, stopped, over = Semaphore(0), Semaphore(0), Event()

    def short(checkpoint):
        return score_body(scorer, as_csv().encode(), most_rows=20, most_bytes=1 << 20, checkpoint=checkpoint)

    def endless(checkpoint):
        started.release()
        try:
            while not over.is_set():
                short(checkpoint)
        except CancelledError:
            stopped.release()

    async def scenario():
        gone = asyncio.Event()
        client = SimpleNamespace(receive=gone.wait)
        large = [asyncio.create_task(run_job(client, endless, bytes(1 << 20))) for _ in range(2)]
        for _ in large:
            assert await asyncio.to_thread(started.acquire, timeout=30)
        assert len((await asyncio.wait_for(run_job(client, short, bytes(500)), 30))[0].rows) == len(ROWS)
        if not shutdown:  # Otherwise the loop cancels the tasks as it ends.
            gone.set()
            for task in large:
                with suppress(ApiError):
                    await task

    try:
        asyncio.run(scenario())
        assert all(stopped.acquire(timeout=30) for _ in range(2))
    finally:
        over.set()


def test_the_command_refuses_a_packed_file_of_empty_cells(score):
    status, _, message = score(gzip.compress(WIDE["unnamed"].encode()) * 70)
    assert status == 2
    assert "more than 32,000,000 cells" in message
