"""Starting ranks, joining those of a launcher, and stopping them together."""
