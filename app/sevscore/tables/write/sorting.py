"""Sorting a scored table. The patients who cannot be scored come first, since they may be the sickest."""

from collections.abc import Iterable, Iterator
from tempfile import TemporaryFile

import numpy as np
import polars as pl

from sevscore.arrays import Floats
from sevscore.tables.options import Order

ROWS_IN_MEMORY = 400_000
_WORST = 1e9  # Beyond any distance; a float64 this large still tells apart scores that differ by 1e-6.


def sort_keys(frame: pl.DataFrame, by: Order) -> Floats:
    """The lowest key goes first. By closeness, the worst category has no distance, and comes last by falling score."""
    score = frame["score"]
    keys = -score if by == "score" else frame["distance_to_worse"].fill_null(_WORST - score)
    return keys.fill_null(-np.inf).to_numpy()


def sort_frame(frame: pl.DataFrame, by: Order) -> pl.DataFrame:
    """Ties keep their order."""
    return frame[np.argsort(sort_keys(frame, by), kind="stable")]


def sort_frames(frames: Iterable[pl.DataFrame], by: Order) -> Iterator[pl.DataFrame]:
    """`sort_frame` for a table of any size: only a number for each row stays in memory, and the rest waits on disk."""
    with TemporaryFile() as spill:

        def store(frame: pl.DataFrame) -> tuple[int, int]:
            start = spill.seek(0, 2)
            return start, spill.write(frame.write_ipc(None, compression="lz4").getvalue())

        def load(place: tuple[int, int]) -> pl.DataFrame:
            spill.seek(place[0])
            return pl.read_ipc(spill.read(place[1]))

        keys, places = zip(*((sort_keys(frame, by).copy(), store(frame)) for frame in frames), strict=True)
        order = np.argsort(np.concatenate(keys), kind="stable")
        bucket_of = np.empty(len(order), np.int32)
        buckets: list[list[tuple[int, int]]] = []
        for start in range(0, max(len(order), 1), ROWS_IN_MEMORY):
            bucket_of[order[start : start + ROWS_IN_MEMORY]] = len(buckets)
            buckets.append([])
        ends = np.cumsum([*map(len, keys)])
        del keys, order
        for place, own in zip(places, np.split(bucket_of, ends[:-1]), strict=True):
            frame = load(place)
            for number, bucket in enumerate(buckets):
                bucket.append(store(frame.filter(own == number)))
        for bucket in buckets:
            yield sort_frame(pl.concat(map(load, bucket)), by)
