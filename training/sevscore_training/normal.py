"""The normal quantile that every 95% interval uses."""

Z = 1.959964
"""A 95% interval reaches this many standard errors to each side of its estimate."""
