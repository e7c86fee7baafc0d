"""Simulated days on a ward go through the service's counters, and then through the shipped rules in promtool."""

import json
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from handmade import FEATURES
from sevscore.scoring.model import Model
from sevscore.serving import metrics
from sevscore.serving.metrics import Loaded, RecentPatients, Tally, exposition

RULES = Path(__file__).parents[2] / "deploy/prometheus/alerts.yml"
LOW, HIGH = np.array([f.training_range or (0, len(f.choices) - 1) for f in FEATURES], float).T
needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")


def simulate(scorer, name, days, *, patients=30, keyed=True, workers=1, shift=0):
    """Each day is a model of its own, whose patients are drawn as in training and scored twelve times.

    `shift` moves each value that share of the way to its worst.
    """
    random, loaded = np.random.default_rng(0), []
    for day in range(days):
        model = Model(f"{name} {day}", scorer.sidecar, scorer.onnx)
        values = random.uniform(LOW, HIGH, (patients, len(FEATURES)))
        values += shift * (HIGH - values)
        tallies = [Tally(model) for _ in range(workers)]
        for turn in range(12):
            tallies[turn % workers].add(model.score_matrix(values), [*map(str, range(patients))] if keyed else ())
        for tally in tallies:
            tally.publish()
        loaded.append((model, tallies[0]))
    families = text_string_to_metric_families(exposition(Loaded(loaded, {}, 0)).decode())
    return [s for family in families for s in family.samples if s.labels.get("model", "").startswith(f"{name} ")]


def days_with_alerts(samples, folder, rules=RULES):
    """The counters rise evenly for a day. promtool prints the alerts that fire, as it was told to expect none."""
    series = [
        {
            "series": sample.name + "{" + ",".join(f'{k}="{v}"' for k, v in sample.labels.items()) + "}",
            "values": f"0+{sample.value / 24:f}x24" if sample.name.endswith("_total") else f"{sample.value:f}x24",
        }
        for sample in samples
    ]
    query = {"expr": 'ALERTS{alertstate="firing"}', "eval_time": "24h", "exp_samples": []}
    case = {"interval": "1h", "input_series": series, "promql_expr_test": [query]}
    (folder / "days.yml").write_text(
        json.dumps({"rule_files": [str(rules)], "evaluation_interval": "1h", "tests": [case]})
    )
    done = subprocess.run(
        ["promtool", "test", "rules", folder / "days.yml"], capture_output=True, text=True, check=False
    )
    fired = set(re.findall(r'alertname="Sevscore(\w+)".*?model="([^"]+)"', done.stdout + done.stderr))
    assert fired or done.returncode == 0, done.stderr
    return Counter(alert for alert, _ in fired)


@needs_promtool
@pytest.mark.parametrize("ward", [{}, {"keyed": False}, {"workers": 4}], ids=["keys", "no keys", "four workers"])
def test_thirty_unchanged_patients_scored_twelve_times_a_day_hardly_ever_fire(scorer, tmp_path, request, ward):
    assert days_with_alerts(simulate(scorer, request.node.name, 30, **ward), tmp_path).total() <= 1


@needs_promtool
@pytest.mark.parametrize(("patients", "shift"), [(30, 0.5), (300, 0.25)])
def test_a_real_shift_fires_both_alerts(scorer, tmp_path, request, patients, shift):
    fired = days_with_alerts(simulate(scorer, request.node.name, 10, patients=patients, shift=shift), tmp_path)
    assert fired["ScoreDrift"] >= 8
    assert fired["CategoryDrift"] >= 8


def test_a_patient_counts_by_their_first_score_and_a_refused_one_not_at_all(scorer):
    model = Model("counted once", scorer.sidecar, scorer.onnx)
    tally = Tally(model)
    well, ill, impossible = [20, 37, 1, 0, 0], [90, 41, 9, 1, 2], [500, 37, 1, 0, 0]
    tally.add(model.score_matrix(np.array([well, ill, impossible, *[ill] * 6], float)), ["a", "a", "b", *[None] * 6])
    tally.publish()
    days = Counter()
    for sample in metrics.PATIENT_DAYS.collect()[0].samples:
        if sample.labels["model"] == model.name:
            days[sample.labels["category"]] += sample.value
    assert days == {"home": 1, "hospital": 0, "died": 0.5}


def test_a_patient_counts_again_after_a_day_and_memory_is_bounded(monkeypatch):
    recent = RecentPatients()
    for hour, expected in (0, True), (23, False), (24, True):
        monkeypatch.setattr(metrics, "monotonic", lambda hour=hour: hour * 3600)
        assert recent.admit([1]) == [expected]
    recent.admit(range(2 * metrics.MOST_REMEMBERED))
    assert len(recent) == metrics.MOST_REMEMBERED
