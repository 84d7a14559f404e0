"""A small web, made at run time and served on loopback."""
