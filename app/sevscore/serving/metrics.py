"""Prometheus metrics. With several workers, prometheus_client adds up their counters through files."""

import os
from array import array
from collections import Counter as Counts
from collections.abc import Iterator, Mapping, Sequence
from threading import Lock

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from sevscore.artifact.sidecar import QUANTILES
from sevscore.scoring.model import Model, Results
from sevscore.scoring.rules import Code, Verdict

BINS_PER_CATEGORY = 4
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
        self._lock = Lock()
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._scores = array("d")
        self._causes: Counts[str] = Counts()
        self._faults: Counts[tuple[str, str]] = Counts()
        self._codes = np.zeros(len(self._features) * len(Code), np.intp)

    def add(self, results: Results) -> None:
        assessed, verdict = results
        with self._lock:
            self._scores.frombytes((assessed.score[~verdict.refused] if verdict else assessed.score).tobytes())
            if verdict:
                self._add_findings(verdict)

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
            self._start_afresh()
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
