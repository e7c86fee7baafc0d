"""Models in service, with no HTTP: the registry, the metrics, and the one path that scores, counts and records."""
