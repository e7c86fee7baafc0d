"""A router for each protocol."""
