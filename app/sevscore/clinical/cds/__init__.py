"""CDS Hooks 2.0: callers, prefetch and cards."""
