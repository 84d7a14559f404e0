"""Readers that turn input files into records."""
