"""From a list of links to a trained GPT. `main` is the whole public Python interface."""

from webtext.cli import main

__all__ = ["main"]
