"""The layout, its groups of ranks, and one file for each kind of parallelism."""
