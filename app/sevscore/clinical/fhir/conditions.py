"""Yes or no from Conditions. Only a complete list can say no."""

from sevscore.artifact.fhir_mapping import FhirMapping
from sevscore.artifact.sidecar import Feature
from sevscore.clinical.diagnoses import Diagnoses
from sevscore.clinical.fhir.chart import MODIFIED, WITHHELD, Found, Records, Remark, Subject, Unavailable, Unusable
from sevscore.clinical.fhir.course import Course
from sevscore.clinical.fhir.resources import Condition, Entry, codes, is_modified, is_redacted, tokens
from sevscore.clinical.fhir.times import Moment
from sevscore.observations.look_back import Span

WITHDRAWN = {"refuted", "entered-in-error"}
CURRENT = {"active", "recurrence", "relapse"}
OVER = {"inactive", "remission", "resolved"}
UNCERTAIN = Remark("uncertain", "is uncertain: its Condition is unconfirmed, or its code, status or dates leave doubt")
NOT_FETCHED = Remark("not_fetched", "has no Condition. If the Bundle holds all of them, send conditionsComplete=true")
UNREAD = Remark("unread_conditions", "was taken as no, though some Conditions have no code in the systems that it maps")
RECORDED_LATER = Remark("passed_over", "was taken as no: its Condition may be older, but was recorded after asOf")
NO_STATUS = Remark("no_status", "was taken as yes from an encounter diagnosis, which does not say if it still holds")


def find_condition(feature: Feature, mapping: FhirMapping, subject: Subject, records: Records, moment: Moment) -> Found:
    wanted = Diagnoses(mapping.condition)
    born = moment.read(subject.patient.get("birthDate"))
    sources: list[Entry] = []
    presumed: list[Entry] = []
    doubts: set[Remark] = set()
    for entry, condition in records.conditions:
        verification = codes(condition.get("verificationStatus", {}), "condition-ver-status")
        if verification and verification <= WITHDRAWN:
            continue
        # Whatever its code: another patient's list must not say no for this one.
        subject.check(condition.get("subject", {}), entry)
        coded = tokens(condition.get("code", {}))
        included = any(map(wanted.include, coded))
        course = Course.of(condition, born, moment)
        if moment.is_before(course.recorded):
            if included and course.onset and not moment.precedes(course.onset):
                doubts.add(RECORDED_LATER)
            continue
        if not (included or any(map(wanted.may_include, coded))):
            if not any(map(wanted.share_system_with, coded)):
                doubts.add(WITHHELD if is_redacted(condition) else UNREAD)
            continue
        if is_modified(entry, condition):
            raise Unusable(MODIFIED)
        counts = _counts(condition, course, mapping, moment)
        if counts and included and (verification == {"confirmed"} or "verificationStatus" not in condition):
            unstated = mapping.when == "current" and _is_bare_encounter_diagnosis(condition, course.abatement)
            (presumed if unstated else sources).append(entry)
        elif counts is not False:
            doubts.add(UNCERTAIN)
    if sources:
        return Found(True, sources)
    if presumed:
        return Found(True, presumed, [NO_STATUS])
    if records.more_pages:
        raise Unavailable(f"A Condition for {feature.name} may be on a page that was not sent. Send all of them.")
    if not records.all_conditions:
        raise Unusable(NOT_FETCHED)
    if WITHHELD in doubts:
        raise Unusable(WITHHELD)
    return Found(remarks=[UNCERTAIN]) if UNCERTAIN in doubts else Found(False, remarks=sorted(doubts))


def _counts(condition: Condition, course: Course, mapping: FhirMapping, moment: Moment) -> bool | None:
    """Whether it holds at that moment; None if the record cannot tell."""
    began = course.onset or course.recorded
    if began and moment.precedes(began):
        return False if moment.past else None
    known = course.recorded or course.onset
    if moment.past and not (known and known.latest <= moment.time):
        return None
    return mapping.when == "ever" or _is_current(condition, course.abatement, moment)


def _is_current(condition: Condition, ended: Span | None, moment: Moment) -> bool | None:
    status = codes(condition.get("clinicalStatus", {}), "condition-clinical")
    if moment.is_before(ended) or _is_bare_encounter_diagnosis(condition, ended):
        return True
    if status and status <= CURRENT:
        # After a recurrence or relapse, an abatement is that of an earlier episode, and no date says when it came back.
        return None if ended and (moment.past or status == {"active"}) else True
    if status and status <= OVER and not moment.past:
        return False
    return False if ended and ended.latest <= moment.time else None


def _is_bare_encounter_diagnosis(condition: Condition, ended: Span | None) -> bool:
    """R4 asks for a clinical status only on the problem list."""
    categories = [codes(category, "condition-category") for category in condition.get("category", ())]
    return not ended and "clinicalStatus" not in condition and {"encounter-diagnosis"} in categories
