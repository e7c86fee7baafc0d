"""Prometheus metrics. With several workers, prometheus_client adds up their counters through files."""

import os
from array import array
from collections import Counter as Counts
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from threading import Lock
from time import monotonic

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, disable_created_metrics, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from sevscore.arrays import Floats
from sevscore.artifact.sidecar import QUANTILES
from sevscore.scoring.model import Model, Results
from sevscore.scoring.rules import Code, Verdict

BINS_PER_CATEGORY = 4
SECONDS_IN_DAY = 86_400
SCORES_PER_PATIENT_DAY = 12
"""A ward scores a patient about this often. So many scores without a patient's key count as one patient."""
MOST_REMEMBERED = 100_000
MODEL = ["model", "version"]
CODE_NAMES = [code.name.lower() for code in Code]

disable_created_metrics()  # type: ignore[no-untyped-call]
_own = CollectorRegistry()


def _counter(name: str, text: str, labels: list[str]) -> Counter:
    return Counter(f"sevscore_{name}", text, labels, registry=_own)


LATENCY = Histogram(
    "sevscore_request_duration_seconds",
    "From a request's headers to its answer.",
    ["route", "status"],
    buckets=[0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5],
    registry=_own,
)
FAILURES = _counter("request_failures", "Requests refused or failed, by cause.", ["cause"])
# Prometheus sees no increase in a counter that starts at 1.
for _cause in "audit_failed", "internal_error", "busy", "no_model":
    FAILURES.labels(_cause)
SCORED = _counter("patients_scored", "Patients scored, by category.", [*MODEL, "category"])
BINS = _counter("score_bin", "Patients scored, by bin of the score.", [*MODEL, "bin"])
REFUSED = _counter("patients_refused", "Patients refused, by first cause.", [*MODEL, "cause"])
FINDINGS = _counter("feature_findings", "Warnings and reasons for refusal, by feature.", [*MODEL, "feature", "code"])
SHADOWED = _counter("shadow_patients", "A shadow's patients: recorded, dropped or failed.", [*MODEL, "result"])
PATIENT_DAYS = _counter(
    "daily_patients", "Each patient's first score in 24 hours, by category and bin.", [*MODEL, "category", "bin"]
)
KEYLESS_DAYS = _counter("daily_keyless_patients", "The part of the patient-days that came without a key.", MODEL)
# Several workers may have seen the same patient, so their sum could count a patient twice. The largest count cannot.
RECENT = Gauge(
    "sevscore_recent_patients",
    "The different patients' keys that one worker counted in the last 24 hours.",
    MODEL,
    registry=_own,
    multiprocess_mode="max",
)


class RecentPatients:
    """The patients who were counted in the last 24 hours, as hashes of their keys."""

    def __init__(self) -> None:
        self._keys: set[int] = set()
        self._oldest_first: deque[tuple[float, int]] = deque()

    def __len__(self) -> int:
        return len(self._keys)

    def admit(self, keys: Sequence[int]) -> list[bool]:
        """Remember these patients, and say of each whether they are new."""
        now = monotonic()
        while self._oldest_first and self._oldest_first[0][0] <= now - SECONDS_IN_DAY:
            self._forget_oldest()
        are_new = []
        for key in keys:
            is_new = key not in self._keys
            are_new.append(is_new)
            if is_new:
                self._keys.add(key)
                self._oldest_first.append((now, key))
            if len(self._keys) > MOST_REMEMBERED:
                self._forget_oldest()
        return are_new

    def _forget_oldest(self) -> None:
        _, key = self._oldest_first.popleft()
        self._keys.remove(key)


class Tally:
    """One model's patients. Gathering them is cheap; `publish` counts them, a second's worth at a time."""

    def __init__(self, model: Model) -> None:
        self._model, self._sidecar = (model.name, model.version), model.sidecar
        self._features = [feature.name for feature in model.sidecar.features]
        quantiles = np.array(model.sidecar.score_quantiles)
        step = QUANTILES // BINS_PER_CATEGORY
        self._edges = np.unique([*model.sidecar.thresholds, *quantiles[:, step::step].ravel()])
        self._bins = [f"{index:02} from {low:g}" for index, low in enumerate([-np.inf, *self._edges])]
        weights = np.repeat(model.sidecar.category_shares, QUANTILES) / QUANTILES
        shares = np.bincount(self._edges.searchsorted(quantiles.ravel(), "right"), weights, len(self._bins))
        self.bin_shares = dict(zip(self._bins, shares.tolist(), strict=True))
        lower_edges = [-np.inf, *self._edges]
        given = np.searchsorted(model.sidecar.thresholds, lower_edges, "right")
        self._bin_categories = [model.sidecar.categories[category] for category in given]
        self._recent = RecentPatients()
        self._lock, self._publishing = Lock(), Lock()
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._scores = array("d")
        self._keys, self._keyed_scores = array("q"), array("d")
        self._causes: Counts[str] = Counts()
        self._faults: Counts[tuple[str, str]] = Counts()
        self._codes = np.zeros(len(self._features) * len(Code), np.intp)

    def add(self, results: Results, keys: Sequence[str | None] = ()) -> None:
        """Gather some results. `keys` has each row's `patient`, or is empty if no row has one."""
        assessed, verdict = results
        with self._lock:
            self._scores.frombytes((assessed.score[~verdict.refused] if verdict else assessed.score).tobytes())
            if verdict:
                self._add_findings(verdict)
            if any(keys):
                self._add_keys(results, keys)

    def _add_keys(self, results: Results, keys: Sequence[str | None]) -> None:
        assessed, verdict = results
        refused = verdict.refused.tolist() if verdict else [False] * len(keys)
        for key, score, is_refused in zip(keys, assessed.score.tolist(), refused, strict=True):
            if key and not is_refused:
                self._keys.append(hash(key))
                self._keyed_scores.append(score)

    def _add_findings(self, verdict: Verdict) -> None:
        codes = verdict.codes
        if verdict.refused.any():
            # A refused patient is told the reasons alone, and no warnings.
            codes = np.where(verdict.refused[:, None] & (codes < Code.REQUIRED), Code.FINE, codes)
            first = codes[np.arange(len(codes)), (codes > 0).argmax(axis=1)]
            for row in np.flatnonzero(verdict.refused).tolist():
                faults = verdict.faults.get(row, [])
                self._causes[faults[0]["code"] if faults else CODE_NAMES[first[row]]] += 1
                # A name that is no feature is the client's text: unbounded, and perhaps private.
                self._faults.update((f["feature"] if f["feature"] in self._features else "", f["code"]) for f in faults)
        rows, columns = codes.nonzero()
        self._codes += np.bincount(columns * len(Code) + codes[rows, columns], minlength=len(self._codes))

    def publish(self) -> None:
        with self._lock:
            scores, causes, findings, codes = np.array(self._scores), self._causes, self._faults, self._codes
            keys, keyed_scores = self._keys, self._keyed_scores
            self._start_afresh()
        self._publish_patient_days(scores, keys, keyed_scores)
        sidecar = self._sidecar
        for counter, edges, labels in (SCORED, sidecar.thresholds, sidecar.categories), (BINS, self._edges, self._bins):
            counts = np.bincount(np.searchsorted(edges, scores, "right"), minlength=len(labels))
            for label, count in zip(labels, counts.tolist(), strict=True):
                counter.labels(*self._model, label).inc(count)
        for cause, count in causes.items():
            REFUSED.labels(*self._model, cause).inc(count)
        for place in np.flatnonzero(codes).tolist():
            column, code = divmod(place, len(Code))
            findings[self._features[column], CODE_NAMES[code]] += int(codes[place])
        for (feature, name), count in findings.items():
            FINDINGS.labels(*self._model, feature, name).inc(count)

    def _publish_patient_days(self, scores: Floats, keys: Sequence[int], keyed_scores: Sequence[float]) -> None:
        """Count each patient once a day: their later scores say little more about drift, and the sickest have most."""
        with self._publishing:
            first_scores = [*compress(keyed_scores, self._recent.admit(keys))]
            RECENT.labels(*self._model).set(len(self._recent))
        every, keyed, first = (
            np.bincount(self._edges.searchsorted(some, "right"), minlength=len(self._bins))
            for some in (scores, np.array(keyed_scores), np.array(first_scores))
        )
        keyless = (every - keyed) / SCORES_PER_PATIENT_DAY
        KEYLESS_DAYS.labels(*self._model).inc(float(keyless.sum()))
        for category, label, days in zip(self._bin_categories, self._bins, (first + keyless).tolist(), strict=True):
            PATIENT_DAYS.labels(*self._model, category, label).inc(days)


class Loaded(Collector):
    """What is loaded. Every worker follows the same folder, so the one that is asked speaks for all."""

    def __init__(self, models: Sequence[tuple[Model, Tally]], failed: Mapping[str, bool], bad_keys: int) -> None:
        self._models, self._failed, self._bad_keys = models, failed, bad_keys

    def collect(self) -> Iterator[GaugeMetricFamily]:
        def gauge(name: str, text: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"sevscore_{name}", text, labels=labels)

        loaded = gauge("model_info", "The models that are served.", *MODEL)
        failed = gauge("model_load_failed", "1 while the model's folder cannot be loaded, or awaits approval.", "model")
        categories = gauge("training_category_share", "Each category's share in training.", *MODEL, "category")
        bins = gauge("training_score_bin_share", "Each score bin's share in training.", *MODEL, "bin")
        missing = gauge("training_missing_share", "Each feature's missing share in training.", *MODEL, "feature")
        for model, tally in self._models:
            labels, sidecar = [model.name, model.version], model.sidecar
            loaded.add_metric(labels, 1)
            for category, share in zip(sidecar.categories, sidecar.category_shares, strict=True):
                categories.add_metric([*labels, category], share)
            for label, share in tally.bin_shares.items():
                bins.add_metric([*labels, label], share)
            for feature in sidecar.features:
                missing.add_metric([*labels, feature.name], feature.missing_share)
        for name, state in self._failed.items():
            failed.add_metric([name], state)
        skipped = gauge("key_lines_skipped", "Malformed lines of API keys, plus 1 if their file cannot be read.")
        skipped.add_metric([], self._bad_keys)
        yield from (loaded, failed, categories, bins, missing, skipped)


def exposition(loaded: Loaded) -> bytes:
    counters = MultiProcessCollector(None) if "PROMETHEUS_MULTIPROC_DIR" in os.environ else _own  # type: ignore[no-untyped-call]
    return generate_latest(counters) + generate_latest(loaded)
