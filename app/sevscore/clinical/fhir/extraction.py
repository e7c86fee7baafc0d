"""From one patient's FHIR records to a model's features."""

from collections.abc import Mapping
from dataclasses import dataclass

from sevscore.artifact.sidecar import Feature, Sidecar, Value
from sevscore.clinical.fhir.chart import Found, Records, Remark, Subject, Unusable
from sevscore.clinical.fhir.conditions import find_condition
from sevscore.clinical.fhir.demographics import check_patient, find_age, find_sex
from sevscore.clinical.fhir.observations import find_observation
from sevscore.clinical.fhir.times import Moment
from sevscore.errors import Finding, Refused
from sevscore.scoring.model import Model


@dataclass(slots=True)
class Extraction:
    """Features that the model's rules accept, and where each came from."""

    subject: Subject
    moment: Moment
    found: dict[str, Found]
    warnings: list[Finding]

    @property
    def features(self) -> dict[str, Value]:
        return {name: found.value for name, found in self.found.items()}


def is_mapped(sidecar: Sidecar) -> bool:
    """Whether FHIR can give every feature that the model cannot do without."""
    return any(f.fhir for f in sidecar.features) and all(f.fhir or f.missing_share for f in sidecar.features)


def extract(model: Model, subject: Subject, records: Mapping[str, Records], moment: Moment) -> Extraction:
    """`records` has those to search for each feature. Raises `Refused`, with every cause, or `Unavailable`."""
    extraction = Extraction(subject, moment, {}, check_patient(subject, moment))
    errors: dict[str, Finding] = {}
    for feature in model.sidecar.features:
        try:
            found = extraction.found[feature.name] = _find(feature, subject, records, moment)
            extraction.warnings += [_finding(feature.name, remark) for remark in found.remarks]
        except Unusable as unusable:
            errors[feature.name] = _finding(feature.name, unusable.remark)
            extraction.found[feature.name] = Found(feature.decode(feature.typical))  # So that the rules add nothing.
    causes = [*errors.values(), *_broken_rules(model, extraction)]
    if causes:
        raise Refused(causes)
    return extraction


def _find(feature: Feature, subject: Subject, records: Mapping[str, Records], moment: Moment) -> Found:
    mapping = feature.fhir
    if not mapping:
        return Found(remarks=[Remark("unmapped", "is lacking: the model has no FHIR mapping for it")])
    if mapping.patient:
        return find_age(feature, subject, moment) if mapping.patient == "age" else find_sex(mapping, subject)
    find = find_observation if mapping.observation else find_condition
    return find(feature, mapping, subject, records[feature.name], moment)


def _broken_rules(model: Model, extraction: Extraction) -> list[Finding]:
    """The refusals of the rules that hold for every interface; for a missing value, with why it is missing."""
    _, verdict = model.score_matrix(*model.reader.read_many([extraction.features]))
    if not (verdict and verdict.refused[0]):
        return []
    errors = []
    for error in model.rules.findings(verdict.codes[0].tolist()):
        name, found = error["feature"], extraction.found[error["feature"]]
        if found.value is None:
            errors += [_finding(name, remark) for remark in found.remarks]
        if found.value is not None or error["code"] != "required":
            errors.append(error)
    return errors


def _finding(name: str, remark: Remark) -> Finding:
    return {"feature": name, "code": remark.code, "message": f"{name} {remark.text}."}
