"""From one patient's FHIR records to a model's features."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from math import isfinite

from sevscore.artifact.sidecar import Feature, Sidecar, Value
from sevscore.clinical.fhir.chart import NOTICE, WITHHELD, Found, Records, Remark, Subject, Unusable
from sevscore.clinical.fhir.conditions import find_condition
from sevscore.clinical.fhir.demographics import check_patient, find_age, find_sex
from sevscore.clinical.fhir.observations import find_observation
from sevscore.clinical.fhir.series import find_series
from sevscore.clinical.fhir.times import Moment
from sevscore.errors import Finding, Refused
from sevscore.observations.observer import observer_of
from sevscore.observations.patient import Summarised, summarise_patient
from sevscore.scoring.model import Model

HOW_TO_MAP = (
    "Give each feature a [features.NAME.fhir] table in a config, with absent = true for one that the records lack,"
    " and run: sevscore map MODEL --config FILE --out DIR"
)
UNMAPPED = Remark(
    "unmapped", "has no FHIR mapping, so a value in the record would go unseen. Add one with sevscore map"
)
ABSENT = Remark("unmapped", "is lacking: the model does not read it from FHIR")


@dataclass(slots=True)
class Extraction:
    """Features that the model's rules accept, and where each came from."""

    subject: Subject
    moment: Moment
    found: dict[str, Found]
    patient: Summarised

    @property
    def features(self) -> Mapping[str, Value]:
        return self.patient.features


class RefusedRecord(Refused):
    """A refusal, with the values that were read from the record."""

    def __init__(self, errors: list[Finding], features: Mapping[str, Value]) -> None:
        super().__init__(errors)
        self.features = features


def unmapped(sidecar: Sidecar) -> list[str]:
    """The features that are neither read from FHIR nor knowingly left out.

    The catalogue maps some features unasked, so a gap is nobody's choice. In format 1, the author wrote every mapping.
    """
    return [
        feature.name
        for feature in sidecar.subjects
        if not (_is_read(feature) or (feature.missing_share and (feature.fhir or sidecar.kept_version)))
    ]


def is_mapped(sidecar: Sidecar) -> bool:
    """Whether the model can score from FHIR."""
    return any(map(_is_read, sidecar.subjects)) and not unmapped(sidecar)


def _is_read(feature: Feature) -> bool:
    return feature.fhir is not None and not feature.fhir.absent


def extract(model: Model, subject: Subject, records: Mapping[str, Records], moment: Moment) -> Extraction:
    """`records` has those to search for each feature. Raises `Refused`, with every cause, or `Unavailable`."""
    warnings, gaps, reaches = check_patient(subject, moment), unmapped(model.sidecar), _reaches(model)
    found: dict[str, Found] = {}
    errors: list[Finding] = []
    read: dict[str, Value] = {}
    for feature in model.subjects:
        try:
            if feature.name in gaps:
                raise Unusable(UNMAPPED)
            found[feature.name] = _find(feature, reaches.get(feature.name), subject, records, moment)
            read[feature.name] = found[feature.name].value
            warnings += [_finding(feature.name, remark) for remark in found[feature.name].remarks]
        except Unusable as unusable:
            errors.append(_finding(feature.name, unusable.remark))
            found[feature.name] = Found(feature.decode(feature.typical))  # So that the rules add nothing.
    try:
        extraction = Extraction(subject, moment, found, _summarised(model, found, moment))
    except Refused as refused:
        raise RefusedRecord(errors + refused.errors, read) from None
    extraction.patient.warnings[:0] = warnings
    causes = [*errors, *_broken_rules(model, extraction)]
    if causes:
        # With errors, some features are stand-ins, which must not be recorded as the patient's.
        raise RefusedRecord(causes, read if errors else extraction.features)
    return extraction


def _reaches(model: Model) -> dict[str, float]:
    """For each measurement that the model summarises, its longest window in seconds."""
    if not model.sidecar.observed:
        return {}
    plan = observer_of(model).plan
    return {measurement.name: reach for measurement, reach in zip(plan.measurements, plan.reach, strict=True)}


def _summarised(model: Model, found: dict[str, Found], moment: Moment) -> Summarised:
    values = {name: each.value for name, each in found.items()}
    if not model.sidecar.observed:
        return Summarised(values)
    now, measured = moment.time.isoformat(), [each.name for each in model.sidecar.observed.measurements]
    # What comes from the Patient or a Condition, such as age, is one reading.
    readings = [{"name": name, "time": now, "value": values.pop(name)} for name in measured]
    return summarise_patient(model, values, now, readings + [r for each in found.values() for r in each.readings])


def _find(
    feature: Feature, reach: float | None, subject: Subject, records: Mapping[str, Records], moment: Moment
) -> Found:
    mapping = feature.fhir
    if not mapping or mapping.absent:
        return Found(remarks=[ABSENT])
    if mapping.patient:
        return find_age(feature, subject, moment) if mapping.patient == "age" else find_sex(mapping, subject)
    searched = records[feature.name]
    if searched.withheld:
        raise Unusable(WITHHELD)
    if reach and mapping.observation:
        # A record spans many stays, so the mapping bounds a summary that has no window.
        window = timedelta(seconds=reach) if isfinite(reach) else mapping.look_back
        found = find_series(feature, mapping, window, subject, searched, moment)
    else:
        find = find_observation if mapping.observation else find_condition
        found = find(feature, mapping, subject, searched, moment)
    if searched.noticed:
        found.remarks.append(NOTICE)
    return found


def _broken_rules(model: Model, extraction: Extraction) -> list[Finding]:
    """The refusals of the rules that hold for every interface; for a missing value, with why it is missing."""
    _, verdict = model.score_matrix(*model.reader.read_many([extraction.features]))
    if not (verdict and verdict.refused[0]):
        return []
    errors = []
    for error in model.rules.findings(verdict.codes[0].tolist()):
        name, found = error["feature"], extraction.found.get(error["feature"], Found())
        if found.value is None:
            errors += [_finding(name, remark) for remark in found.remarks]
        if found.value is not None or not found.remarks or error["code"] != "required":
            errors.append(error)
    return errors


def _finding(name: str, remark: Remark) -> Finding:
    return {"feature": name, "code": remark.code, "message": f"{name} {remark.text}."}
