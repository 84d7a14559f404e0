"""What drops, edits or scores a document: one filter to a file."""

# In the order in which a document meets them. The module's name is the section of its settings.
FILTERS = (
    "language.Language",
    "gopher_repetition.GopherRepetition",
    "gopher.Gopher",
    "c4.C4",
    "fineweb.FineWeb",
    "offensive.Offensive",
    "classifier.QualityClassifier",
    "custom",  # the user's own
    "mask.Mask",
    "decontaminate.Decontaminate",  # last, so that no later edit can bring a benchmark's words together
)
SECTIONS = tuple(entry.partition(".")[0] for entry in FILTERS)
