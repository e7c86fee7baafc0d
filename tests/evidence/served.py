"""A store filled as a service would fill it, with patients whose outcomes follow the model's own risks."""

from datetime import UTC, datetime

import numpy as np

from handmade import CATEGORIES
from sevscore.errors import Refused
from sevscore.store.entries import Entry, Outcome

START = datetime(2026, 1, 1, tzinfo=UTC).timestamp()
HOUR, DAY = 3600, 86_400


def draw(scorer, count, seed=0):
    """Patients' features, and their outcomes."""
    random = np.random.default_rng(seed)
    patients = [
        {
            "age": round(random.uniform(18, 95), 1),
            "temperature": round(random.uniform(34, 42), 1),
            "lactate": None if random.random() < 0.2 else round(random.uniform(0.5, 4), 1),
            "diabetes": bool(random.random() < 0.3),
            "pain": str(random.choice(["None", "Mild", "Severe"])),
        }
        for _ in range(count)
    ]
    chances = [[*answer["probabilities"].values()] for answer in scorer.score_many(patients)]
    return patients, [str(random.choice(CATEGORIES, p=p)) for p in chances]


def entries(scorer, patients, time, *, keys=None, shadow=False):
    """The patients' records at one time, or each at its own. Their keys are their positions unless given."""
    keys = keys or [f"stay-{place}" for place in range(len(patients))]
    times = np.broadcast_to(time, len(patients)).tolist()
    answers = [{"errors": a.errors} if isinstance(a, Refused) else a for a in scorer.score_many(patients)]
    return [
        Entry(f"{key} {at}", None, "/score", "ward", scorer.version, None, features, answer, at, key, None, shadow)
        for key, at, features, answer in zip(keys, times, patients, answers, strict=True)
    ]


def outcomes(labels, time):
    times = np.broadcast_to(time, len(labels)).tolist()
    return [Outcome(f"stay-{place}", label, at) for place, (label, at) in enumerate(zip(labels, times, strict=True))]
