"""Near-duplicates: signatures propose pairs, exact Jaccard similarity decides."""
