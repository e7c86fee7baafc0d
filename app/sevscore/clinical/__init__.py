"""Clinical standards: from FHIR resources to features, and from an answer to FHIR and CDS Hooks."""
