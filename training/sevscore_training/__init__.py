"""Fit, export, validate and report on severity models. Needs the extra `train`."""
