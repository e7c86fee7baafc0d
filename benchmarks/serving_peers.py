"""The servers that serving.py compares with: `python serving_peers.py fastapi|kserve MODEL PORT`.

Each runs the same model.onnx on one thread, on loopback, with its logs off.
"""

import json
import os
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
import uvicorn

peer, folder, port = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
sidecar = json.loads((folder / "model.json").read_bytes())
names = [feature["name"] for feature in sidecar["features"]]
categories, thresholds = sidecar["categories"], np.array(sidecar["thresholds"])
levels = {feature["name"]: feature["levels"] for feature in sidecar["features"] if feature.get("levels")}
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = options.inter_op_num_threads = 1
session = onnxruntime.InferenceSession(folder / "model.onnx", options)


def assess(ids, rows):
    for name, known in levels.items():
        column = names.index(name)
        for row in rows:
            row[column] = known.index(row[column])
    scores, probabilities = session.run(["score", "probabilities"], {"features": np.array(rows, float)})
    given, distances = thresholds.searchsorted(scores, "right"), np.abs(scores[:, None] - thresholds).min(axis=1)
    return [
        {
            "id": id,
            "score": score,
            "category": categories[category],
            "distance_to_threshold": distance,
            "probabilities": dict(zip(categories, shares, strict=True)),
        }
        for id, score, category, distance, shares in zip(
            ids, scores.tolist(), given.tolist(), distances.tolist(), probabilities.tolist(), strict=True
        )
    ]


def textbook_fastapi():
    from fastapi import FastAPI
    from pydantic import BaseModel, create_model

    types = {"boolean": bool, "number": float, "level": str}
    kinds = {feature["name"]: types[feature["kind"]] for feature in sidecar["features"]}
    Features = create_model("Features", **kinds)

    class Patient(BaseModel):
        id: str | None = None
        features: Features

    class Batch(BaseModel):
        patients: list[Patient]

    class Result(BaseModel):
        id: str | None
        score: float
        category: str
        distance_to_threshold: float
        probabilities: dict[str, float]

    class Results(BaseModel):
        results: list[Result]

    def run(patients):
        rows = [[getattr(patient.features, name) for name in names] for patient in patients]
        return [Result(**result) for result in assess([patient.id for patient in patients], rows)]

    app = FastAPI()

    @app.post("/score")
    async def score(patient: Patient) -> Result:
        return run([patient])[0]

    @app.post("/score/batch")
    async def score_batch(batch: Batch) -> Results:
        return Results(results=run(batch.patients))

    uvicorn.run(app, host="127.0.0.1", port=port, log_level="warning", access_log=False)


def kserve():
    import kserve

    class LoopbackConfig(uvicorn.Config):
        """KServe has no option for its address."""

        def __init__(self, app, **settings):
            super().__init__(app, **settings | {"host": "127.0.0.1", "access_log": False})

    class Model(kserve.Model):
        async def predict(self, payload, headers=None, response_headers=None):
            patients = payload["instances"]
            rows = [[patient["features"][name] for name in names] for patient in patients]
            return {"predictions": assess([patient.get("id") for patient in patients], rows)}

    uvicorn.Config = LoopbackConfig
    model = Model("peer")
    model.ready = True
    kserve.ModelServer(http_port=port, enable_grpc=False, enable_latency_logging=False).start([model])


{"fastapi": textbook_fastapi, "kserve": kserve}[peer]()
