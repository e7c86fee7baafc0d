"""Age and sex from the Patient, and whether the Patient may be scored at all."""

from datetime import date

from sevscore.artifact.fhir_mapping import AGE_UNITS, FhirMapping
from sevscore.artifact.sidecar import Feature
from sevscore.clinical.fhir.chart import MODIFIED, Found, Remark, Subject, Unusable, refusal
from sevscore.clinical.fhir.resources import is_modified
from sevscore.clinical.fhir.times import Moment
from sevscore.errors import Finding

DAYS_IN = {"years": 365.25, "months": 365.25 / 12, "days": 1}


def check_patient(subject: Subject, moment: Moment) -> list[Finding]:
    """The warnings about the Patient as a whole. Raises `Refused`."""
    patient = subject.patient
    if is_modified(subject.entry, patient):
        raise refusal(
            MODIFIED.code, "The Patient has a modifier extension or implicit rules, whose meaning is unknown."
        )
    if any(link.get("type") == "replaced-by" for link in patient.get("link", ())):
        raise refusal("replaced", "This Patient record was replaced by another. Send that one.")
    death = moment.read(patient.get("deceasedDateTime"))
    died_later = moment.is_before(death)
    if patient.get("deceasedBoolean") or ("deceasedDateTime" in patient and not died_later):
        raise refusal("deceased", "The patient is recorded as deceased.")
    if patient.get("active", True):
        return []
    return [{"feature": "", "code": "inactive", "message": "The Patient record is marked as not in active use."}]


def find_sex(mapping: FhirMapping, subject: Subject) -> Found:
    gender = subject.patient.get("gender", "unknown")
    if gender == "unknown":
        return Found(remarks=[Remark("lacking", "is lacking: Patient.gender is absent or unknown")])
    if gender not in mapping.values:
        raise Unusable(Remark("unmapped_answer", f"needs a Patient.gender of {' or '.join(mapping.values)}"))
    return Found(mapping.values[gender], [subject.entry])


def find_age(feature: Feature, subject: Subject, moment: Moment) -> Found:
    if "birthDate" not in subject.patient:
        return Found(remarks=[Remark("lacking", "is lacking: the Patient has no birthDate")])
    born = moment.read(subject.patient["birthDate"])
    if not born or moment.precedes(born):
        raise Unusable(Remark("birth_date", "needs a valid Patient.birthDate, no later than the time of scoring"))
    ages = {_age(feature, birth.date(), moment.time.date()) for birth in born}
    if len(ages) > 1:
        return Found(remarks=[Remark("lacking", "is lacking: Patient.birthDate is too partial to give it")])
    return Found(ages.pop(), [subject.entry])


def _age(feature: Feature, born: date, today: date) -> float:
    """In completed units where training had only such, since a fraction would add half a unit on average."""
    unit = AGE_UNITS[(feature.unit or "years").lower()]
    if unit == "days" or not feature.whole:
        return round((today - born).days / DAYS_IN[unit], 3)
    months = 12 * (today.year - born.year) + today.month - born.month - (today.day < born.day)
    return float(months // 12 if unit == "years" else months)
