"""What happens to a link, a page or a document: plain functions, no Beam and no torch."""

from webtext.curate.compiled import prefer_binaries

prefer_binaries()
