"""`sevscore demo`."""

import time
from collections.abc import Iterator
from itertools import repeat
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from sevscore.cli import notify
from sevscore.errors import Refused
from sevscore.store.entries import Entry

if TYPE_CHECKING:
    from sevscore.scoring.model import Model

HOUR = 3600
ROUNDS, HOURS_BETWEEN_ROUNDS = 8, 2.5
BEDS = {"Acute ward": 14, "Respiratory ward": 9}
# In these beds, the last values are hours old, or hold a slip of the keyboard.
OVERDUE_BEDS, MISTYPED_BED = (3, 9), 12
BANDS = [0, 1, 2, 1, 0]
CONDITIONS = ["prev_infection_a", "prev_infection_b", "acute_infection_b", "cancer_diagnosis"]


def demo(*, port: int = 8000) -> None:
    """Show the ward board with synthetic patients. Nothing is kept once it stops.

    Parameters
    ----------
    port
        The port on this machine; 0 takes a free one.
    """
    from sevscore.artifact.folder import demo_folder
    from sevscore.scoring.model import Model
    from sevscore.service.server import run
    from sevscore.service.settings import Settings
    from sevscore.store.store import open_store

    model = Model.load(demo_folder())
    with TemporaryDirectory(prefix="sevscore-demo-") as folder:
        audit = str(Path(folder, "demo.db"))
        with open_store(audit, create=True) as store:
            store.add([*_entries(model)])
        if port:
            notify(f"The board of synthetic patients will be at http://127.0.0.1:{port}. Stop it with Ctrl-C.")
        # These settings take nothing from the variables, which may name a real model or a real store.
        run(Settings.model_construct(port=port, audit=audit))


def _entries(model: "Model") -> Iterator[Entry]:
    random, now = Random(9), time.time()
    beds = [(ward, bed) for ward, count in BEDS.items() for bed in range(1, count + 1)]
    for number, (ward, bed) in enumerate(beds, 101):
        # Most simulated patients are very sick, so they are drawn until one has the band that the bed is to show.
        wanted = model.sidecar.categories[BANDS[bed % len(BANDS)]]
        courses = (_course(random) for _ in repeat(None))
        course = next(each for each in courses if model.score(each[-1])["category"] == wanted)
        if bed == MISTYPED_BED:
            course[-1]["age"] = 710
        hours_old = random.uniform(5, 8) if bed in OVERDUE_BEDS else random.uniform(0.05, 1.5)
        for rounds_ago, features in enumerate(reversed(course)):
            yield Entry(
                request_id=f"demo-{number}-{rounds_ago}",
                caller=None,
                route="/score",
                model=model.name,
                version=model.version,
                id=f"Bed {bed}",
                features=features,
                answer=_answer(model, features),
                time=round(now - HOUR * (hours_old + HOURS_BETWEEN_ROUNDS * rounds_ago)),
                patient=f"demo-{number}",
                ward=ward,
            )


def _course(random: Random) -> list[dict[str, Any]]:
    """One patient's values at each round. Their blood pressure drifts, and a second infection may set in."""
    age = random.randint(25, 92)
    features: dict[str, Any] = {name: random.random() < 0.25 for name in CONDITIONS}
    features |= {"age": age, "weight_deviation": random.randint(-50, 60)}
    features["years_smoked"] = random.choice([0, random.randint(0, age - 20)])
    pressure, drift = random.uniform(20, 80), random.uniform(-9, 10)
    course = []
    infected_from = random.randint(ROUNDS // 2, ROUNDS + 2)
    for number in range(ROUNDS):
        pressure = min(max(pressure + random.gauss(drift, 9), 0), 100)
        features["acute_infection_b"] |= number >= infected_from
        course.append(features | {"blood_pressure_deviation": round(pressure)})
    return course


def _answer(model: "Model", features: dict[str, Any]) -> dict[str, Any]:
    try:
        return {name: value for name, value in model.score(features).items() if name != "model"}
    except Refused as refused:
        return {"errors": refused.errors}
