"""Rules that drop a page or a document, one to a file."""
