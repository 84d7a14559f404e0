"""Conversations: from their files to tokens and a loss mask, and talking to a model."""
