"""What an engineer would write in place of `sevscore score`: MODEL FILE OUT. It checks no input."""

import json
import os
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
import pandas as pd

model, source, target = map(Path, sys.argv[1:])
sidecar = json.loads((model / "model.json").read_text(encoding="utf-8"))
names = [feature["name"] for feature in sidecar["features"]]
thresholds = np.array(sidecar["thresholds"])

table = pd.read_csv(source)
session = onnxruntime.InferenceSession(model / "model.onnx")
scores, probabilities = session.run(["score", "probabilities"], {"features": table[names].to_numpy(float)})
scores = scores.round(6)
categories = thresholds.searchsorted(scores, "right")
quantiles = np.array(sidecar["score_quantiles"])

scored = table.drop(columns=names)
scored["score"] = scores
scored["category"] = np.array(sidecar["categories"])[categories]
scored["distance_to_threshold"] = np.abs(scores[:, None] - thresholds).min(axis=1).round(6)
scored["distance_to_worse"] = (np.append(thresholds, np.nan)[categories] - scores).round(6)
scored["percentile_in_category"] = quantiles.ravel().searchsorted(scores) * 100 / quantiles.shape[1] - 100 * categories
for category, column in zip(sidecar["categories"], probabilities.T, strict=True):
    scored[f"p_{category}"] = column
scored.to_csv(target, index=False)
