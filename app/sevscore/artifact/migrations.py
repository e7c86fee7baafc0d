"""Bringing the sidecar of an earlier format up to date, in memory. The model keeps its version and its scores."""

from math import isclose

import numpy as np

from sevscore.artifact.measurements import Scale, is_childhood, recognise
from sevscore.artifact.sidecar import Feature, Sidecar


def from_format_1(sidecar: Sidecar) -> Sidecar:
    """Format 1 knew no catalogue, and made limits up where none were declared."""
    numbers = [feature for feature in sidecar.features if feature.kind == "number"]
    scales = [(_scale(feature, children=False), feature.typical) for feature in numbers]
    children = any(scale and is_childhood(scale, typical) for scale, typical in scales)
    features = [_measured(feature, children) if feature in numbers else feature for feature in sidecar.features]
    return sidecar.model_copy(update={"format_version": 2, "features": features, "kept_version": sidecar.version})


def _measured(feature: Feature, children: bool) -> Feature:
    declared = None if _has_made_up_limits(feature) else feature.limits
    scale = _scale(feature, children)
    if not (scale and feature.training_range):
        return feature.model_copy(update={"limits": declared})
    # Format 1 trained on impossible values too, so its range may reach past what is possible.
    limits = declared or scale.limits
    low, high = np.clip(feature.training_range, *limits).tolist()
    known = {"measure": scale.measurement.name, "normal": None if children else scale.normal}
    return feature.model_copy(update=known | {"limits": limits, "training_range": (low, high)})


def _scale(feature: Feature, children: bool) -> Scale | None:
    """The stored deciles stand in for the training values."""
    deciles = feature.distribution.edges if feature.distribution else []
    scale = recognise(feature.name, feature.unit, np.array([*deciles, feature.typical]), children)
    return scale if scale and not scale.is_impossible(np.array([*deciles, feature.typical])).any() else None


def _has_made_up_limits(feature: Feature) -> bool:
    """Those were the training range, widened by its own width on each side, and not below 0 unless it was."""
    if not (feature.limits and feature.training_range):
        return False
    low, high = feature.training_range
    floor, ceiling = low - (high - low), high + (high - low)
    made_up = (floor if low < 0 else max(floor, 0), ceiling)
    return all(map(isclose, feature.limits, made_up))
