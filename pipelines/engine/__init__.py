"""What runs the stages: tables in files, units of work, the cache of their results, and the Beam graph."""
