"""Sorting a scored table, and writing it in any format."""
