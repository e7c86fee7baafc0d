"""Where a feature is found in FHIR."""

from pydantic import BaseModel


class FhirMapping(BaseModel, frozen=True, extra="forbid"):
    pass
