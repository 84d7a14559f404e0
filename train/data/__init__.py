"""From token shards to batches, in an order that no layout changes."""
