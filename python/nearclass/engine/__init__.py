"""Adapting to a batch and learning from labels, for any model with scores and an embedding."""
