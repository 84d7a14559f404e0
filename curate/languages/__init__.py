"""What we know of each language: its code, its profile, and its limits for the published rules."""
