"""The Beam side of curation: work units, the files between stages, runners and resuming."""

import logging

# Importing Beam without its Google Cloud extra logs a warning about BigQuery, which we do not use.
logging.getLogger().addFilter(lambda record: "apitools not found" not in str(record.msg))
