"""Stages that compare documents with each other: what one is, and ours."""
