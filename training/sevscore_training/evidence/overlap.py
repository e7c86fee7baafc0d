"""Noticing that many of a file's patients are those that a model was fitted to, without keeping any of them.

A row's features are hashed to a place in a table of bits, and to a vote for that bit. Each bit takes its rows'
majority, and is then flipped with probability 0.3 (randomised response). So a row's vote agrees with its bit at most
70% of the time if it was in training, and 50% if it was not: that tells little of one patient, and much of hundreds.
"""

import base64
import hashlib
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sevscore.arrays import Floats, Integers
from sevscore.artifact.sidecar import Sidecar
from sevscore_training.cohort import Cohort

Hashes = NDArray[np.uint64]
TRAINING, RECALIBRATION = "training_sketch", "recalibration_sketch"
"""The keys under `Sidecar.fit`: for the patients of the encoder, and for those of the latest recalibration."""

FLIP = 0.3
BITS_PER_ROW, MOST_BITS = 16, 2**17
LARGE_SHARE = 0.1
STANDARD_ERRORS = 3.5
CASE_MIX = 0.04
"""At another site, this share more of the rows may match by chance, though no more than twice as many in all."""


def sketch(cohort: Cohort) -> dict[str, Any]:
    """The noisy table of bits, as JSON data. A row that several patients share shows nothing, and is left out."""
    hashes, counts = _distinct_rows(cohort)
    unique = hashes[counts == 1]
    size = min(BITS_PER_ROW * max(len(unique), 1), MOST_BITS)
    votes = _votes(unique, size)
    # The noise must repeat with the table, yet stay secret from those who lack it; so the rows themselves seed it.
    random = np.random.default_rng(int.from_bytes(hashlib.sha256(hashes.tobytes()).digest()))
    majority = np.where(votes == 0, random.random(size) < 0.5, votes > 0)
    bits = majority ^ (random.random(size) < FLIP)
    return {
        "bits": base64.b64encode(np.packbits(bits).tobytes()).decode(),
        # This is the mean agreement of a sketched row with its bit, on a scale from -1 to 1.
        "agreement": round((1 - 2 * FLIP) * float(np.abs(votes).sum()) / max(len(unique), 1), 2),
        "unique_share": round(len(unique) / int(counts.sum()), 2),
        # Good and Turing's estimate of how often a new patient has the same row as exactly one of these.
        "chance_share": round(2 * int(np.count_nonzero(counts == 2)) / int(counts.sum()), 3),
    }


def sketched_share(stored: dict[str, Any], cohort: Cohort) -> float:
    """About what share of the cohort's rows are in the sketch; 0 unless it is large, and far beyond chance."""
    bits = np.unpackbits(np.frombuffer(base64.b64decode(stored["bits"]), np.uint8))
    hashes, counts = _distinct_rows(cohort)
    votes, rows = _votes(hashes, len(bits)), int(counts.sum())
    if_new, if_all = stored["chance_share"], stored["unique_share"]
    if if_all <= if_new or not stored["agreement"]:
        return 0
    # Other rows agree with their bits as often as not, so the sum estimates the share that matches a sketched row.
    matching = float(votes @ (2.0 * bits - 1)) / (rows * stored["agreement"])
    error = math.sqrt(votes @ votes) / (rows * stored["agreement"])
    if matching <= if_new + min(if_new, CASE_MIX) + STANDARD_ERRORS * error:
        return 0
    share: float = (matching - if_new) / (if_all - if_new)
    return min(share, 1) if share >= LARGE_SHARE else 0


def fitted_share(sidecar: Sidecar, cohort: Cohort, described: dict[str, Any], *, head_too: bool) -> float:
    """The share of these rows that the encoder was fitted to or, with `head_too`, any part of the model.

    `described` is the cohort's table of counts and quartiles. Where that matches the model's, the patients are the
    same, in whatever order. This tells the whole file even if it is tiny, or if the model is too old to have a sketch.
    """
    if head_too or not sidecar.provenance.parent:
        fitted = sidecar.metrics.get("cohort", {})
        if all(described[key] == fitted.get(key) for key in ("by_outcome", "features")):
            return 1
    keys = [TRAINING, RECALIBRATION] if head_too else [TRAINING]
    return max((sketched_share(sidecar.fit[key], cohort) for key in keys if key in sidecar.fit), default=0)


def in_words(share: float) -> str:
    amount = "All or most" if share > 0.75 else f"About {round(share, 1):.0%}"
    return f"{amount} of these rows are of patients that the model was fitted to"


def _distinct_rows(cohort: Cohort) -> tuple[Hashes, Integers]:
    """Each distinct row's hash, and the number of patients who have that row."""
    # Single precision, one NaN and one zero, so that the hash does not depend on the file's format.
    values = np.nan_to_num(cohort.values.astype("<f4") + np.float32(0), nan=np.inf).astype("<f4")
    hashes = np.frombuffer(b"".join(hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in values), "<u8")
    pairs = np.unique(np.column_stack([hashes, cohort.patients.astype(np.uint64)]), axis=0)
    return np.unique(pairs[:, 0], return_counts=True)


def _votes(hashes: Hashes, size: int) -> Floats:
    """For each bit, the rows that vote for 1 less those that vote for 0."""
    places, signs = (hashes >> 1) % size, 2.0 * (hashes & 1) - 1
    return np.bincount(places.astype(np.intp), signs, size).astype(float)
