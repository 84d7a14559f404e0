"""The normal form of a URL, and the rules that drop a link before any request."""
