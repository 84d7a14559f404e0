"""The trainer: torch, no Beam."""
