"""From bytes to repaired text."""
