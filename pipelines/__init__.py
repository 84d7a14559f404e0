"""The Beam side of curation: work units, the files between stages, runners and resuming."""
