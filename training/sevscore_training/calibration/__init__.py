"""From a fitted head to thresholds, and to predictions for patients whom the fit never saw."""
