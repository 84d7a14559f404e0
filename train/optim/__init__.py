"""AdamW over flat buffers, its schedule, and loss scaling."""
