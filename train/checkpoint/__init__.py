"""Saving a run, and reading weights on any layout."""
