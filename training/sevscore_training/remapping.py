"""Adding or correcting a trained model's FHIR mapping, on which neither the fit nor its validation depends."""

from sevscore.artifact.fhir_mapping import FhirMapping
from sevscore.artifact.measurements import catalogue
from sevscore.artifact.sidecar import Feature
from sevscore.errors import InputError
from sevscore.names import fold
from sevscore.scorer import Scorer
from sevscore_training.config import Config, FeatureConfig
from sevscore_training.release import TrainedModel, complete


def remap(parent: Scorer, config: Config) -> TrainedModel:
    """Give the model with the config's mappings. A feature that the config does not map keeps the one that it has."""
    old = parent.sidecar
    names = {fold(feature.name): feature.name for feature in old.subjects}
    unknown = [name for name, declared in config.features.items() if declared.fhir and fold(name) not in names]
    if unknown:
        raise InputError(f"The config maps {unknown[0]}, but the model's features are {', '.join(names.values())}.")
    declared = {fold(name): settings for name, settings in config.features.items()}
    mapped = {each.name: _mapped(each, declared.get(fold(each.name), FeatureConfig())) for each in old.subjects}
    if [*mapped.values()] == old.subjects:
        raise InputError("The config changes no mapping. Give a feature a new [features.NAME.fhir] table.")
    changes: dict[str, object] = {"features": [each if each.summary else mapped[each.name] for each in old.features]}
    if old.observed:
        measurements = [mapped[each.name] for each in old.observed.measurements]
        changes["observed"] = old.observed.model_copy(update={"measurements": measurements})
    return complete(old.model_copy(update=changes), parent.onnx, old.metrics)


def _mapped(feature: Feature, declared: FeatureConfig) -> Feature:
    unit = feature.unit or declared.unit
    # A mapping converts to the unit beside it in the config, which must be the one that the model was trained in.
    if declared.fhir and declared.unit and fold(declared.unit) != fold(unit or ""):
        raise InputError(f"The model takes {feature.name} in {unit}, not {declared.unit}. Map it to that unit.")
    mapping = declared.fhir or feature.fhir or _from_catalogue(feature.measure, unit)
    if not mapping:
        return feature
    if mapping.absent and not feature.missing_share:
        raise InputError(f"{feature.name} cannot be absent: no training patient lacked it. Map it.")
    try:
        mapping.check_fits(feature.kind, feature.levels, unit)
    except ValueError as error:
        raise InputError(f"{feature.name}: {error}.") from None
    return feature.model_copy(update={"fhir": mapping, "unit": unit})


def _from_catalogue(measure: str | None, unit: str | None) -> FhirMapping | None:
    """Format 1 gave a recognised measurement no mapping. Its unit is never guessed."""
    measurement = catalogue().measurements.get(measure or "")
    scale = measurement.in_unit(unit) if measurement and unit else None
    return scale.fhir if scale else None
