"""The audit file, and its export."""
