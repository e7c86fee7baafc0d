"""What a model folder holds: the sidecar's schema, its earlier formats, approval and the catalogue of measurements."""
