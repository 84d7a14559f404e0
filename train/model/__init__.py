"""GPT-2's architecture, as the part of it that one rank holds."""
