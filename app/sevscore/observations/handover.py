"""From a patient as one model took them to the same patient as another model would have."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sevscore.artifact.sidecar import Feature
from sevscore.errors import Refused
from sevscore.names import fold
from sevscore.observations.history import History, Readings
from sevscore.observations.observer import observer_of
from sevscore.observations.patient import Summarised
from sevscore.scoring.model import Model
from sevscore.scoring.rules import UNREADABLE

NOT_TAKEN = -1


def hand_over(first: Model, second: Model, patient: Summarised) -> Summarised:
    """The second model's features for a patient of the first. What the first does not take is missing.

    The two must agree on the kind and unit of each name that they share. Raises `Refused`.
    """
    features = _shared(first, second, patient.features)
    if not (patient.source and second.sidecar.observed):
        return Summarised(features, patient.warnings)
    earlier, readings, moment = patient.source
    observer = observer_of(second)
    history = History(observer.plan, _translated(readings, earlier.measurements, observer.measurements))
    found = observer.observe(history, np.zeros(1, int), np.array([moment]))
    if found.faults:
        raise Refused(found.faults[0])
    measured = {measurement.name for measurement in earlier.measurements}
    for column in observer.columns:
        feature = observer.features[column]
        # Of a measurement that was never read, even the count is unknown.
        if feature.subject in measured and features.get(feature.name) is None:
            features[feature.name] = feature.decode(found.values[0, column])
    return Summarised(features, found.warnings.get(0, []))


def _shared(first: Model, second: Model, values: Mapping[str, Any]) -> dict[str, Any]:
    """Two summaries of one name may differ in their windows, and are then not shared."""
    summaries = {feature.name: feature.summary for feature in first.sidecar.features}
    return {
        feature.name: values[feature.name]
        for feature in second.sidecar.features
        if feature.name in values and summaries.get(feature.name) in (None, feature.summary)
    }


def _translated(readings: Readings, old: list[Feature], new: list[Feature]) -> Readings:
    """Readings hold the positions of their measurements and levels, which differ from model to model."""
    positions = {measurement.name: position for position, measurement in enumerate(new)}
    places = [positions.get(measurement.name, NOT_TAKEN) for measurement in old]
    values = readings.value.copy()
    for position, (measurement, place) in enumerate(zip(old, places, strict=True)):
        if measurement.levels and place != NOT_TAKEN:
            codes = {fold(level): code for code, level in enumerate(new[place].levels)}
            recoded = np.array([codes.get(fold(level), UNREADABLE) for level in measurement.levels])
            chosen = (readings.measurement == position) & np.isfinite(values)
            values[chosen] = recoded[values[chosen].astype(int)]
    moved = readings._replace(measurement=np.array(places)[readings.measurement], value=values)
    return moved.pick(moved.measurement != NOT_TAKEN)
