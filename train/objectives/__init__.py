"""How text becomes inputs and targets: one file for each objective."""
