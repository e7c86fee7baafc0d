"""Yes or no from Conditions. Only a complete list can say no."""

from sevscore.artifact.fhir_mapping import FhirMapping
from sevscore.artifact.sidecar import Feature
from sevscore.clinical.fhir.chart import MODIFIED, OTHER_PATIENT, Found, Records, Remark, Subject, Unavailable, Unusable
from sevscore.clinical.fhir.resources import Condition, codes, is_modified, tokens
from sevscore.clinical.fhir.times import Moment

WITHDRAWN = {"refuted", "entered-in-error"}
CURRENT = {"active", "recurrence", "relapse"}
OVER = {"inactive", "remission", "resolved"}
UNCERTAIN = Remark("uncertain", "is uncertain: its Condition is unconfirmed, or its status or dates leave doubt")
NOT_FETCHED = Remark("not_fetched", "has no Condition. If the Bundle holds all of them, send conditionsComplete=true")
UNREAD = Remark("unread_conditions", "was taken as no, though some Conditions have no code in the systems that it maps")


def find_condition(feature: Feature, mapping: FhirMapping, subject: Subject, records: Records, moment: Moment) -> Found:
    wanted = {*mapping.condition}
    systems = tuple(token.partition("|")[0] + "|" for token in wanted)
    sources, doubts = [], set()
    for entry, condition in records.conditions:
        verification = codes(condition.get("verificationStatus", {}), "condition-ver-status")
        if verification and verification <= WITHDRAWN:
            continue
        # Whatever its code: another patient's list must not say no for this one.
        if not subject.is_meant_by(condition.get("subject", {}), entry):
            raise Unusable(OTHER_PATIENT)
        coded = tokens(condition.get("code", {}))
        if wanted.isdisjoint(coded):
            if not any(token.startswith(systems) for token in coded):
                doubts.add(UNREAD)
            continue
        if is_modified(entry, condition):
            raise Unusable(MODIFIED)
        counts = _counts(condition, mapping, moment)
        if counts and (verification == {"confirmed"} or "verificationStatus" not in condition):
            sources.append(entry)
        elif counts is not False:
            doubts.add(UNCERTAIN)
    if sources:
        return Found(True, sources)
    if records.more_pages:
        raise Unavailable(f"A Condition for {feature.name} may be on a page that was not sent. Send all of them.")
    if not records.all_conditions:
        raise Unusable(NOT_FETCHED)
    return Found(remarks=[UNCERTAIN]) if UNCERTAIN in doubts else Found(False, remarks=[*doubts])


def _counts(condition: Condition, mapping: FhirMapping, moment: Moment) -> bool | None:
    """Whether it holds at that moment; None if the record cannot tell."""
    onset = condition.get("onsetDateTime") or condition.get("onsetPeriod", {}).get("start")
    began = moment.read(onset or condition.get("recordedDate"))
    if began and moment.precedes(began):
        return False if moment.past else None
    if moment.past and not (began and began.latest <= moment.time):
        return None
    return mapping.when == "ever" or _is_current(condition, moment)


def _is_current(condition: Condition, moment: Moment) -> bool | None:
    status = codes(condition.get("clinicalStatus", {}), "condition-clinical")
    active, over = bool(status) and status <= CURRENT, bool(status) and status <= OVER
    abated = any(key.startswith("abatement") for key in condition)
    if active:
        # After a recurrence or relapse, an abatement is that of an earlier episode.
        return None if abated and status == {"active"} else True
    if over and not moment.past:
        return False
    ended = moment.read(condition.get("abatementDateTime") or condition.get("abatementPeriod", {}).get("end"))
    if ended and ended.latest <= moment.time:
        return False
    return True if ended and moment.past and moment.precedes(ended) else None
