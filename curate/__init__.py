"""What happens to a link, a page or a document: plain functions, no Beam and no torch."""
