"""The panels, such as a blood pressure, that hold a measurement as one of their components."""

from sevscore.artifact.fhir_mapping import FhirMapping
from sevscore.artifact.measurements import LOINC, catalogue
from sevscore.clinical.fhir.resources import Observation, tokens


def panels_of(mapping: FhirMapping) -> list[str]:
    """The mapping's own panels; without any, those that the catalogue knows for its codes."""
    return mapping.panels or [
        f"{LOINC}|{panel}"
        for measurement in catalogue().measurements.values()
        for panel in measurement.panels
        if any(f"{LOINC}|{code}" in mapping.observation for code in measurement.loinc)
    ]


def holds_only_others(panel: Observation) -> bool:
    """Whether it is a whole panel of known measurements, as a blood pressure without a mean is."""
    known = {f"{LOINC}|{code}" for measurement in catalogue().measurements.values() for code in measurement.loinc}
    components = panel.get("component", [])
    return len(components) > 1 and all(known.intersection(tokens(part["code"])) for part in components)
