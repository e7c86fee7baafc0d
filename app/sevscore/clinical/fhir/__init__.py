"""FHIR R4: from a patient's records to features, and from an answer to a RiskAssessment."""
