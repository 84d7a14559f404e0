"""What gives each document a number that becomes a column: a model, a user's filter, or a published rule's measure."""
