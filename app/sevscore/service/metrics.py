"""Prometheus metrics. With several workers, prometheus_client adds up their counters through files."""

import os
from array import array
from collections import Counter as Counts
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from sevscore.assessment import Answer, Assessments
from sevscore.errors import Finding, Refused
from sevscore.rules import Code, Verdict
from sevscore.scorer import Scorer
from sevscore.sidecar import QUANTILES

BINS_PER_CATEGORY = 4
MODEL = ["model", "version"]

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

    def __init__(self, scorer: Scorer) -> None:
        self._model, self._sidecar = (scorer.name, scorer.version), scorer.sidecar
        self._features = [feature.name for feature in scorer.sidecar.features]
        quantiles = np.array(scorer.sidecar.score_quantiles)
        step = QUANTILES // BINS_PER_CATEGORY
        self._edges = np.unique([*scorer.sidecar.thresholds, *quantiles[:, step::step].ravel()])
        self._bins = [f"{index:02} from {low:g}" for index, low in enumerate([-np.inf, *self._edges])]
        weights = np.repeat(scorer.sidecar.category_shares, QUANTILES) / QUANTILES
        shares = np.bincount(self._edges.searchsorted(quantiles.ravel(), "right"), weights, len(self._bins))
        self.bin_shares = dict(zip(self._bins, shares.tolist(), strict=True))
        self._scores = array("d")
        self._causes: list[str] = []
        self._findings: Counts[tuple[str, str]] = Counts()

    def add(self, results: Iterable[Answer | Refused]) -> None:
        for result in results:
            if isinstance(result, Refused):
                self._causes.append(result.errors[0]["code"])
                self._add_findings(result.errors)
            else:
                self._scores.append(result["score"])
                if result["warnings"]:
                    # A warning without a feature is about the model, and would only count its patients again.
                    self._add_findings([warning for warning in result["warnings"] if warning["feature"]])

    def add_matrix(self, assessed: Assessments | None, verdict: Verdict | None) -> None:
        """`add`, for what `Scorer.score_matrix` gives. With no assessments, only the refusals count."""
        if assessed:
            self._scores.frombytes((assessed.score[~verdict.refused] if verdict else assessed.score).tobytes())
        if not verdict:
            return
        reasons = verdict.codes >= Code.REQUIRED
        first = verdict.codes[np.arange(len(reasons)), reasons.argmax(axis=1)]
        names = [code.name.lower() for code in Code]
        self._causes += [names[code] for code in first[verdict.refused].tolist()]
        told = np.where(reasons | (~verdict.refused[:, None] & bool(assessed)), verdict.codes, Code.FINE)
        for feature, codes in zip(self._features, told.T, strict=True):
            counts = np.bincount(codes).tolist()
            self._findings.update(
                {(feature, names[code]): count for code, count in enumerate(counts) if code and count}
            )

    def _add_findings(self, findings: list[Finding]) -> None:
        for finding in findings:
            # A name that is no feature is the client's text: unbounded, and perhaps private.
            self._findings[finding["feature"] if finding["feature"] in self._features else "", finding["code"]] += 1

    def publish(self) -> None:
        scores, sidecar = np.array(self._scores), self._sidecar
        for counter, edges, labels in (SCORED, sidecar.thresholds, sidecar.categories), (BINS, self._edges, self._bins):
            counts = np.bincount(np.searchsorted(edges, scores, "right"), minlength=len(labels))
            for label, count in zip(labels, counts.tolist(), strict=True):
                counter.labels(*self._model, label).inc(count)
        for cause, count in Counts(self._causes).items():
            REFUSED.labels(*self._model, cause).inc(count)
        for (feature, code), count in self._findings.items():
            FINDINGS.labels(*self._model, feature, code).inc(count)
        self._scores, self._causes, self._findings = array("d"), [], Counts()


class Loaded(Collector):
    """What is loaded. Every worker follows the same folder, so the one that is asked speaks for all."""

    def __init__(self, models: Sequence[tuple[Scorer, Tally]], failed: Mapping[str, bool]) -> None:
        self._models, self._failed = models, failed

    def collect(self) -> Iterator[GaugeMetricFamily]:
        def gauge(name: str, text: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"sevscore_{name}", text, labels=labels)

        loaded = gauge("model_info", "The models that are served.", *MODEL)
        failed = gauge("model_load_failed", "1 while the model's folder cannot be loaded, or awaits approval.", "model")
        categories = gauge("training_category_share", "Each category's share in training.", *MODEL, "category")
        bins = gauge("training_score_bin_share", "Each score bin's share in training.", *MODEL, "bin")
        missing = gauge("training_missing_share", "Each feature's missing share in training.", *MODEL, "feature")
        for scorer, tally in self._models:
            model, sidecar = [scorer.name, scorer.version], scorer.sidecar
            loaded.add_metric(model, 1)
            for category, share in zip(sidecar.categories, sidecar.category_shares, strict=True):
                categories.add_metric([*model, category], share)
            for label, share in tally.bin_shares.items():
                bins.add_metric([*model, label], share)
            for feature in sidecar.features:
                missing.add_metric([*model, feature.name], feature.missing_share)
        for name, state in self._failed.items():
            failed.add_metric([name], state)
        yield from (loaded, failed, categories, bins, missing)


def exposition(loaded: Loaded) -> bytes:
    counters = MultiProcessCollector(None) if "PROMETHEUS_MULTIPROC_DIR" in os.environ else _own  # type: ignore[no-untyped-call]
    return generate_latest(counters) + generate_latest(loaded)
