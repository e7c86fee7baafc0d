"""Work on several cores. NumPy, polars and ONNX Runtime let other threads run while they compute."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

MOST_THREADS = 4

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """As `map`. Threads work while the next item is drawn, and only a few items are in memory at once."""
    items = iter(items)
    first = [*islice(items, 2)]
    if len(first) < 2:  # Starting a thread would take longer than a small request does.
        yield from map(work, first)
        return
    # One thread more than there are cores keeps them busy while another waits for the interpreter.
    threads = min((os.cpu_count() or 1) + 1, MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in chain(first, items):
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
