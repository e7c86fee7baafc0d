"""A model's life on two replicas that share one PostgreSQL database."""

import io
import json
from collections import Counter
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score
from traffic import load, metric, statuses

from handmade import CATEGORIES, PATIENT, WEIGHTS, write_model
from server import serve, wait_for
from sevscore import Scorer

STAYS = 300
ADMITTED = datetime(2024, 5, 1, 8, tzinfo=UTC)


def draw(truth):
    """Patients, and outcomes that follow the true model's probabilities."""
    random = np.random.default_rng(0)
    values = random.uniform([20, 35, 0.5], [90, 41, 8], (STAYS, 3)).round(1).tolist()
    patients = [PATIENT | dict(zip(["age", "temperature", "lactate"], row, strict=True)) for row in values]
    chances = [np.array([*answer["probabilities"].values()]) for answer in truth.score_many(patients)]
    return patients, [str(random.choice(CATEGORIES, p=each / each.sum())) for each in chances]


def test_serve_shadow_outcomes_monitor_promote_roll_back_replay(cli, tmp_path, postgres_url):
    # The first version overlooks age and temperature, and the candidate does not.
    ward = write_model(tmp_path / "models/ward", weights=[0, 0, *WEIGHTS[2:]])
    candidate = write_model(tmp_path / "candidate")
    first, second = Scorer.load(ward), Scorer.load(candidate)
    patients, labels = draw(second)

    def run(*words):
        status, out, message = cli(*words)
        assert status == 0, message
        return out

    def score_all(replica, hours):
        time = (ADMITTED + timedelta(hours=hours)).isoformat()
        stays = [{"patient": f"stay-{n}", "time": time, "features": each} for n, each in enumerate(patients)]
        return replica.post("/score/batch", json={"patients": stays}).raise_for_status().json()["results"]

    with ExitStack() as running:
        one, two = (running.enter_context(serve(ward.parent, "--audit", postgres_url)) for _ in range(2))
        admission = score_all(one, 0)

        run("shadow", ward, candidate)
        wait_for(lambda: one.events("shadow loaded") and two.events("shadow loaded"))
        later = score_all(two, 6)
        assert [each["score"] for each in later] == [each["score"] for each in first.score_many(patients)]
        assert [each["previous"]["score"] for each in later] == [each["score"] for each in admission]
        wait_for(lambda: metric(two, "shadow_patients_total", result="recorded") == STAYS)
        history = one.post("/history", json={"patient": "stay-0"}).json()["scores"]
        assert [each["model"] for each in history] == [first.id] * 2

        ended = (ADMITTED + timedelta(days=3)).isoformat()
        outcomes = [{"patient": f"stay-{n}", "outcome": label, "time": ended} for n, label in enumerate(labels)]
        assert one.post("/outcomes", json={"outcomes": outcomes}).json() == {"recorded": STAYS, "unknown": 0}

        figures = json.loads(run("monitor", postgres_url, ward, "--json"))
        (compared,) = figures["shadows"]
        assert (figures["patients"], compared["patients"]) == (STAYS, STAYS)
        for side, model in ("live", first), ("shadow", second):
            auc = roc_auc_score(np.array(labels) == "died", [each["score"] for each in model.score_many(patients)])
            assert compared["boundaries"][-1]["auc"][side]["value"] == pytest.approx(auc, abs=1e-6)
        assert compared["overall"]["orc"]["difference"]["low"] > 0

        with load(one.port, 1) as at_one, load(two.port, 1) as at_two:

            def both_answer_with(model):
                return all(answers and answers[-1][1]["model"] == model for answers in (at_one, at_two))

            wait_for(lambda: both_answer_with(first.id))
            run("promote", ward)
            wait_for(lambda: both_answer_with({"name": "ward", "version": second.version}))
            promoted = two.post("/explain", json={"patient": "stay-0", "features": patients[0]})
            assert promoted.json()["previous"] is None
            run("rollback", ward)
            wait_for(lambda: both_answer_with(first.id))
        assert statuses(at_one + at_two) == {200}

        def replay(*options):
            text = run("replay", postgres_url, ward, *options)
            return pl.read_csv(io.StringIO(text), schema_overrides={"version": pl.String}, infer_schema_length=None)

        sent = Counter((answer["model"]["version"], answer["score"]) for _, answer in at_one + at_two)
        sent.update((first.version, each["score"]) for each in admission + later)
        sent[second.version, promoted.json()["score"]] += 1
        assert Counter(replay().select("version", "score").rows()) == sent

        (explained,) = replay("--request", promoted.headers["x-request-id"], "--explain").to_dicts()
        contributions = promoted.json()["contributions"]
        assert contributions["age"] != 0
        assert {name: explained[f"contribution_{name}"] for name in contributions} == contributions
